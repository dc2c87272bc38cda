"""PyTorch's ONNX exporters, run by ONNX's own reference implementation."""

from onnx.reference import ReferenceEvaluator

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_export import EXPORT_DEFAULTS, EXPORT_OPTIONS, EXPORT_REFUSALS, export_onnx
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
@difftest.stage("onnx.reference")
def convert(model: Model) -> Run:
    evaluator = ReferenceEvaluator(export_onnx(model))
    return lambda **inputs: evaluator.run(None, inputs)
