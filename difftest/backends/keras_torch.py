"""Keras's recurrent layers on PyTorch."""

import os

os.environ["KERAS_BACKEND"] = "torch"
os.environ["KERAS_X64_MODE"] = "explicit_x64"  # by default Keras caps every result at 32 bits


import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_routes import KERAS_FEATURES, called, require_engine

require_engine("torch")


@difftest.backend(
    name="keras-torch",
    source="keras",
    supports=KERAS_FEATURES,
    options={"predict": [False, True]},
    forkable=True,
    standalone=True,
)
def on_torch(model: Model) -> Run:
    return called(model, model.keras)
