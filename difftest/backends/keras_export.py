"""Keras's own ONNX export on TensorFlow, which uses tf2onnx."""

import os
import tempfile
from pathlib import Path

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras

import difftest
from difftest.backends.adapter import Model
from difftest.backends.keras_routes import KERAS_FEATURES, NO_UNROLLING, UNROLL, require_engine
from difftest.backends.via import Exporter
from difftest.case.conditions import Condition

require_engine("tensorflow")

# An ONNX graph keeps nothing between calls, and ONNX Runtime lacks float64 kernels for most activations.
EXPORTABLE = {**KERAS_FEATURES, "stateful": [False], "dtype": ["float32"]}


@difftest.stage("Keras ONNX export")
def export_keras(model: Model) -> bytes:
    model.keras(list(model.example_inputs.values()))  # it refuses a model that was never called
    # Left to itself, it makes every batch axis dynamic, which a runtime may not claim to take.
    specs = [keras.InputSpec(one.dtype, one.shape, name=one.name) for one in model.keras.inputs]
    signature = {} if model.case.dynamic_batch else {"input_signature": [specs]}
    with tempfile.TemporaryDirectory() as folder:
        model.keras.export(folder + "/model.onnx", format="onnx", verbose=False, **signature)
        return Path(folder, "model.onnx").read_bytes()


TF2ONNX = Exporter(
    export_keras, "keras", EXPORTABLE, UNROLL, NO_UNROLLING, (Condition("options.unroll", "==", True),)
)
