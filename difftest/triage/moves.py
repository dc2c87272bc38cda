"""What "simpler" means, and the single steps towards it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from difftest.case import Case, live_rows
from difftest.case.axes import SIZE_NAMES, Choice
from difftest.case.conditions import ROW_TRAITS
from difftest.case.edits import edited, with_rows
from difftest.case.space import Space

# Up to this many positions, each step of a mask or length is tried on its own.
_FINE_POSITIONS = 64
_ROOMY_SIZES = {"input_size": 8, "hidden_size": 8, "steps": 8, "batch": 4}


def choice_axes(space: Space) -> list[Choice]:
    """The axes with a few values each, less `short_rows`, which follows from the rows."""
    return [axis for axis in space.axes.values() if isinstance(axis, Choice) and axis.name != "short_rows"]


def complexity(case: Case, space: Space) -> tuple[float, ...]:
    """Every move lowers this, so reduction ends."""
    rows = live_rows(case) if case.masking != "none" else []
    return (
        sum(axis.values.index(space.value(case, axis.name)) for axis in choice_axes(space)),
        sum(getattr(case, name) for name in SIZE_NAMES) + case.proj_size,
        sum((case.traced_at or {}).values()),
        sum(row.count(0) for row in rows),
        sum(trait(rows) for trait in ROW_TRAITS.values()),
        max(case.weight_scale, 1 / case.weight_scale),
        case.seed,
    )


def simplifications(case: Case, space: Space) -> list[Case]:
    """Every case one step simpler than `case`, bolder steps first."""
    candidates = [*_choice_moves(case, space), *_size_moves(case, space), *_row_moves(case, space)]
    candidates += [*_data_moves(case, space), *_trades(case, space)]
    limit = complexity(case, space)
    return [other for other in dict.fromkeys(candidates) if other and complexity(other, space) < limit]


def _choice_moves(case: Case, space: Space) -> Iterator[Case | None]:
    for axis in choice_axes(space):
        for value in axis.values[: axis.values.index(space.value(case, axis.name))]:
            yield edited(case, space, **{axis.name: value})


def _smaller(size: int) -> list[int]:
    """The sizes that keep a parity, or a remainder by a vector width, come before `size - 1`."""
    candidates = (
        1,
        2,
        3,
        size & -size,
        size // 2,
        (size + 1) // 2,
        size - 16,
        size - 8,
        size - 4,
        size - 2,
        size - 1,
    )
    return sorted({candidate for candidate in candidates if 0 < candidate < size})


def _size_moves(case: Case, space: Space) -> Iterator[Case | None]:
    sizes = {name: getattr(case, name) for name in (*SIZE_NAMES, "proj_size")}
    for name, size in sizes.items():
        for smaller in _smaller(size):
            yield edited(case, space, **{name: smaller})
    # A fault may need two sizes to be equal, or one to be a multiple of the other.
    for first, second in combinations([name for name, size in sizes.items() if size > 1], 2):
        unit = min(sizes[first], sizes[second])
        if sizes[first] % unit == sizes[second] % unit == 0:
            for smaller in _smaller(unit):
                yield edited(case, space, **{name: sizes[name] // unit * smaller for name in (first, second)})
    if case.traced_at:
        for name, size in case.traced_at.items():
            for smaller in _smaller(size) if size != sizes[name] else ():
                if smaller not in (1, sizes[name]):
                    yield Case(**{**vars(case), "traced_at": {**case.traced_at, name: smaller}})
        if not (case.dynamic_steps or case.dynamic_batch):
            yield Case(**{**vars(case), "traced_at": None})


def _row_moves(case: Case, space: Space) -> Iterator[Case | None]:
    if case.masking == "none":
        return
    rows, full = live_rows(case), [1] * case.steps
    fine = case.steps * case.batch <= _FINE_POSITIONS
    for trait in ROW_TRAITS:
        yield edited(case, space, **{trait: False})
    for index in range(case.batch):
        if case.batch > 1:
            yield with_rows(case, rows[:index] + rows[index + 1 :])
    for step in range(case.steps) if fine else (0, case.steps - 1):
        if case.steps > 1:
            yield with_rows(case, [row[:step] + row[step + 1 :] for row in rows])
    for index, row in enumerate(rows):
        padding = [step for step, live in enumerate(row) if not live]
        fillings = [full, [*full[:-1], 0]] if len(padding) > 1 else []
        fillings += [[*row[:step], 1, *row[step + 1 :]] for step in (padding if fine else padding[:1])]
        for filled in fillings:
            yield with_rows(case, [*rows[:index], filled, *rows[index + 1 :]])


def _data_moves(case: Case, space: Space) -> Iterator[Case | None]:
    for scale in (1.0, 2.0, 4.0) if case.weight_scale > 1 else (1.0, 0.5):
        yield edited(case, space, weight_scale=scale)
    for seed in (0, 1, 2):
        yield edited(case, space, seed=seed)


def _trades(case: Case, space: Space) -> Iterator[Case | None]:
    """Give up a feature for larger sizes, where it may only have supplied the numbers that the bug needs."""
    if case.initial_state == "random" and case.steps == 1:
        yield edited(case, space, initial_state="none", steps=2)
    if case.weight_scale > 1:
        sizes = {name: max(size, getattr(case, name)) for name, size in _ROOMY_SIZES.items()}
        yield edited(Case(weight_scale=case.weight_scale), space, **sizes)
        # Such a bug needs enough numbers, on whichever axis: gather two sizes in a third, for one unit less.
        for kept in ("input_size", "hidden_size", "batch"):
            others = [name for name in ("input_size", "hidden_size", "batch") if name != kept]
            surplus = sum(getattr(case, name) - 1 for name in others)
            if surplus > 1:
                yield edited(
                    case, space, **dict.fromkeys(others, 1), **{kept: getattr(case, kept) + surplus - 1}
                )
