"""What the routes that start from Keras share. Set KERAS_BACKEND before importing it."""

from typing import Any

import keras

from difftest.backends.adapter import Model, Run
from difftest.backends.surroundings import IN_A_GRAPH

# Beyond the standard values of the Keras source.
KERAS_FEATURES: dict[str, Any] = {
    "dtype": ["float32", "float64"],
    "dynamic_steps": [False, True],
    "dynamic_batch": [False, True],
    **IN_A_GRAPH,
}


def require_engine(engine: str) -> None:
    if keras.backend.backend() != engine:
        raise ImportError(f"this process has already loaded Keras without {engine}; use a new one")


def predict(network: Any, inputs: list[Any], dtype: str) -> Any:
    before = keras.config.floatx()
    keras.config.set_floatx(dtype)  # `predict` casts its inputs to this
    try:
        return network.predict(inputs, batch_size=len(inputs[0]), verbose=0)
    finally:
        keras.config.set_floatx(before)


def called(model: Model, network: Any) -> Run:
    if model.options["predict"]:
        return lambda **inputs: predict(model.keras, list(inputs.values()), model.case.dtype)
    return lambda **inputs: network(list(inputs.values()))
