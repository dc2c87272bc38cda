"""Both of PyTorch's ONNX exporters, run by ONNX Runtime."""

from typing import Any

import torch

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_export import EXPORT_OPTIONS, export_onnx
from difftest.backends.onnx_to_onnxruntime import start_session
from difftest.backends.surroundings import FROM_BATCH_ONE, IN_A_GRAPH, WITH_BRANCHES
from difftest.backends.torch_routes import (
    EVERYTHING,
    declining_packed_input,
    dynamic_shapes,
    refuse_unrolled_dynamic_steps,
)


def refuse_float64_convolution(model: Model) -> None:
    if model.case.dtype == "float64" and model.case.front == "convolution":
        raise difftest.Unsupported("ONNX Runtime refuses a convolution in float64")


@difftest.backend(
    name="onnxruntime",
    supports={**EVERYTHING, **WITH_BRANCHES, **FROM_BATCH_ONE},
    options=EXPORT_OPTIONS,
    forkable=True,
    standalone=True,
)
def convert(model: Model) -> Run:
    case = model.case
    refuse_float64_convolution(model)
    if case.dtype == "float64" and case.form == "fused" and case.masking != "mask":
        raise difftest.Unsupported("ONNX Runtime refuses float64 in its recurrent operators")
    return start_session(export_onnx(model))


@difftest.stage("torch.onnx.export(dynamo=True)")
@declining_packed_input
def export_with_dynamo(model: Model) -> Any:
    return torch.onnx.export(
        model.module,
        model.example_args,
        dynamo=True,
        input_names=list(model.case.input_names),
        dynamic_shapes=dynamic_shapes(model) if model.dynamic_axes else None,
        optimize=model.options["optimize"],
        verbose=False,
    )


@difftest.stage("ONNX Script")
def translation(program: Any) -> Any:
    """The exporter has ONNX Script write this graph from the program that PyTorch captured."""
    return program.model_proto.SerializeToString()


def warm_up_dynamo() -> None:
    """Pay for the exporter's deferred imports. Nothing recurrent, so no case meets a warm cache."""
    torch.onnx.export(torch.nn.Linear(2, 2).eval(), (torch.zeros(2, 2),), dynamo=True, verbose=False)


@difftest.backend(
    name="onnxruntime-dynamo",
    supports={**EVERYTHING, **IN_A_GRAPH},
    options={"optimize": [True, False]},
    warm_up=warm_up_dynamo,
    forkable=True,
    standalone=True,
)
def convert_dynamo(model: Model) -> Run:
    case = model.case
    refuse_unrolled_dynamic_steps(model)
    refuse_float64_convolution(model)
    if case.dynamic_steps and case.cell not in ("lstm", "gru"):
        raise difftest.Unsupported("the exporter unrolls torch.nn.RNN, and refuses a dynamic number of steps")
    if (
        case.dtype == "float64"
        and case.form == "fused"
        and case.masking != "mask"
        and case.cell in ("lstm", "gru")
    ):
        raise difftest.Unsupported("ONNX Runtime refuses float64 in its recurrent operators")
    return start_session(translation(export_with_dynamo(model)))
