"""The first step of the ONNX routes: PyTorch's TorchScript-based exporter."""

import io
from typing import Any

import torch

import difftest
from difftest.backends.adapter import Model
from difftest.backends.refusals import Declines
from difftest.backends.torch_routes import HAS_TORCHSCRIPT, unrolled_dynamic_steps

EXPORT_OPTIONS: dict[str, Any] = {
    "scripted": [False, True] if HAS_TORCHSCRIPT else [False],
    "opset": [20, 17, 14],
}
_PREPENDING = "the exporter refuses to prepend to a list in a scripted loop"
_SCRIPTED_BACKWARD = "options.scripted != false and direction != forward"
EXPORT_REFUSALS: Declines = {
    **unrolled_dynamic_steps("not options.scripted"),
    "form = fused and masking != mask and projection": "the exporter refuses an LSTM with projections",
    f"{_SCRIPTED_BACKWARD} and form = loop": _PREPENDING,
    f"{_SCRIPTED_BACKWARD} and form = fused and masking = mask": _PREPENDING,
    "options.scripted != false and form = fused and masking = lengths": None,  # it lacks an operator
}


@difftest.stage("torch.onnx.export")
def export_onnx(model: Model) -> bytes:
    exported = io.BytesIO()
    try:
        torch.onnx.export(
            torch.jit.script(model.module) if model.options["scripted"] else model.module,
            model.example_args,
            exported,
            dynamo=False,
            opset_version=model.options["opset"],
            input_names=list(model.case.input_names),
            output_names=list(model.case.output_names),
            dynamic_axes=model.dynamic_axes or None,
        )
    except torch.onnx.errors.UnsupportedOperatorError as refusal:
        raise difftest.Unsupported(str(refusal)) from refusal
    return exported.getvalue()
