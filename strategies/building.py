"""Draw a valid case from a space. Every draw lists its simplest choice first, for Hypothesis to shrink to."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, TypeVar

from hypothesis import strategies as st

from difftest.axes import FIELDS, OPTION_PREFIX, Choice
from difftest.case import Case
from difftest.space import Space
from difftest.strategies.skeletons import Skeleton, least_projection, skeletons

T = TypeVar("T")

# Kernels change their code path around these sizes.
_EDGES = (7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65)
# The sizes to draw from, repeated by weight. Most are small, since conversion time grows with them.
_COMMON = {
    "layers": [1] * 8 + [2] * 6 + [3] * 3 + [4, 4, 5, 6, 7, 8, 8],
    "input_size": [*sorted([1, 2, 3, 4, 5] * 5), 6, *_EDGES],
    "hidden_size": [*sorted([1, 2, 3, 4, 5] * 4), 6, *_EDGES],
    "steps": [1] * 4 + [*sorted([2, 3, 4, 5] * 6), 6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 50, 65, 100, 101, 129],
    "batch": [1] * 4 + [2] * 5 + [3] * 4 + [4, 4, 5, 7, 8, 9, 10, 16, 17],
}
# The most cell steps (steps * layers * directions) in a case, unless the conditions force more.
MAX_UNROLLED_CELLS = 260
# How often a value is drawn, where 2 is usual: more for what people convert most, less for side roads.
_WEIGHTS = {"lstm": 6, "fused": 6, "unbatched": 1, True: 1}


def cases_in(space: Space) -> st.SearchStrategy[Case]:
    values = {name: space.values(name) for name in space.axes}
    return _cases(values, skeletons(space, values)).map(space.normalized)


def _pick(draw: st.DrawFn, choices: Sequence[T]) -> T:
    return choices[0] if len(choices) == 1 else choices[draw(st.integers(0, len(choices) - 1))]


def _one_in(draw: st.DrawFn, odds: int) -> bool:
    return draw(st.integers(1, odds)) == odds


def _size(draw: st.DrawFn, name: str, allowed: list[int], drawn: list[int]) -> int:
    """A common size, one equal to an earlier size, or any."""
    style = draw(st.integers(0, 7))
    if style == 7 or (style > 3 and allowed[0] > _COMMON[name][-1] // 2):
        return _pick(draw, allowed if name != "steps" or allowed[0] > 16 else allowed[:40])
    wanted = _pick(draw, drawn if style == 6 and drawn else _COMMON[name])
    if wanted < allowed[0]:
        wanted += allowed[0] - 1  # keeps the spread when the smallest sizes are ruled out
    return allowed[min(bisect_left(allowed, wanted), len(allowed) - 1)]


def _skeleton(draw: st.DrawFn, remaining: list[Skeleton]) -> Skeleton:
    for position in range(len(Skeleton._fields)):
        choices = dict.fromkeys(skeleton[position] for skeleton in remaining)
        chosen = _pick(draw, [choice for choice in choices for _ in range(_WEIGHTS.get(choice, 2))])
        remaining = [skeleton for skeleton in remaining if skeleton[position] == chosen]
    return remaining[0]


def _sizes(draw: st.DrawFn, skeleton: Skeleton, values: dict[str, list[Any]]) -> dict[str, int]:
    allowed = {
        name: [size for size in values[name] if size >= skeleton.smallest(name, least_projection(values))]
        for name in _COMMON
    }
    if skeleton.layout == "unbatched":
        allowed["batch"] = [1]
    sizes: dict[str, int] = {}
    for name in ("steps", "batch", "input_size", "hidden_size", "layers"):
        if name == "layers":
            most = MAX_UNROLLED_CELLS // (
                sizes["steps"] * (2 if skeleton.direction == "bidirectional" else 1)
            )
            allowed[name] = [count for count in allowed[name] if count <= most] or allowed[name][:1]
        earlier = [size for size in sizes.values() if size <= allowed[name][-1]]
        sizes[name] = _size(draw, name, allowed[name], earlier)
    if skeleton.projection:
        sizes["proj_size"] = _pick(
            draw, [size for size in values["proj_size"] if 0 < size < sizes["hidden_size"]]
        )
    return sizes


def _lengths(draw: st.DrawFn, steps: int, batch: int, short_rows: bool) -> list[int]:
    longest = steps - draw(st.integers(1, steps - 1)) if short_rows else steps
    lengths = [longest - draw(st.integers(0, longest - 1)) for _ in range(batch)]
    lengths[draw(st.integers(0, batch - 1))] = longest
    return sorted(lengths, reverse=True) if _one_in(draw, 4) else lengths


def _mask_row(draw: st.DrawFn, steps: int) -> list[int]:
    style = _pick(draw, ("right", "right", "left", "left", "holes", "holes", "empty"))
    if style == "holes":
        holes = draw(st.sets(st.integers(0, steps - 1), min_size=1, max_size=6))
        return [int(step not in holes) for step in range(steps)]
    padding = steps if style == "empty" else draw(st.integers(0, steps - 1))
    row = [1] * (steps - padding) + [0] * padding
    return row[::-1] if style == "left" else row


def _mask(draw: st.DrawFn, steps: int, batch: int, short_rows: bool) -> list[list[int]]:
    rows = [_mask_row(draw, steps) for _ in range(batch)]
    if short_rows:
        return [[*row[:-1], 0] if all(row) else row for row in rows]
    rows[draw(st.integers(0, batch - 1))] = [1] * steps
    return rows


def _other_size(draw: st.DrawFn, own: int) -> int:
    return _pick(draw, [size for size in (2, 3, 4, 5, 8) if size != own])


@st.composite
def _cases(draw: st.DrawFn, values: dict[str, list[Any]], valid: list[Skeleton]) -> Case:
    skeleton = _skeleton(draw, valid)
    fields: dict[str, Any] = {
        axis.name: getattr(skeleton, axis.name)
        if axis.name in Skeleton._fields
        else _pick(draw, values[axis.name])
        for axis in FIELDS
        if isinstance(axis, Choice)
    }
    options = {
        name: _pick(draw, choices) for name, choices in values.items() if name.startswith(OPTION_PREFIX)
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
