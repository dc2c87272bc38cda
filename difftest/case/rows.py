"""The fields that follow the shape of the input: `lengths`, `mask` and `traced_at`.

Each function that is named after an axis gives the fields with which a case has that value.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from types import MappingProxyType
from typing import Any, NamedTuple

from difftest.case.kinds import whole_number
from difftest.errors import InvalidInput

Rows = list[list[int]]
Fields = dict[str, Any]


class Trait(NamedTuple):
    """What a trigger may say of the rows."""

    meaning: str
    holds: Callable[[Rows], bool]
    removed: Callable[[Rows], Rows]
    rules: tuple[str, ...]  # what a case with it needs, written as an axis's rules are
    words: Mapping[Any, str]  # like an axis's
    dialects: Mapping[str, Mapping[Any, str]] = MappingProxyType({})


_PADDING = ("masking != none", "masking = lengths and not zero_lengths needs steps >= 2")
# Most general first.
TRAITS = {
    "padded": Trait(
        "some row has a step of padding",
        lambda rows: not all(map(all, rows)),
        lambda rows: [[1] * len(row) for row in rows],
        _PADDING,
        {True: "a sequence is padded", False: "no sequence is padded"},
        {"keras": {True: "a step is masked"}},
    ),
    "ragged": Trait(
        "the rows differ in length",
        lambda rows: len({sum(row) for row in rows}) > 1,
        lambda rows: [min(rows, key=sum)] * len(rows),
        (*_PADDING, "batch >= 2"),
        {True: "the sequences differ in length", False: "the sequences are of one length"},
    ),
    "unsorted": Trait(
        "a row is longer than the one before it",
        lambda rows: any(sum(first) < sum(second) for first, second in pairwise(rows)),
        lambda rows: sorted(rows, key=sum, reverse=True),
        (*_PADDING, "batch >= 2"),
        {True: "the batch is not sorted by length", False: "the batch is sorted by length"},
    ),
    "gaps": Trait(
        "a live step follows padding",
        lambda rows: any(first < second for row in rows for first, second in pairwise(row)),
        lambda rows: [sorted(row, reverse=True) for row in rows],
        ("masking = mask and steps >= 2",),
        {True: "a step follows a masked one", False: "no step follows a masked one"},
    ),
    "empty_rows": Trait(
        "some row has no live step",
        lambda rows: not all(map(any, rows)),
        lambda rows: [row if any(row) else [1, *row[1:]] for row in rows],
        ("masking != none", "masking = lengths needs zero_lengths"),
        {True: "a sequence is wholly masked", False: "no sequence is wholly masked"},
    ),
}


def live_rows(case: Any) -> Rows:
    """One row of 0/1 per batch entry, whichever way the case is masked."""
    if case.mask:
        return [list(row) for row in case.mask]
    return _filled(case.lengths or [case.steps] * case.batch, case.steps)


def are_short(case: Any) -> bool:
    if case.lengths:
        return bool(max(case.lengths) < case.steps)
    return case.mask is not None and not any(map(all, case.mask))


def is_dynamic(case: Any, name: str) -> bool:
    return case.traced_at is not None and bool(case.traced_at[name] != getattr(case, name))


def is_from_batch_one(case: Any) -> bool:
    return is_dynamic(case, "batch") and bool(case.traced_at["batch"] == 1)


def steps(case: Any, count: int) -> Fields:
    if case.lengths:
        lengths = [count if length == case.steps else min(length, count - 1) for length in case.lengths]
        return holding(case, _filled(lengths, count))
    if case.mask:
        columns = _varied(list(zip(*case.mask, strict=True)), count)
        return holding(case, [list(row) for row in zip(*columns, strict=True)])
    return _shape(case, count, case.batch)


def batch(case: Any, count: int) -> Fields:
    if case.masking == "none":
        return _shape(case, case.steps, count)
    rows = live_rows(case)
    return holding(
        case, _varied(rows, count, [rows.index(min(rows, key=sum)), rows.index(max(rows, key=sum))])
    )


def masking(case: Any, kind: str) -> Fields:
    return holding(case, live_rows(case), kind)


def short_rows(case: Any, short: bool) -> Fields:
    rows = live_rows(case)
    return holding(case, [[*row, 0] for row in rows] if short else [[1] * case.steps, *rows])


def zero_lengths(case: Any, present: bool) -> Fields:
    lengths = [max(1, sum(row)) for row in live_rows(case)] + ([0] if present else [])
    return {**_shape(case, case.steps, len(lengths)), "lengths": lengths, "mask": None}


def dynamic(case: Any, **axes: bool) -> Fields:
    return _shape(case, case.steps, case.batch, **axes)


def from_batch_one(case: Any, on: bool) -> Fields:
    fields = batch(case, max(2, case.batch))
    traced = fields["traced_at"] or {"steps": case.steps}
    return {**fields, "traced_at": {**traced, "batch": 1 if on else _another_size(fields["batch"])}}


def holding(case: Any, rows: Rows, kind: str = "") -> Fields:
    """The fields for these live positions, with the steps and batch that they have."""
    kind, shortest = kind or case.masking, int(not case.zero_lengths)
    return {
        **_shape(case, len(rows[0]), len(rows)),
        "lengths": [max(shortest, sum(row)) for row in rows] if kind == "lengths" else None,
        "mask": rows if kind == "mask" else None,
    }


def _filled(lengths: Iterable[int], width: int) -> Rows:
    return [[1] * length + [0] * (width - length) for length in lengths]


def _shape(case: Any, step_count: int, row_count: int, **dynamic: bool) -> Fields:
    """Dynamic axes stay dynamic, unless told otherwise."""
    shape, traced = {"steps": step_count, "batch": row_count}, {}
    for name, size in shape.items():
        if dynamic.get(name, is_dynamic(case, name)):
            before = case.traced_at[name] if is_dynamic(case, name) else size
            traced[name] = before if before != size else _another_size(size)
    return {**shape, "traced_at": {**shape, **traced} if traced else None}


def _another_size(size: int) -> int:
    return 3 if size == 2 else 2


def _varied(items: Sequence[Any], count: int, first: Sequence[int] = ()) -> list[Any]:
    """`count` items in their order. Those that differ from their neighbour are the last to go."""
    changes = [index for index in range(len(items)) if index == 0 or items[index] != items[index - 1]]
    kept = sorted(list(dict.fromkeys([*first, *changes, *range(len(items))]))[:count])
    return [items[index] for index in kept] + [items[-1]] * (count - len(kept))


def _sized_list(name: str, value: Any, axis: str, size: int) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (str, bytes, Mapping)) or not isinstance(value, Iterable):
        raise InvalidInput(f"{name} must be a list, not {value!r}.")
    items = list(value)
    if len(items) != size:
        raise InvalidInput(f"{name} has {len(items)} entries, but {axis} is {size}. Make the two agree.")
    return items


def parse_lengths(value: Any, steps: int, batch: int) -> tuple[int, ...] | None:
    if value is None:
        return None
    items = _sized_list("lengths", value, "batch", batch)
    lengths = tuple(whole_number("Each of lengths", item, 0) for item in items)
    if max(lengths) > steps:
        raise InvalidInput(
            f"lengths holds {max(lengths)}, but steps is {steps}. Raise steps or shorten the row."
        )
    return lengths


def parse_mask(value: Any, steps: int, batch: int) -> tuple[tuple[int, ...], ...] | None:
    if value is None:
        return None
    rows = [
        _sized_list("A row of mask", row, "steps", steps)
        for row in _sized_list("mask", value, "batch", batch)
    ]
    if any(item not in (0, 1) for row in rows for item in row):
        raise InvalidInput("mask may hold only 0 (padding) and 1 (a live step).")
    return tuple(tuple(map(int, row)) for row in rows)


def parse_traced_at(value: Any, steps: int, batch: int) -> dict[str, int] | None:
    if value is None:
        return None
    if not isinstance(value, Mapping) or set(value) != {"steps", "batch"}:
        raise InvalidInput(f'traced_at must be null or like {{"steps": 3, "batch": 2}}, not {value!r}.')
    traced = {name: whole_number(f"traced_at {name}", value[name], 1) for name in ("steps", "batch")}
    for name, own in (("steps", steps), ("batch", batch)):
        if traced[name] != own and (own < 2 or (name == "steps" and traced[name] < 2)):
            raise InvalidInput(
                f"traced_at has {name} {traced[name]} and the case has {own}. "
                "Make them equal, or both 2 or more: exporters take a size of 1 as fixed."
            )
    return traced
