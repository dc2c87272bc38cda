"""Cases that are like a layer of a user's model, within what a backend supports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from difftest.case import Case, describe
from difftest.case.conditions import OPTION_PREFIX, Condition, one_of, phrase
from difftest.case.edits import edited
from difftest.case.remaining import has_cases
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.search.steering import Focus

DYNAMIC = ("dynamic_steps", "dynamic_batch")


def nearest_supported(case: Case, space: Space) -> Case:
    """The same layer, presented as `space` asks. It may still lie outside."""
    for name in (axis.name for axis in space.choice_axes if axis.presentation):
        if any(condition.axis == name for condition in space.violations(case)):
            others = (edited(case, space, **{name: value}) for value in space.values(name))
            case = next(filter(None, others), case)
    if case.mask and any(condition.axis == "masking" for condition in space.violations(case)):
        by_lengths = edited(case, space, masking="lengths") if "lengths" in space.values("masking") else None
        case = by_lengths if by_lengths and edited(by_lengths, space, masking="mask") == case else case
    return case


def foci_like(layers: Sequence[Case], space: Space) -> tuple[Focus, ...]:
    """Of each layer: itself in other calls, its features at other sizes, and its size with other features."""
    cases = [nearest_supported(case, space) for case in layers]
    depths = {case: sum(other.layers for other in cases if other.cell == case.cell) for case in cases}
    foci = dict.fromkeys(focus for case in cases for focus in _foci(case, depths[case], space))
    if not (possible := tuple(focus for focus in foci if has_cases(space.narrowed(focus)))):
        raise InvalidInput(
            f"No case is like the model's layer ({describe(cases[0])}), "
            f"since it takes only {phrase(space.violations(cases[0]))}. "
            "Choose another backend, or use --require."
        )
    return possible


def _foci(case: Case, depth: int, space: Space) -> Iterator[Focus]:
    def fixed(*names: str) -> Focus:
        return tuple(Condition(name, "==", getattr(case, name)) for name in names)

    varied = ("initial_state", "blank_names", "reloaded", *(name for name in DYNAMIC if getattr(case, name)))
    axes = (axis for axis in space.choice_axes if not axis.incidental and axis.name not in varied)
    features = fixed(*(axis.name for axis in axes if not axis.name.startswith(OPTION_PREFIX)))
    features += (one_of("layers", sorted({case.layers, depth})),)
    if space.admits(case):
        yield (*features, *fixed("input_size", "hidden_size", "proj_size"))
    yield features
    yield fixed("cell", "direction", "hidden_size")
