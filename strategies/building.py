"""Draw a valid case from a space. Every draw lists its simplest choice first, for Hypothesis to shrink to."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from hypothesis import strategies as st

from difftest.case import Case
from difftest.case.axes import AXES, COUNTS, RULES
from difftest.case.conditions import OPTION_PREFIX
from difftest.case.kinds import Axis, Choice, Count, Scale, Seed
from difftest.case.remaining import after, allowed, remaining_in
from difftest.case.space import Space

T = TypeVar("T")

_LONGEST_EVEN_DRAW = 127  # over a longer range, Hypothesis favours the start
_FIELDS = vars(Case())


def cases_in(space: Space) -> st.SearchStrategy[Case]:
    everything, axes = remaining_in(space), _in_turn(space)
    fixed = {name: axis.default for name, axis in AXES.items() if name not in space.live_axes}

    @st.composite
    def cases(draw: st.DrawFn) -> Case:
        drawn: dict[str, Any] = dict(fixed)
        remaining = everything
        for axis in axes:
            drawn[axis.name] = value = _value(draw, axis, allowed(remaining, axis.name), drawn)
            remaining = after(remaining, axis.name, value) or remaining  # never None for an allowed value
        return space.normalized(_case(draw, drawn))

    return cases()


def _in_turn(space: Space) -> list[Axis]:
    """Choices that rules tie together come first and counts last, so that a feature decides the sizes."""
    live = space.live_axes
    tied = (name for rule in RULES if live.keys() >= set(rule.axes) for name in rule.axes)
    axes = [live[name] for name in dict.fromkeys([*tied, *live])]
    others = [axis for kind in (Choice, Scale, Seed) for axis in axes if isinstance(axis, kind)]
    return [*others, *sorted(COUNTS.values(), key=lambda axis: axis.turn)]


def _below(draw: st.DrawFn, count: int) -> int:
    # Also where there is no choice: Hypothesis takes a case with fewer draws for the simpler one.
    return draw(st.integers(0, count - 1))


def _pick(draw: st.DrawFn, choices: Sequence[T]) -> T:
    return choices[_below(draw, len(choices))]


def _value(draw: st.DrawFn, axis: Axis, values: list[Any], drawn: Mapping[str, Any]) -> Any:
    if isinstance(axis, Choice):
        weights = {values[0]: 4} if axis.name.startswith(OPTION_PREFIX) else axis.weights
        return _pick(draw, [value for value in values for _ in range(weights.get(value, 2))])
    if isinstance(axis, Count):
        if axis.switch and not drawn[axis.switch]:
            return axis.default
        if axis.most:
            values = [value for value in values if value <= axis.most(drawn)] or values[:1]
        if axis.weights:
            earlier = [drawn[name] for name in drawn if name in COUNTS]
            return _size(draw, axis, values, [] if axis.incidental else earlier)
    # A scale has its simplest value more than half of the time.
    return _pick(draw, values[:1] * len(values) + values if isinstance(axis, Scale) else values)


def _size(draw: st.DrawFn, axis: Count, values: list[int], earlier: list[int]) -> int:
    """A common size, now and then cut down to any smaller one; or one equal to an earlier size."""
    common = _pick(draw, [size for size, weight in axis.weights.items() for _ in range(weight)])
    if common < values[0]:
        common += values[0] - axis.default  # keeps the spread when the smallest sizes are ruled out
    largest = len(values) - 1 if common >= max(axis.weights) else bisect_left(values, common)
    # The cut also lets Hypothesis shrink to any size, and not only to a common one.
    cut = _below(draw, max(_LONGEST_EVEN_DRAW, len(values)))
    size = values[min(largest, cut, len(values) - 1)]
    # Only downwards, so that shrinking can drop the link without losing the size.
    twin, linked = _pick(draw, earlier or [size]), _below(draw, 4) == 3
    return twin if linked and twin < size and twin in values else size


def _lengths(draw: st.DrawFn, steps: int, batch: int, short_rows: bool) -> list[int]:
    longest = steps - 1 - _below(draw, steps - 1) if short_rows else steps
    lengths = [longest - _below(draw, longest) for _ in range(batch - 1)]
    lengths.insert(_below(draw, batch), longest)
    return sorted(lengths, reverse=True) if _below(draw, 4) == 3 else lengths


def _lengths_with_zero(draw: st.DrawFn, steps: int, batch: int, short_rows: bool) -> list[int]:
    if short_rows and 1 in (steps, batch):
        return [0] * batch
    lengths = _lengths(draw, steps, batch - 1, short_rows)
    lengths.insert(batch - 1 - _below(draw, batch), 0)
    return lengths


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


def _case(draw: st.DrawFn, drawn: Mapping[str, Any]) -> Case:
    fields = {name: value for name, value in drawn.items() if name in _FIELDS}
    options = (name for name in drawn if name.startswith(OPTION_PREFIX))
    fields["options"] = {name.removeprefix(OPTION_PREFIX): drawn[name] for name in options}
    if drawn["dynamic_steps"] or drawn["dynamic_batch"]:
        fields["traced_at"] = {
            name: _other_size(draw, drawn[name]) if drawn[f"dynamic_{name}"] else drawn[name]
            for name in ("steps", "batch")
        } | ({"batch": 1} if drawn["from_batch_one"] else {})
    if drawn["masking"] != "none":
        rows = (
            _mask if drawn["masking"] == "mask" else _lengths_with_zero if drawn["zero_lengths"] else _lengths
        )
        fields[drawn["masking"]] = rows(draw, drawn["steps"], drawn["batch"], drawn["short_rows"])
    return Case(**fields)
