"""The first step of the ONNX routes: PyTorch's TorchScript-based exporter."""

import io
from typing import Any

import torch

import difftest
from difftest.backends.adapter import Model
from difftest.backends.torch_routes import HAS_TORCHSCRIPT, refuse_unrolled_dynamic_steps

EXPORT_OPTIONS: dict[str, Any] = {
    "scripted": [False, True] if HAS_TORCHSCRIPT else [False],
    "opset": [20, 17, 14],
}


def refuse_what_onnx_export_lacks(model: Model) -> None:
    case = model.case
    if not model.options["scripted"]:
        refuse_unrolled_dynamic_steps(model)
    if case.form == "fused" and case.masking != "mask":
        if case.projection:
            raise difftest.Unsupported("the exporter refuses an LSTM with projections")
    elif model.options["scripted"] and case.direction != "forward" and case.form != "loop_append":
        raise difftest.Unsupported("the exporter refuses to prepend to a list in a scripted loop")


@difftest.stage("torch.onnx.export")
def export_onnx(model: Model) -> bytes:
    refuse_what_onnx_export_lacks(model)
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
