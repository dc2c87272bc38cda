"""What the routes that start from Keras share."""

from typing import Any

from difftest.backends.adapter import Model, Run

# Beyond the standard values of the Keras source.
KERAS_FEATURES: dict[str, Any] = {
    "dtype": ["float32", "float64"],
    "dynamic_steps": [False, True],
    "dynamic_batch": [False, True],
}


def require_engine(keras: Any, engine: str) -> None:
    if keras.backend.backend() != engine:
        raise ImportError(f"this process has already loaded Keras without {engine}; use a new one")


def called(model: Model, network: Any) -> Run:
    if model.options["predict"]:
        return lambda **inputs: model.keras.predict(list(inputs.values()), len(inputs["x"]), verbose=0)
    return lambda **inputs: network(list(inputs.values()))
