"""The TFLite converter, from a Keras model."""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"

import tensorflow as tf

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_network import KERAS_FEATURES, keras_network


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
    converter = tf.lite.TFLiteConverter.from_keras_model(keras_network(model, model.options["unroll"]))
    runner = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
    # The outputs are named output_0, output_1 and so on.
    return lambda **inputs: [output for _, output in sorted(runner(**inputs).items())]
