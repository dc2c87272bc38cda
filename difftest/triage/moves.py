"""Single steps from a case: to a simpler one, to other numbers, out of a condition, or towards another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import combinations, groupby
from typing import Any

from difftest.case import Case
from difftest.case.axes import AXES, COUNTS, SIZE_NAMES, axes_of
from difftest.case.calls import call_names, standing_for
from difftest.case.conditions import Condition
from difftest.case.edits import edited, roomy_sizes, with_rows
from difftest.case.kinds import Axis, Choice, Scale, Seed
from difftest.case.rows import TRAITS, live_rows
from difftest.case.rules import axes_in
from difftest.case.space import Space

# Up to this many positions, each step of a mask or length is tried on its own.
_FINE_POSITIONS = 64
_FINE_ROWS = 32  # and up to this many rows, each of those
# Tiny cases hide faults by chance, so a pass counts only if it holds on this many more seeds.
_OTHER_SEEDS = 2
# Under a clip, or on one side of an activation's kink, about every second seed hides a fault.
_OTHER_SEEDS_WITH_KINKS = 8


def reseeded(case: Case, count: int | None = None) -> list[Case]:
    count = count or (_OTHER_SEEDS_WITH_KINKS if has_kinks(case) else _OTHER_SEEDS)
    return [replace(case, seed=seed) for seed in range(count + 1) if seed != case.seed][:count]


def has_kinks(case: Case) -> bool:
    """Whether a clip or an activation may hide a fault, or show it only for some values."""
    return bool(case.clip) or case.activations != "default"


def may_hide_by_luck(case: Case) -> bool:
    return has_kinks(case) or case.cell == "rnn_relu"


def widened(case: Case | None, space: Space) -> Case | None:
    """With enough units for some to fall on each side of a kink."""
    return case and edited(
        case, space, input_size=max(3, case.input_size), hidden_size=max(5, case.hidden_size)
    )


def complexity(case: Case, space: Space) -> tuple[float, ...]:
    """Every move lowers this, so reduction ends."""
    rows = live_rows(case) if case.masking != "none" else []

    def cost(axes: Iterable[Axis]) -> float:
        return sum(axis.cost(space.value(case, axis.name)) for axis in axes)

    return (
        cost(space.choice_axes) + case.zero_lengths,
        cost(COUNTS.values()),
        sum((case.traced_at or {}).values()),
        sum(row.count(0) for row in rows),
        sum(trait.holds(rows) for trait in TRAITS.values()),
        cost(axes_of(Scale)),
        cost(axes_of(Seed)),
    )


def simplifications(case: Case, space: Space) -> list[Case]:
    """Every case one step simpler than `case`, bolder steps first."""
    candidates = [
        *_single_moves(case, space, [*space.choice_axes, *COUNTS.values()]),
        *_paired_moves(case, space),
        *_row_moves(case, space),
        *_single_moves(case, space, [*axes_of(Scale), *axes_of(Seed)]),
        *_trades(case, space),
    ]
    limit = complexity(case, space)
    return [other for other in dict.fromkeys(candidates) if other and complexity(other, space) < limit]


def _single_moves(case: Case, space: Space, axes: Iterable[Axis]) -> Iterator[Case | None]:
    for axis in axes:
        for value in axis.simpler(space.value(case, axis.name)):
            yield edited(case, space, **{axis.name: value})


def _paired_moves(case: Case, space: Space) -> Iterator[Case | None]:
    sizes = {name: getattr(case, name) for name, axis in COUNTS.items() if not axis.incidental}
    # A fault may need two sizes to be equal, or one to be a multiple of the other.
    for first, second in combinations([name for name, size in sizes.items() if size > 1], 2):
        unit = min(sizes[first], sizes[second])
        if sizes[first] % unit == sizes[second] % unit == 0:
            for smaller in COUNTS[first].simpler(unit):
                yield edited(case, space, **{name: sizes[name] // unit * smaller for name in (first, second)})
    if case.traced_at:
        for name, size in case.traced_at.items():
            for smaller in COUNTS[name].simpler(size) if size != sizes[name] else ():
                if smaller not in (1, sizes[name]):
                    yield Case(**{**vars(case), "traced_at": {**case.traced_at, name: smaller}})
        if not (case.dynamic_steps or case.dynamic_batch):
            yield Case(**{**vars(case), "traced_at": None})


def condensed(case: Case) -> Case | None:
    """With one step for each run of steps in which no row begins or ends. The rows keep their traits."""
    columns = [column for column, _ in groupby(zip(*live_rows(case), strict=True))]
    return with_rows(case, [list(row) for row in zip(*columns, strict=True)])


def _row_moves(case: Case, space: Space) -> Iterator[Case | None]:
    if case.masking == "none":
        return
    rows, full = live_rows(case), [1] * case.steps
    fine = case.steps * case.batch <= _FINE_POSITIONS
    for trait in TRAITS:
        yield edited(case, space, **{trait: False})
    yield condensed(case)
    singly = range(case.batch) if case.batch <= _FINE_ROWS else (0, case.batch - 1)
    if case.batch > _FINE_ROWS:
        padded = [index for index, row in enumerate(rows) if not all(row)]
        for half in ({*padded[: len(padded) // 2]}, {*padded[len(padded) // 2 :]}):
            yield with_rows(case, [full if index in half else row for index, row in enumerate(rows)])
    for index in singly:
        if case.batch > 1:
            yield with_rows(case, rows[:index] + rows[index + 1 :])
    for step in range(case.steps) if fine else (0, case.steps - 1):
        if case.steps > 1:
            yield with_rows(case, [row[:step] + row[step + 1 :] for row in rows])
    for index, row in ((index, rows[index]) for index in singly):
        padding = [step for step, live in enumerate(row) if not live]
        fillings = [full, [*full[:-1], 0]] if len(padding) > 1 else []
        fillings += [[*row[:step], 1, *row[step + 1 :]] for step in (padding if fine else padding[:1])]
        for filled in fillings:
            yield with_rows(case, [*rows[:index], filled, *rows[index + 1 :]])


def _trades(case: Case, space: Space) -> Iterator[Case | None]:
    """Give up a feature for larger sizes, where it may only have supplied the numbers that the bug needs."""
    if case.later_calls != "alike":
        yield from (standing_for(case, which) for which in call_names(case)[1:])
    for axis in space.choice_axes:
        size = axis.stands_in_for.get(space.value(case, axis.name), "")
        if size in SIZE_NAMES and getattr(case, size) == 1:
            yield edited(case, space, **{axis.name: axis.default, size: 2})
    if TRAITS["empty_rows"].holds(live_rows(case)):  # any padding may do
        yield edited(case, space, masking="lengths", zero_lengths=False, short_rows=True)
    if has_kinks(case):
        plainer = (edited(case, space, **{axis.name: axis.default}) for axis in space.choice_axes)
        yield from (widened(other, space) for other in plainer if other and has_kinks(other))
    if case.weight_scale > 1:
        yield edited(Case(weight_scale=case.weight_scale), space, **roomy_sizes(case))
        # Such a bug needs enough numbers, on whichever axis: gather two sizes in a third, for one unit less.
        for kept in ("input_size", "hidden_size", "batch"):
            others = [name for name in ("input_size", "hidden_size", "batch") if name != kept]
            surplus = sum(getattr(case, name) - 1 for name in others)
            if surplus > 1:
                yield edited(
                    case, space, **dict.fromkeys(others, 1), **{kept: getattr(case, kept) + surplus - 1}
                )


def undoings(case: Case, condition: Condition, space: Space) -> Iterator[Case]:
    """Cases near `case` that do not meet `condition`, nearest first."""
    for changes in _undoing_changes(case, condition, space):
        other = edited(case, space, **changes)
        if other and not space.meets(other, [condition]):
            yield other


def ways_out(
    case: Case, region: Iterable[Condition], space: Space, admits: Callable[[Case], bool]
) -> Iterator[Case]:
    """For each condition, the nearest admitted case that undoes it."""
    for condition in region:
        if other := next(filter(admits, undoings(case, condition, space)), None):
            yield other


def _undoing_changes(case: Case, condition: Condition, space: Space) -> Iterator[dict[str, Any]]:
    axis = space.axes.get(condition.axis)
    if condition.axis in TRAITS:
        yield {condition.axis: False}
    elif isinstance(axis, Choice):
        yield from ({axis.name: value} for value in axis.values)
    elif isinstance(axis, Scale):
        yield from ({axis.name: scale} for scale in axis.values[:2])
    elif " * " in condition.axis:
        first, second = condition.axis.split(" * ")
        yield {first: (condition.value - 1) // getattr(case, second)}
        yield {first: condition.value - 1, second: 1}
    else:
        name, *compared = axes_in(condition, AXES)
        size, least = getattr(case, name), COUNTS[name].least if name in COUNTS else 0
        yield from ({name: other} for other in (*reversed(range(least, size)), *range(size + 1, size + 33)))
        yield from ({name: getattr(case, other)} for other in compared)


def drawn_towards(case: Case, goal: Case, keeps: Callable[[Case], bool], space: Space) -> Case:
    """`case`, as like `goal` as `keeps` allows. What still differs is why the two behave differently."""
    for name in (*SIZE_NAMES, *space.axes):
        own, wanted = space.value(case, name), space.value(goal, name)
        for value in (
            wanted,
            *([wanted + 1, (own + wanted) // 2] if name in COUNTS and own > wanted else ()),
        ):
            other = edited(case, space, **{name: value})
            if other and (other == case or keeps(other)):
                case = other
                break
    return case
