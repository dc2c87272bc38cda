"""An ONNX graph on ONNX's own reference implementation."""

from onnx.reference import ReferenceEvaluator

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_routes import ONNX_FEATURES, OPSETS
from difftest.backends.surroundings import WITH_BRANCHES


@difftest.backend(
    name="onnx-to-reference",
    source="onnx",
    supports={**ONNX_FEATURES, **WITH_BRANCHES, "dtype": ["float32", "float64", "float16"]},
    options=OPSETS,
    declines={
        "form = scan and direction != forward": "onnx.reference refuses a backward Scan as not implemented"
    },
    forkable=True,
    standalone=True,
)
@difftest.stage("onnx.reference")
def on_reference(model: Model) -> Run:
    evaluator = ReferenceEvaluator(model.onnx)
    return lambda **inputs: evaluator.run(None, inputs)
