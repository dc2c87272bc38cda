"""Builds `model.keras`. It lies outside `network/`, since what Keras raises here is a finding."""

import tempfile
from typing import Any

from difftest.case import Case
from difftest.errors import BackendError
from difftest.network import data
from difftest.network.keras_model import model_source, model_weights


def build_keras(case: Case, unroll: bool) -> Any:
    import keras

    if not hasattr(keras, "ops"):
        raise BackendError('model.keras needs Keras 3. Run: pip install "keras>=3"')
    keras.config.disable_traceback_filtering()  # or all its errors have one place, and end alike
    names = {"keras": keras, "tempfile": tempfile, "weights": model_weights(case, data.weights(case))}
    source = model_source(case, "True" if unroll else "", ["model.set_weights(weights)"])
    exec(compile("\n".join(source), "keras_model.py", "exec"), names)
    return names["model"]
