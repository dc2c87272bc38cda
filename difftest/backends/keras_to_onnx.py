"""Keras's own ONNX export on TensorFlow, which uses tf2onnx, run by ONNX Runtime."""

import os
import tempfile
from pathlib import Path

os.environ["KERAS_BACKEND"] = "tensorflow"


import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.keras_routes import KERAS_FEATURES, require_engine
from difftest.backends.onnx_to_onnxruntime import start_session

require_engine("tensorflow")


@difftest.stage("Keras ONNX export")
def export_keras(model: Model) -> bytes:
    model.keras(list(model.example_inputs.values()))  # it refuses a model that was never called
    with tempfile.TemporaryDirectory() as folder:
        model.keras.export(folder + "/model.onnx", format="onnx", verbose=False)
        return Path(folder, "model.onnx").read_bytes()


# An ONNX graph keeps nothing between calls, and ONNX Runtime lacks float64 kernels for most activations.
@difftest.backend(
    name="keras-to-onnx",
    source="keras",
    supports={**KERAS_FEATURES, "stateful": [False], "dtype": ["float32"]},
    forkable=True,
    standalone=True,
)
def through_onnx(model: Model) -> Run:
    return start_session(export_keras(model))
