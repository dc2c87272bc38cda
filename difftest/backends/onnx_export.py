"""The first step of the ONNX routes: PyTorch's exporters, the TorchScript-based one and the current one."""

import inspect
import io
from typing import Any

import torch

import difftest
from difftest.backends.adapter import Model
from difftest.backends.refusals import Declines
from difftest.backends.surroundings import FROM_BATCH_ONE, IN_A_GRAPH, WITH_BRANCHES
from difftest.backends.torch_routes import (
    EVERYTHING,
    HAS_TORCHSCRIPT,
    PACKED_INPUT,
    UNROLLED_STEPS,
    decline_packed_input,
    dynamic_shapes,
    only_if,
)
from difftest.backends.via import Exporter
from difftest.case.conditions import Condition

EXPORT_OPTIONS: dict[str, Any] = {
    "scripted": [False, True] if HAS_TORCHSCRIPT else [False],
    "opset": [20, 17, 14],
    "dynamo": [False, True],
}
EXPORT_DEFAULTS = {"dynamo": bool(inspect.signature(torch.onnx.export).parameters["dynamo"].default)}
_PREPENDING = "the exporter refuses to prepend to a list in a scripted loop"
_SCRIPTED_BACKWARD = "options.scripted != false and direction != forward"
_TORCHSCRIPT_REFUSALS: Declines = {
    **only_if("not options.scripted", UNROLLED_STEPS),
    "form = fused and masking != mask and projection": "the exporter refuses an LSTM with projections",
    f"{_SCRIPTED_BACKWARD} and form = loop": _PREPENDING,
    f"{_SCRIPTED_BACKWARD} and form = fused and masking = mask": _PREPENDING,
    "options.scripted != false and form = fused and masking = lengths": None,  # it lacks an operator
}
DYNAMO_REFUSALS: Declines = {
    **UNROLLED_STEPS,
    "dynamic_steps and cell in [rnn_tanh, rnn_relu]": (
        "the exporter unrolls torch.nn.RNN, and refuses a dynamic number of steps"
    ),
    **PACKED_INPUT,
}
EXPORT_REFUSALS: Declines = {
    **only_if("not options.dynamo", _TORCHSCRIPT_REFUSALS),
    **only_if("options.dynamo", DYNAMO_REFUSALS),
    "options.dynamo and options.scripted != false": "torch.export refuses a scripted module",
}
FIXED_BATCH_OF_ONE: Declines = {
    "options.dynamo and from_batch_one": "torch.export takes a size of 1 as fixed, as documented"
}


def export_onnx(model: Model) -> bytes:
    if model.options["dynamo"]:
        return translation(export_with_dynamo(model, opset_version=model.options["opset"]))
    return export_with_torchscript(model)


def export_by_default(model: Model) -> bytes:
    return translation(export_with_dynamo(model))


@difftest.stage("torch.onnx.export(dynamo=True)")
def export_with_dynamo(model: Model, **how: Any) -> Any:
    try:
        return torch.onnx.export(
            torch.jit.script(model.module) if model.options.get("scripted") else model.module,
            model.example_args,
            dynamo=True,
            input_names=list(model.case.input_names),
            verbose=False,
            **({"dynamic_shapes": dynamic_shapes(model)} if model.dynamic_axes else {}),
            **how,
        )
    except RuntimeError as error:
        decline_packed_input(model, error)
        raise


@difftest.stage("ONNX Script")
def translation(program: Any) -> bytes:
    """The exporter has ONNX Script write this graph from the program that PyTorch captured."""
    serialized: bytes = program.model_proto.SerializeToString()
    return serialized


@difftest.stage("torch.onnx.export")
def export_with_torchscript(model: Model) -> bytes:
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
            **({"dynamic_axes": model.dynamic_axes} if model.dynamic_axes else {}),
        )
    except torch.onnx.errors.UnsupportedOperatorError as refusal:
        raise difftest.Unsupported(str(refusal)) from refusal
    return exported.getvalue()


def warm_up_dynamo() -> None:
    """Pay for the exporter's deferred imports. Nothing recurrent, so no case meets a warm cache."""
    torch.onnx.export(torch.nn.Linear(2, 2).eval(), (torch.zeros(2, 2),), dynamo=True, verbose=False)


_STEPPED = (Condition("form", "!=", "fused"), Condition("masking", "==", "mask"))
DYNAMO = Exporter(
    export_by_default,
    "pytorch",
    {**EVERYTHING, **IN_A_GRAPH},
    {},
    DYNAMO_REFUSALS,
    _STEPPED,
    warm_up_dynamo,
)
TORCHSCRIPT = Exporter(
    export_with_torchscript,
    "pytorch",
    {**EVERYTHING, **WITH_BRANCHES, **FROM_BATCH_ONE},
    {name: EXPORT_OPTIONS[name] for name in ("scripted", "opset")},
    _TORCHSCRIPT_REFUSALS,
    _STEPPED,
)
