"""Keras's recurrent layers on JAX."""

import os

os.environ["KERAS_BACKEND"] = "jax"


import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_routes import KERAS_FEATURES, called, require_engine

require_engine("jax")


# JAX has no float64 unless the whole process asks for it.
@difftest.backend(
    name="keras-jax",
    source="keras",
    supports={**KERAS_FEATURES, "dtype": ["float32"]},
    options={"predict": [False, True]},
    forkable=True,
    standalone=True,
)
def on_jax(model: Model) -> Run:
    return called(model, model.keras)
