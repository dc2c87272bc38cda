"""The TFLite converter, from a Keras model."""

import importlib.util
import os
from typing import Any

os.environ["KERAS_BACKEND"] = "tensorflow"

import tensorflow as tf

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_routes import KERAS_FEATURES, require_engine
from difftest.backends.surroundings import FROM_BATCH_ONE

require_engine("tensorflow")


def interpreter_class() -> Any:
    """TensorFlow has deprecated its own in favour of LiteRT's."""
    if importlib.util.find_spec("ai_edge_litert"):
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter
    return tf.lite.Interpreter


@difftest.stage("TFLite converter")
def to_tflite(network: Any) -> Any:
    return tf.lite.TFLiteConverter.from_keras_model(network).convert()


# The converter refuses float64 unless it may fall back on TensorFlow's own kernels.
@difftest.backend(
    name="tflite",
    source="keras",
    supports={**KERAS_FEATURES, **FROM_BATCH_ONE, "dtype": ["float32"]},
    options={"unroll": [False, True]},
    declines={
        "options.unroll and dynamic_steps": "Keras refuses to unroll an unknown number of steps",
        "not options.unroll and dynamic_batch": "TFLite refuses a loop whose outputs have no static shape",
    },
    forkable=True,
    standalone=True,
)
@difftest.stage("TFLite")
def convert(model: Model) -> Run:
    flatbuffer = to_tflite(model.keras)
    runner = interpreter_class()(model_content=flatbuffer).get_signature_runner()

    def run(**inputs: Any) -> list[Any]:
        outputs = runner(**inputs)
        return [outputs[f"output_{index}"] for index in range(len(outputs))]

    return run
