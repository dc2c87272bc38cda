"""What the scripts that start from a `torch.nn.Module` share. Eager PyTorch gives their right answer."""

from __future__ import annotations

import dataclasses
from functools import partial

import numpy as np

from difftest.case import Case, is_in_a_graph
from difftest.case.calls import EXAMPLE
from difftest.case.hashed import Array
from difftest.case.sources import PYTORCH
from difftest.export.scripts.program import MOST_LITERAL_NUMBERS, Brief, Program, by_position
from difftest.network import data
from difftest.network.pytorch import module_source
from difftest.network.pytorch.fused import constructor
from difftest.network.pytorch.stepped import cell_source
from difftest.network.text import enclosed, torch_dtype

ARRAYS = "[tensor.numpy() for tensor in inputs]"


def is_bare(brief: Brief) -> bool:
    """Whether the layer needs no module around it."""
    case = brief.case
    plain = (case.form, case.masking, case.initial_state, case.returns) == ("fused", "none", "none", "all")
    scripted = brief.options.get("scripted") or brief.options.get("source") == "scripted"
    return plain and case.direction != "reverse" and not (brief.exact or scripted or is_in_a_graph(case))


def as_one_step(case: Case) -> Case | None:
    """A loop over one step, with the inputs that its cell alone would take."""
    single = (case.layers, case.steps, case.batch, case.masking, case.returns) == (1, 1, 1, "none", "all")
    if is_in_a_graph(case) or case.later_calls != "alike":
        return None
    if not (
        single and case.form.startswith("loop") and case.direction == "forward" and "c_n" in case.output_names
    ):
        return None
    return dataclasses.replace(case, layout="unbatched", initial_state="random")


def _is_one_step(brief: Brief) -> bool:
    return not brief.exact and as_one_step(brief.case) == brief.case


def example_name(brief: Brief) -> str:
    """The name of the inputs to convert with. One set does for both, if shapes and lengths are the same."""
    example = data.inputs(brief.case, EXAMPLE)
    alike = all(
        array.shape == example[name].shape
        and (array.dtype.kind == "f" or np.array_equal(array, example[name]))
        for name, array in brief.given(brief.calls[0]).items()
    )
    return "inputs" if alike and not brief.exact else "example"


def _tensor(brief: Brief, array: Array) -> str:
    if array.dtype.kind != "f" and array.size <= MOST_LITERAL_NUMBERS:
        return f"torch.tensor({array.tolist()})"
    if brief.exact or array.dtype.kind != "f":
        return f"torch.tensor({brief.array(array)})"
    dtype = torch_dtype(brief.case.dtype)
    return f"torch.{'randn' if array.any() else 'zeros'}({', '.join(map(str, array.shape))}{dtype})"


def _bound_tuple(name: str, items: list[str]) -> list[str]:
    return enclosed(f"{name} = (", items, ")" if items[1:] else ",)")


def around_module(brief: Brief, stages: dict[str, list[str]], call: list[str]) -> Program:
    """`call` binds `actual` to the outputs."""
    case, frozen = brief.case, ".eval().requires_grad_(False)"
    targets = ", ".join(case.output_names) if case.output_names[1:] else f"({case.output_names[0]},)"
    outputs = by_position(case)
    if brief.exact:
        setup = [*module_source(case).splitlines(), "", *brief.arrays("weights", brief.weights)]
        setup.append(f"model = Net(weights){frozen}")
    else:
        seed = [] if brief.verdict.fault else ["torch.manual_seed(0)"]
        if is_bare(brief):
            setup = [*seed, f"model = {constructor(case)}{frozen}"]
            targets = targets.replace("h_n, c_n", "(h_n, c_n)")
        elif _is_one_step(brief):
            setup = [*cell_source(case).splitlines(), "", *seed, f"model = Cell({case.input_size}){frozen}"]
            targets, outputs = "h_n, c_n", {"h_n": "actual[0]", "c_n": "actual[1]"}
        else:
            setup = [*module_source(case, drawn=True).splitlines(), "", *seed, f"model = Net(){frozen}"]
    if example_name(brief) == "example":
        setup += _bound_tuple("example", [_tensor(brief, one) for one in data.inputs(case, EXAMPLE).values()])
    later: list[list[str]] = []
    if example_name(brief) == "inputs" or not (stages and brief.ends_in_conversion):
        carried = [f"torch.tensor(np.asarray({one}))" for one in outputs.values()]
        feeds = brief.feeds(PYTORCH, carried, partial(_tensor, brief))
        first, *later = (_bound_tuple("inputs", [*one.values()]) for one in feeds)
        setup += first
    names = {name: name for name in case.output_names}
    truth = [f"{targets} = model(*inputs)"]
    return Program("pytorch", setup, stages, call, outputs, names, truth, "eager PyTorch", later, "inputs")


def dynamic_shapes(brief: Brief, bounded: bool = False) -> list[str]:
    """As an argument, if there are any."""
    axes = brief.model.dynamic_axes
    largest = 2 * max(brief.case.steps, brief.case.batch, *(brief.case.traced_at or {}).values())
    size = "torch.export.Dim.DYNAMIC" + (f"(max={largest})" if bounded else "")
    shapes = (
        "{" + ", ".join(f"{axis}: {size}" for axis in axes.get(name, ())) + "}"
        for name in brief.case.input_names
    )
    return [f"dynamic_shapes=[{', '.join(shapes)}]"] if axes else []


def exported(brief: Brief, bounded: bool = False) -> dict[str, list[str]]:
    arguments = ["model", example_name(brief), *dynamic_shapes(brief, bounded)]
    return {"torch.export": enclosed("program = torch.export.export(", arguments, ")")}
