"""Scripts around a `torch.nn.Module`. Eager PyTorch gives their right answer."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from difftest.case import Case, is_in_a_graph
from difftest.case.calls import EXAMPLE
from difftest.case.hashed import Array
from difftest.case.sources import PYTORCH
from difftest.export.scripts.program import (
    MOST_LITERAL_NUMBERS,
    Brief,
    Program,
    bound_dict,
    by_position,
    copies,
)
from difftest.export.scripts.route import Route
from difftest.network import data
from difftest.network.pytorch import module_source
from difftest.network.pytorch.fused import constructor
from difftest.network.pytorch.stepped import cell_source
from difftest.network.pytorch.surroundings import surrounding_source
from difftest.network.text import enclosed, torch_dtype


def _is_bare(route: Route, brief: Brief) -> bool:
    """Whether the layer needs no module around it. PyTorch itself would return its states nested."""
    case, code = brief.case, "\n".join([*route.conversion, *route.call])
    plain = (case.form, case.masking, case.initial_state, case.returns) == ("fused", "none", "none", "all")
    needs_a_module = any(text in code for text in ("jit.script(", "torch.from_numpy", "model.rnn"))
    return (
        plain and case.direction != "reverse" and not (brief.exact or needs_a_module or is_in_a_graph(case))
    )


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


def _calls_with_the_example(brief: Brief) -> bool:
    """One set of inputs does for both, if shapes and lengths are the same."""
    example = data.inputs(brief.case, EXAMPLE)
    return not (brief.exact or brief.calls[1:]) and all(
        array.shape == example[name].shape
        and (array.dtype.kind == "f" or np.array_equal(array, example[name]))
        for name, array in brief.given(brief.calls[0]).items()
    )


def _tensor(brief: Brief, array: Array) -> str:
    if array.dtype.kind != "f" and array.size <= MOST_LITERAL_NUMBERS:
        return f"torch.tensor({array.tolist()})"
    if brief.exact or array.dtype.kind != "f":
        return f"torch.tensor({brief.array(array)})"
    dtype = torch_dtype(brief.case.dtype)
    return f"torch.{'randn' if array.any() else 'zeros'}({', '.join(map(str, array.shape))}{dtype})"


def around_module(route: Route, brief: Brief, has_layer: bool = True) -> Program | None:
    case, outputs = brief.case, by_position(brief.case)
    if not has_layer and (not route.uses("model") or "model.rnn" in "".join(route.conversion)):
        return None
    if not route.uses("model"):  # the adapter builds its own network from the weights
        first, *later = _feeds(route, brief, outputs, brief.array)
        return brief.expecting(route.after("returnn", first, later), PYTORCH, [*outputs.values()])
    is_eager = not route.conversion
    if is_eager and not (brief.exact or brief.verdict.fault):
        return None  # it cannot vouch for itself
    setup, targets = _module(route, brief, has_layer)
    if _is_one_step(brief):
        outputs = {"h_n": "actual[0]", "c_n": "actual[1]"}
    inputs, later = "example", []
    if route.uses("example") or _calls_with_the_example(brief):
        tensors = [_tensor(brief, one) for one in data.inputs(case, EXAMPLE).values()]
        setup += enclosed("example = (", tensors, ")" if tensors[1:] else ",)")
    if not _calls_with_the_example(brief):
        first, *later = _feeds(route, brief, outputs, lambda array: _numbers(brief, array))
        setup, inputs = [*setup, *first], "map(torch.from_numpy, feeds.values())"
    elif route.call:
        setup += bound_dict(
            "feeds", {name: f"example[{at}].numpy()" for at, name in enumerate(case.input_names)}
        )
    program = dataclasses.replace(route.after(PYTORCH, setup, later), actual=outputs, expected=brief.outputs)
    if is_eager:
        return program if has_layer else None
    expected = {name: name for name in case.output_names}
    truth = [f"{targets} = model(*{inputs})"]
    return dataclasses.replace(
        program, expected=expected, truth=truth, oracle="eager PyTorch", has_layer=has_layer
    )


def _numbers(brief: Brief, array: Array) -> str:
    is_drawn = not brief.exact and array.dtype.kind == "f" and array.any()
    return f"{_tensor(brief, array)}.numpy()" if is_drawn else brief.array(array)


def _feeds(
    route: Route, brief: Brief, outputs: dict[str, str], write: Callable[[Array], str]
) -> list[list[str]]:
    feeds = brief.feeds(PYTORCH, copies([*outputs.values()]), write)
    return [bound_dict("feeds", one) for one in feeds] if route.call else [[]]


def _module(route: Route, brief: Brief, has_layer: bool) -> tuple[list[str], str]:
    """The lines that define `model`, and the targets for what it returns."""
    case, frozen = brief.case, ".eval().requires_grad_(False)"
    targets = ", ".join(case.output_names) if case.output_names[1:] else f"({case.output_names[0]},)"
    seed = [] if brief.verdict.fault else ["torch.manual_seed(0)"]
    if not has_layer:
        return [
            *surrounding_source(case, True, False).splitlines(),
            "",
            *seed,
            f"model = Net(){frozen}",
        ], targets
    if brief.exact:
        weights = brief.arrays("weights", brief.weights)
        return [*module_source(case).splitlines(), "", *weights, f"model = Net(weights){frozen}"], targets
    if _is_bare(route, brief):
        return [*seed, f"model = {constructor(case)}{frozen}"], targets.replace("h_n, c_n", "(h_n, c_n)")
    if _is_one_step(brief):
        return [
            *cell_source(case).splitlines(),
            "",
            *seed,
            f"model = Cell({case.input_size}){frozen}",
        ], "h_n, c_n"
    return [*module_source(case, drawn=True).splitlines(), "", *seed, f"model = Net(){frozen}"], targets
