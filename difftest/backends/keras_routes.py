"""What the routes that start from Keras share. Set KERAS_BACKEND before importing it."""

from typing import Any

import keras

from difftest.backends.adapter import Model, Run
from difftest.backends.refusals import Declines
from difftest.backends.surroundings import IN_A_GRAPH

# Beyond the standard values of the Keras source.
KERAS_FEATURES: dict[str, Any] = {
    "dtype": ["float32", "float64"],
    "dynamic_steps": [False, True],
    "dynamic_batch": [False, True],
    "idle_setting": ["none", "dropout", "recurrent_dropout", "zero_output_for_mask"],
    **IN_A_GRAPH,
}
# For the routes that run the Keras model itself, whose states can be reset.
EVERY_STATEFUL_USE: dict[str, Any] = {"stateful_with": ["nothing", "given_state", "unknown_batch", "reset"]}
UNROLL: dict[str, Any] = {"unroll": [False, True]}
NO_UNROLLING: Declines = {
    "options.unroll and dynamic_steps": "Keras refuses to unroll an unknown number of steps"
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
    """`network` is the Keras model, or a compiled function of it."""

    def run(**inputs: Any) -> Any:
        if model.options.get("predict"):
            return predict(model.keras, list(inputs.values()), model.case.dtype)
        return network(list(inputs.values()))

    def reset() -> None:
        for layer in model.keras.layers:
            if getattr(layer, "stateful", False):
                layer.reset_state()

    run.reset = reset  # type: ignore[attr-defined]
    return run
