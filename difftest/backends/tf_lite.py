"""The TFLite converter, from a Keras model."""

import os
from typing import Any

os.environ["KERAS_BACKEND"] = "tensorflow"

import tensorflow as tf

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_network import KERAS_FEATURES, keras_network


@difftest.stage("TFLite converter")
def to_tflite(network: Any) -> Any:
    return tf.lite.TFLiteConverter.from_keras_model(network).convert()


# The converter refuses float64 unless it may fall back on TensorFlow's own kernels.
@difftest.backend(
    name="tflite",
    supports={**KERAS_FEATURES, "dtype": ["float32"]},
    options={"unroll": [False, True]},
    forkable=True,
    standalone=True,
)
@difftest.stage("TFLite")
def convert(model: Model) -> Run:
    if model.options["unroll"] and model.case.dynamic_steps:
        raise difftest.Unsupported("Keras refuses to unroll an unknown number of steps")
    if not model.options["unroll"] and model.case.dynamic_batch:
        raise difftest.Unsupported("TFLite refuses a loop whose outputs have no static shape")
    flatbuffer = to_tflite(keras_network(model, model.options["unroll"]))
    runner = tf.lite.Interpreter(model_content=flatbuffer).get_signature_runner()
    # The outputs are named output_0, output_1 and so on.
    return lambda **inputs: [output for _, output in sorted(runner(**inputs).items())]
