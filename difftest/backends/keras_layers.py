"""Keras's recurrent layers on TensorFlow: looped, unrolled and compiled with XLA."""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"

import tensorflow as tf

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_routes import KERAS_FEATURES, called, require_engine

require_engine("tensorflow")


@difftest.backend(
    name="keras",
    source="keras",
    supports=KERAS_FEATURES,
    options={"graph": [False, True], "predict": [False, True]},
    forkable=True,
    standalone=True,
)
def convert(model: Model) -> Run:
    return called(model, tf.function(model.keras) if model.options["graph"] else model.keras)


# Keras refuses to unroll an unknown number of steps.
@difftest.backend(
    name="keras-unrolled",
    source="keras",
    supports={**KERAS_FEATURES, "dynamic_steps": [False]},
    options={"unroll": [True]},
    forkable=True,
    standalone=True,
)
def unrolled(model: Model) -> Run:
    network = model.keras
    return lambda **inputs: network(list(inputs.values()))


@difftest.backend(name="keras-xla", source="keras", supports=KERAS_FEATURES, forkable=True, standalone=True)
def xla(model: Model) -> Run:
    compiled = tf.function(model.keras, jit_compile=True)
    return lambda **inputs: compiled(list(inputs.values()))
