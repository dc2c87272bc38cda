"""Draw a valid case from a space. Every draw lists its simplest choice first, for Hypothesis to shrink to."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from hypothesis import strategies as st

from difftest.case import Case
from difftest.case.axes import FIELDS, OPTION_PREFIX, Choice
from difftest.case.space import Space
from difftest.strategies.skeletons import Skeleton, least_projection, skeletons

T = TypeVar("T")

# How often each size is drawn. Most are small, since conversion time grows with them; the others stand
# around powers of two, where kernels change their code path.
_EDGES = {6: 1, 7: 2, 8: 3, 9: 2, 15: 1, 16: 3, 17: 2, 31: 1, 32: 3, 33: 3, 63: 1, 64: 3, 65: 3, 66: 1}
_LONG = {12: 1, 16: 1, 17: 1, 32: 1, 33: 1, 65: 1, 100: 2, 130: 3}
_SIZE_WEIGHTS = {
    "steps": {1: 6, 2: 15, 3: 15, 4: 12, 5: 8, 6: 3, 7: 2, 8: 2, 9: 2, **_LONG},
    "batch": {1: 8, 2: 18, 3: 14, 4: 7, 5: 4, 7: 1, 8: 2, 9: 3, 16: 1, 17: 1, 18: 1},
    "input_size": {1: 6, 2: 13, 3: 13, 4: 9, 5: 7, **_EDGES},
    "hidden_size": {1: 3, 2: 11, 3: 11, 4: 9, 5: 7, **_EDGES},
    "layers": {1: 15, 2: 15, 3: 7, 4: 3, 5: 2, 6: 2, 7: 1, 8: 3},
}
# How often a value is drawn, where 2 is usual: more for what people convert most, less for side roads.
_WEIGHTS: dict[str, dict[Any, int]] = {
    "cell": {"lstm": 8, "gru": 5},
    "form": {"fused": 10},
    "direction": {"forward": 3, "bidirectional": 3},
    "layout": {"unbatched": 1},
    "masking": {"none": 4, "lengths": 4},
    "returns": {"all": 8},
    "dtype": {"float32": 10},
    **{name: {False: 6} for name in ("projection", "short_rows", "dynamic_steps", "dynamic_batch")},
}
_LONGEST_EVEN_DRAW = 127  # over a longer range, Hypothesis favours the start
# The most cell steps (steps * layers * directions) in a case, unless the conditions force more.
MAX_UNROLLED_CELLS = 260


def cases_in(space: Space) -> st.SearchStrategy[Case]:
    values = {name: space.values(name) for name in space.axes}
    valid = skeletons(space, values)

    @st.composite
    def cases(draw: st.DrawFn) -> Case:
        return space.normalized(_case(draw, values, valid))

    return cases()


def _below(draw: st.DrawFn, count: int) -> int:
    # Also where there is no choice: Hypothesis takes a case with fewer draws for the simpler one.
    return draw(st.integers(0, count - 1))


def _pick(draw: st.DrawFn, choices: Sequence[T]) -> T:
    return choices[_below(draw, len(choices))]


def _choice(draw: st.DrawFn, name: str, allowed: Iterable[Any]) -> Any:
    choices = list(allowed)
    weights: dict[Any, int] = {choices[0]: 4} if name.startswith(OPTION_PREFIX) else _WEIGHTS.get(name, {})
    return _pick(draw, [choice for choice in choices for _ in range(weights.get(choice, 2))])


def _size(draw: st.DrawFn, name: str, allowed: list[int], earlier: list[int]) -> int:
    """A common size, now and then cut down to any smaller one; or one equal to an earlier size."""
    common = _pick(draw, [size for size, weight in _SIZE_WEIGHTS[name].items() for _ in range(weight)])
    if common < allowed[0]:
        common += allowed[0] - 1  # keeps the spread when the smallest sizes are ruled out
    largest = len(allowed) - 1 if common >= max(_SIZE_WEIGHTS[name]) else bisect_left(allowed, common)
    # The cut also lets Hypothesis shrink to any size, and not only to a common one.
    cut = _below(draw, max(_LONGEST_EVEN_DRAW, len(allowed)))
    size = allowed[min(largest, cut, len(allowed) - 1)]
    # Only downwards, so that shrinking can drop the link without losing the size.
    twin, linked = _pick(draw, earlier or [size]), _below(draw, 4) == 3
    return twin if linked and twin < size and twin in allowed else size


def _skeleton(draw: st.DrawFn, remaining: list[Skeleton]) -> Skeleton:
    for position, name in enumerate(Skeleton._fields):
        choices = dict.fromkeys(skeleton[position] for skeleton in remaining)
        chosen = _choice(draw, name, choices)
        remaining = [skeleton for skeleton in remaining if skeleton[position] == chosen]
    return remaining[0]


def _sizes(draw: st.DrawFn, skeleton: Skeleton, values: dict[str, list[Any]]) -> dict[str, int]:
    allowed = {
        name: [size for size in values[name] if size >= skeleton.smallest(name, least_projection(values))]
        for name in _SIZE_WEIGHTS
    }
    if skeleton.layout == "unbatched":
        allowed["batch"] = [1]
    sizes: dict[str, int] = {}
    for name in _SIZE_WEIGHTS:
        if name == "layers":
            most = MAX_UNROLLED_CELLS // (
                sizes["steps"] * (2 if skeleton.direction == "bidirectional" else 1)
            )
            allowed[name] = [count for count in allowed[name] if count <= most] or allowed[name][:1]
        sizes[name] = _size(draw, name, allowed[name], list(sizes.values()))
    if skeleton.projection:
        sizes["proj_size"] = _pick(
            draw, [size for size in values["proj_size"] if 0 < size < sizes["hidden_size"]]
        )
    return sizes


def _lengths(draw: st.DrawFn, steps: int, batch: int, short_rows: bool) -> list[int]:
    longest = steps - 1 - _below(draw, steps - 1) if short_rows else steps
    lengths = [longest - _below(draw, longest) for _ in range(batch - 1)]
    lengths.insert(_below(draw, batch), longest)
    return sorted(lengths, reverse=True) if _below(draw, 4) == 3 else lengths


def _mask_row(draw: st.DrawFn, steps: int, length: int) -> list[int]:
    row = [1] * length + [0] * (steps - length)
    style = _pick(draw, ("right", "right", "left", "left", "holes", "holes", "empty"))
    if style == "holes":
        for _ in range(3):  # move some of the padding from the end into the row
            row.insert(_below(draw, steps), row.pop())
        return row
    return [0] * steps if style == "empty" and length < steps else row[::-1] if style == "left" else row


def _mask(draw: st.DrawFn, steps: int, batch: int, short_rows: bool) -> list[list[int]]:
    lengths = _lengths(draw, steps, batch, short_rows and steps > 1)
    return [_mask_row(draw, steps, 0 if short_rows and steps == 1 else length) for length in lengths]


def _other_size(draw: st.DrawFn, own: int) -> int:
    return _pick(draw, [size for size in (2, 3, 4, 5, 8) if size != own])


def _case(draw: st.DrawFn, values: dict[str, list[Any]], valid: list[Skeleton]) -> Case:
    skeleton = _skeleton(draw, valid)
    fields: dict[str, Any] = {
        axis.name: getattr(skeleton, axis.name)
        if axis.name in Skeleton._fields
        else _choice(draw, axis.name, values[axis.name])
        for axis in FIELDS
        if isinstance(axis, Choice)
    }
    options = {
        name: _choice(draw, name, choices)
        for name, choices in values.items()
        if name.startswith(OPTION_PREFIX)
    }
    fields["options"] = {name.removeprefix(OPTION_PREFIX): value for name, value in options.items()}
    scales = values["weight_scale"]
    fields["weight_scale"] = _pick(draw, scales[:1] * len(scales) + scales)
    fields["seed"] = _pick(draw, values["seed"])
    fields.update(_sizes(draw, skeleton, values))
    steps, batch = fields["steps"], fields["batch"]
    if skeleton.dynamic_steps or skeleton.dynamic_batch:
        fields["traced_at"] = {
            "steps": _other_size(draw, steps) if skeleton.dynamic_steps else steps,
            "batch": _other_size(draw, batch) if skeleton.dynamic_batch else batch,
        }
    if skeleton.masking != "none":
        rows = _lengths if skeleton.masking == "lengths" else _mask
        fields[skeleton.masking] = rows(draw, steps, batch, skeleton.short_rows)
    return Case(**fields)
