"""Keras's recurrent layers on TensorFlow: looped, unrolled and compiled with XLA."""

import os
from typing import Any

os.environ["KERAS_BACKEND"] = "tensorflow"

import tensorflow as tf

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

require_engine("tensorflow")


def traced(model: Model, **how: Any) -> Any:
    """With `signature`, at the shapes that the model declares, as for export; or else at each call's."""
    if not model.options["signature"]:
        return tf.function(model.keras, **how)
    specs = [tf.TensorSpec(one.shape, one.dtype) for one in model.keras.inputs]
    return tf.function(model.keras, input_signature=[specs], **how)


@difftest.backend(
    name="keras",
    source="keras",
    supports={**KERAS_FEATURES, **EVERY_STATEFUL_USE, "dtype": ["float32", "float64", "float16"]},
    options={"graph": [False, True], "predict": [False, True], **UNROLL, "signature": [False, True]},
    declines=NO_UNROLLING,
    forkable=True,
    standalone=True,
)
def convert(model: Model) -> Run:
    return called(
        model, traced(model) if model.options["graph"] or model.options["signature"] else model.keras
    )


# Keras refuses to unroll an unknown number of steps.
@difftest.backend(
    name="keras-unrolled",
    source="keras",
    supports={**KERAS_FEATURES, **EVERY_STATEFUL_USE, "dynamic_steps": [False]},
    options={"unroll": [True]},
    forkable=True,
    standalone=True,
)
def unrolled(model: Model) -> Run:
    return called(model, model.keras)


@difftest.backend(
    name="keras-xla",
    source="keras",
    supports={**KERAS_FEATURES, **EVERY_STATEFUL_USE},
    options={**UNROLL, "signature": [False, True]},
    declines=NO_UNROLLING,
    forkable=True,
    standalone=True,
)
def xla(model: Model) -> Run:
    return called(model, traced(model, jit_compile=True))
