"""The TFLite converter, from a Keras model."""

import importlib.util
import os
from typing import Any

os.environ["KERAS_BACKEND"] = "tensorflow"

import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_routes import KERAS_FEATURES, NO_UNROLLING, UNROLL, require_engine
from difftest.backends.surroundings import FROM_BATCH_ONE

require_engine("tensorflow")


def interpreter_class() -> Any:
    """TensorFlow has deprecated its own in favour of LiteRT's."""
    if importlib.util.find_spec("ai_edge_litert"):
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter
    return tf.lite.Interpreter


@difftest.stage("TFLite converter")
def to_tflite(network: Any, quantized: bool = False) -> Any:
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    if quantized:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    return converter.convert()


def interpreted(flatbuffer: bytes) -> Run:
    runner = interpreter_class()(model_content=flatbuffer).get_signature_runner()

    def run(**inputs: Any) -> list[Any]:
        outputs = runner(**inputs)
        return [outputs[f"output_{index}"] for index in range(len(outputs))]

    return run


# The converter refuses float64 unless it may fall back on TensorFlow's own kernels.
_FEATURES = {**KERAS_FEATURES, **FROM_BATCH_ONE, "dtype": ["float32"]}
_REFUSALS = {
    **NO_UNROLLING,
    "not options.unroll and dynamic_batch": "TFLite refuses a loop whose outputs have no static shape",
}


@difftest.backend(
    name="tflite",
    source="keras",
    supports=_FEATURES,
    options=UNROLL,
    declines=_REFUSALS,
    forkable=True,
    standalone=True,
)
@difftest.stage("TFLite")
def convert(model: Model) -> Run:
    return interpreted(to_tflite(model.keras))


def has_int8_recurrence(flatbuffer: bytes, units: int) -> bool:
    """A recurrent matrix is a constant with a column for each unit, and a row for each unit of its gates."""
    model = schema.ModelT.InitFromPackedBuf(flatbuffer)
    types = {
        tensor.type
        for subgraph in model.subgraphs
        for tensor in subgraph.tensors
        if (numbers := model.buffers[tensor.buffer].data) is not None and numbers.any()
        if len(tensor.shape) == 2 and tensor.shape[1] == units and tensor.shape[0] % units == 0
    }
    return types == {schema.TensorType.INT8}


# It leaves a tensor of fewer than 1,024 numbers alone. An LSTM's recurrent matrix has that many at 16 units.
@difftest.backend(
    name="tflite-int8",
    source="keras",
    supports={**_FEATURES, "precision": ["int8"], "hidden_size": range(16, 2**20)},
    options=UNROLL,
    declines={
        **_REFUSALS,
        "cell in [rnn_tanh, rnn_relu] and hidden_size < 32": None,
        "gru_reset = before and hidden_size < 32": None,
        "cell = gru and hidden_size < 19": None,
        "idle_setting = recurrent_dropout and hidden_size < 32": None,  # Keras then multiplies gate by gate
    },
    forkable=True,
    standalone=True,
)
@difftest.stage("TFLite")
def on_quantized(model: Model) -> Run:
    flatbuffer = to_tflite(model.keras, quantized=True)
    if not has_int8_recurrence(flatbuffer, model.case.hidden_size):
        raise difftest.Unsupported("the converter leaves these recurrent weights in float32")
    return interpreted(flatbuffer)
