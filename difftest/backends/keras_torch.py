"""Keras's recurrent layers on PyTorch."""

import os

os.environ["KERAS_BACKEND"] = "torch"
os.environ["KERAS_X64_MODE"] = "explicit_x64"  # by default Keras caps every result at 32 bits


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

require_engine("torch")


@difftest.backend(
    name="keras-torch",
    source="keras",
    supports={**KERAS_FEATURES, **EVERY_STATEFUL_USE},
    options={"predict": [False, True], **UNROLL},
    declines={"dtype = float64 and activations = softplus": None, **NO_UNROLLING},
    forkable=True,
    standalone=True,
)
def on_torch(model: Model) -> Run:
    if (model.case.dtype, model.case.activations) == ("float64", "softplus"):
        raise difftest.Unsupported("PyTorch documents that its softplus is linear above 20")
    return called(model, model.keras)
