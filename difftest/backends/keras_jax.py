"""Keras's recurrent layers on JAX."""

import os

os.environ["KERAS_BACKEND"] = "jax"


import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_routes import (
    EVERY_STATEFUL_USE,
    KERAS_FEATURES,
    NO_UNROLLING,
    UNROLL,
    called,
    require_engine,
)

require_engine("jax")


# JAX has no float64 unless the whole process asks for it.
@difftest.backend(
    name="keras-jax",
    source="keras",
    supports={**KERAS_FEATURES, **EVERY_STATEFUL_USE, "dtype": ["float32"]},
    options={"predict": [False, True], **UNROLL},
    declines=NO_UNROLLING,
    forkable=True,
    standalone=True,
)
def on_jax(model: Model) -> Run:
    return called(model, model.keras)
