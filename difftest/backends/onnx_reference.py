"""PyTorch's ONNX exporters, run by ONNX's own reference implementation."""

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.exported import run_exported
from difftest.backends.onnx_export import EXPORT_DEFAULTS, EXPORT_OPTIONS, EXPORT_REFUSALS, export_onnx
from difftest.backends.onnx_to_reference import on_reference
from difftest.backends.torch_routes import EVERYTHING


@difftest.backend(
    name="onnx-reference",
    supports=EVERYTHING,
    options=EXPORT_OPTIONS,
    library_defaults=EXPORT_DEFAULTS,
    declines=EXPORT_REFUSALS,
    forkable=True,
    standalone=True,
)
def convert(model: Model) -> Run:
    return run_exported(on_reference, model, export_onnx(model))
