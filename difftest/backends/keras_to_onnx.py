"""Keras's own ONNX export, run by ONNX Runtime."""

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.exported import run_exported
from difftest.backends.keras_export import EXPORTABLE, export_keras
from difftest.backends.keras_routes import NO_UNROLLING, UNROLL
from difftest.backends.onnx_to_onnxruntime import on_onnxruntime


@difftest.backend(
    name="keras-to-onnx",
    source="keras",
    supports=EXPORTABLE,
    options=UNROLL,
    declines=NO_UNROLLING,
    forkable=True,
    standalone=True,
)
def through_onnx(model: Model) -> Run:
    return run_exported(on_onnxruntime, model, export_keras(model), optimize=True)
