"""Keras's recurrent layers on TensorFlow: looped, unrolled and compiled with XLA."""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"

import tensorflow as tf

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_network import KERAS_FEATURES, keras_network


@difftest.backend(
    name="keras", supports=KERAS_FEATURES, options={"graph": [False, True]}, forkable=True, standalone=True
)
def convert(model: Model) -> Run:
    network = keras_network(model, unroll=False)
    if model.options["graph"]:
        network = tf.function(network)
    return lambda **inputs: network(list(inputs.values()))


# Keras refuses to unroll an unknown number of steps.
@difftest.backend(
    name="keras-unrolled",
    supports={**KERAS_FEATURES, "dynamic_steps": [False]},
    forkable=True,
    standalone=True,
)
def unrolled(model: Model) -> Run:
    network = keras_network(model, unroll=True)
    return lambda **inputs: network(list(inputs.values()))


@difftest.backend(name="keras-xla", supports=KERAS_FEATURES, forkable=True, standalone=True)
def xla(model: Model) -> Run:
    compiled = tf.function(keras_network(model, unroll=False), jit_compile=True)
    return lambda **inputs: compiled(list(inputs.values()))
