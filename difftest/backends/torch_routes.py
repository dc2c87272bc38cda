"""The first steps that several converters share: TorchScript and torch.export."""

import functools
from collections.abc import Callable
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
    case, size = model.case, torch.export.Dim.DYNAMIC
    if bounded:
        size = size(max=2 * max(case.steps, case.batch, *(case.traced_at or {}).values()))
    return [dict.fromkeys(model.dynamic_axes.get(name, ()), size) for name in case.input_names]


def declining_packed_input(export: Callable[..., Any]) -> Callable[..., Any]:
    """Only the documented refusal declines a case. Any other error on packed input is a finding."""

    @functools.wraps(export)
    def declining(model: Model, **how: Any) -> Any:
        try:
            return export(model, **how)
        except RuntimeError as error:
            refusal = torch.fx.experimental.symbolic_shapes.GuardOnDataDependentSymNode
            packed = model.case.form == "fused" and model.case.masking == "lengths"
            if packed and any(isinstance(one, refusal) for one in (error, error.__cause__)):
                raise difftest.Unsupported(
                    "torch.export refuses the data-dependent steps of packed input"
                ) from error
            raise

    return declining


@difftest.stage("torch.export")
@declining_packed_input
def export_program(model: Model, bounded: bool = False) -> Any:
    shapes = dynamic_shapes(model, bounded) if model.dynamic_axes else None
    return torch.export.export(model.module, model.example_args, dynamic_shapes=shapes)


def warm_up_export() -> None:
    """Pay for the imports that torch.export defers. Nothing recurrent, so no case meets a warm cache."""
    torch.export.export(torch.nn.Linear(2, 2), (torch.zeros(2, 2),)).run_decompositions()
