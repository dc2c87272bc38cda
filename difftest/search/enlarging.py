"""Now and then, raise one or two sizes of a generated case to those of a model in production."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from difftest.case import Case, gives_every_step
from difftest.case.axes import AXES, COUNTS
from difftest.case.cost import is_large, nominal_seconds
from difftest.case.edits import edited, with_rows
from difftest.case.rows import live_rows
from difftest.case.space import Space

_TOPS = {name: COUNTS[name].in_production for name in sorted(COUNTS) if COUNTS[name].in_production}
# Each round divides the tops by the first number, and adds the second. One past a size finds every limit
# below it, and the size itself a kernel for aligned sizes.
_ROUNDS = ((1, 1), (1, 0), (2, 0), (1, 1), (1, -1), (4, 0), (2, 1), (8, 0))
_PAIRS = [
    (name, other)
    for name in sorted(_TOPS, key=lambda one: -_TOPS[one])
    for other in COUNTS[name].enlarged_with
]
_PAIR_DIVISOR = 4
_SMALL_FIRST = 40  # a common bug is found, and avoided, before any large case
_SMALL_BETWEEN = 10
_SHARE = 0.5  # of the small cases' cost
_TINY = {name: AXES[name].tiny for name in (*_TOPS, *AXES) if AXES[name].tiny}
_MOST_SECONDS_WITH_TWO_LAYERS = 0.3  # nominal
_TRIES = 20  # small cases, until sizes that none of them can have are passed over

Sizes = dict[str, int]


def with_large_cases(
    cases: Iterator[Case],
    space: Space,
    has_known_bug: Callable[[Case], bool],
    is_affordable: Callable[[Case], bool] = lambda case: True,
) -> Iterator[Case]:
    """`cases`, and after some of them a large one of the same kind."""
    ladder = _ladder()
    sizes, credit, wait, tries = next(ladder), 0.0, _SMALL_FIRST, 0
    last_cells: dict[tuple[str, ...], str] = {}  # each has kernels of its own, so they take turns
    for case in cases:
        yield case
        credit, wait = credit + _SHARE * nominal_seconds(case), wait - 1
        if wait > 0 or credit < 0:
            continue
        tries += 1
        if case.cell == last_cells.get(tuple(sizes)) and tries < _TRIES // 2:
            continue
        fitting = (enlarged(case, smaller, space) for smaller in _halvings(sizes))
        large = next((one for one in fitting if one and is_affordable(one)), None)
        if large and not has_known_bug(large):
            yield large
            credit, last_cells[tuple(sizes)] = credit - nominal_seconds(large), case.cell
        elif tries < _TRIES:
            continue
        sizes, wait, tries = next(ladder), _SMALL_BETWEEN, 0


def _ladder() -> Iterator[Sizes]:
    pairs = itertools.cycle(_PAIRS)
    for divisor, offset in itertools.cycle(_ROUNDS):
        for number, (name, top) in enumerate(_TOPS.items()):
            yield {name: top // divisor + offset}
            if number:
                yield {one: _TOPS[one] // _PAIR_DIVISOR + offset for one in next(pairs)}


def _halvings(sizes: Sizes) -> Iterator[Sizes]:
    """For a backend that cannot have these sizes. An odd one stays odd."""
    while any(size > COUNTS[name].values[-1] for name, size in sizes.items()):
        yield sizes
        sizes = {name: size // 2 | size % 2 for name, size in sizes.items()}


def enlarged(case: Case, sizes: Sizes, space: Space) -> Case | None:
    """With the features of `case`, and its other sizes as tiny as `space` allows."""

    def capped(own: Case, name: str, most: Any) -> Case:
        other = edited(own, space, **{name: min(most, getattr(own, name))})
        return other if other and space.admits(other) else own

    for name, most in _TINY.items():
        case = capped(case, name, most)
    if "steps" in sizes and (case.returns == "state" or not gives_every_step(case)):
        # A recurrence forgets, so its last step no longer shows what went wrong long before.
        whole = edited(case, space, head="none", returns="all")
        case = whole if whole and space.admits(whole) else case
    large: Case | None = case
    if case.masking != "none":
        own, steps = live_rows(case), sizes.get("steps", case.steps)
        stretched = [[row[step * case.steps // steps] for step in range(steps)] for row in own]
        large = with_rows(
            case, [stretched[row % case.batch] for row in range(sizes.get("batch", case.batch))]
        )
    if not (large := large and edited(large, space, **sizes)):
        return None
    if nominal_seconds(large) > _MOST_SECONDS_WITH_TWO_LAYERS:
        large = capped(large, "layers", 1)
    return large if space.admits(large) and is_large(large) else None
