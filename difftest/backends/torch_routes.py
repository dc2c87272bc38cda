"""The first steps that several converters share: TorchScript and torch.export."""

from typing import Any

import torch

import difftest
from difftest.backends.adapter import Model
from difftest.backends.refusals import Declines

# Spelt out, so that a value added in a later release stays off until a backend asks for it.
EVERYTHING: dict[str, Any] = {
    "cell": ["lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_layernorm"],
    "form": ["fused", "loop", "loop_append", "decoder"],
    "direction": ["forward", "reverse", "bidirectional"],
    "layout": ["time_major", "batch_first", "unbatched"],
    "masking": ["none", "lengths", "mask"],
    "returns": ["all", "sequence", "state"],
    "dtype": ["float32", "float64"],
    "projection": [False, True],
    "dynamic_steps": [False, True],
    "dynamic_batch": [False, True],
    "padding_value": [0, -1],
    "idle_setting": ["none", "dropout"],
}
# torch.export unrolls every recurrent module, and says so when the steps are marked as dynamic.
EXPORTABLE: dict[str, Any] = {**EVERYTHING, "dynamic_steps": [False]}
HAS_TORCHSCRIPT = hasattr(torch.jit, "script")  # PyTorch 2.16 removed it
# Without an initial state the refusal is not clean, so the adapter tells the two apart.
PACKED_INPUT: Declines = {"form = fused and masking = lengths and initial_state != none": None}
UNROLLED_STEPS: Declines = dict.fromkeys(
    ["dynamic_steps and form != fused", "dynamic_steps and masking = mask"],
    "tracing a Python loop fixes the number of steps, as documented",
)


def only_if(condition: str, declines: Declines) -> Declines:
    return {f"{where} and {condition}": reason for where, reason in declines.items()}


@difftest.stage("TorchScript")
def to_torchscript(model: Model) -> Any:
    if model.options.get("scripted"):
        return torch.jit.script(model.module)
    return torch.jit.trace(model.module, model.example_args)


def dynamic_shapes(model: Model, bounded: bool = False) -> list[Any]:
    """If `bounded`, each dynamic axis has a largest size, which no call exceeds."""
    case = model.case
    largest = 2 * max(case.steps, case.batch, *(case.traced_at or {}).values())
    size = torch.export.Dim.DYNAMIC(max=largest) if bounded else torch.export.Dim.DYNAMIC
    return [{axis: size for axis in model.dynamic_axes.get(name, ())} for name in case.input_names]  # noqa: C420


def decline_packed_input(model: Model, error: RuntimeError) -> None:
    """Only the documented refusal declines a case. Any other error on packed input is a finding."""
    refusal = torch.fx.experimental.symbolic_shapes.GuardOnDataDependentSymNode
    packed = model.case.form == "fused" and model.case.masking == "lengths"
    if packed and any(isinstance(one, refusal) for one in (error, error.__cause__)):
        raise difftest.Unsupported("torch.export refuses the data-dependent steps of packed input") from error


@difftest.stage("torch.export")
def export_program(model: Model, bounded: bool = False) -> Any:
    shapes = {"dynamic_shapes": dynamic_shapes(model, bounded)} if model.dynamic_axes else {}
    try:
        return torch.export.export(model.module, model.example_args, **shapes)
    except RuntimeError as error:
        decline_packed_input(model, error)
        raise


def warm_up_export() -> None:
    """Pay for the imports that torch.export defers. Nothing recurrent, so no case meets a warm cache."""
    torch.export.export(torch.nn.Linear(2, 2), (torch.zeros(2, 2),)).run_decompositions()
