"""Change one axis of a case, and as little else as the rules ask for."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from difftest.case import Case, rows
from difftest.case.axes import AXES, COUNTS, ROOMY_SIZES, Fields, first_broken_rule
from difftest.case.conditions import OPTION_PREFIX
from difftest.case.kinds import Choice
from difftest.case.rules import Rule
from difftest.case.space import Space
from difftest.errors import InvalidInput


def edited(case: Case, space: Space, **changes: Any) -> Case | None:
    """`case` with each axis set in turn, or None if there is no such case. Row traits can only be removed."""
    try:
        for name, value in changes.items():
            if space.value(case, name) != value:
                case = space.normalized(_mended(case, _fields_for(case, name, value), name))
    except InvalidInput:
        return None
    return case if all(space.value(case, name) == value for name, value in changes.items()) else None


def roomy_sizes(case: Case) -> dict[str, int]:
    """Its own, or enough to give a fault the numbers that it needs."""
    return {name: max(size, getattr(case, name)) for name, size in ROOMY_SIZES.items()}


def with_rows(case: Case, live: rows.Rows) -> Case | None:
    """`case` with these live positions, and the steps and batch that they have."""
    try:
        return _mended(case, rows.holding(case, live))
    except InvalidInput:
        return None


def _fields_for(case: Fields, name: str, value: Any) -> dict[str, Any]:
    if name.startswith(OPTION_PREFIX):
        return {"options": {**case.options, name.removeprefix(OPTION_PREFIX): value}}
    if name in rows.TRAITS:
        return rows.holding(case, rows.TRAITS[name].removed(rows.live_rows(case)))
    axis = AXES[name]
    return axis.write(case, axis.parse(value)) if axis.write else {name: axis.parse(value)}


def _mended(case: Case, fields: dict[str, Any], edited_axis: str = "") -> Case:
    """Each broken rule is mended through an axis that has not changed yet: by its need, if possible."""
    draft, names = Fields(**vars(case) | fields), list(AXES)
    earlier = names[: names.index(edited_axis)] if edited_axis in AXES else names
    kept = {name for name in earlier if isinstance(axis := AXES[name], Choice) and axis.firm}
    while rule := first_broken_rule(draft):
        kept |= {name for name in rule.axes if getattr(draft, name) != getattr(case, name)}
        ways = (
            (name, value)
            for name in rule.axes[::-1]
            if name not in kept
            for value in _mending(rule, draft, name)
        )
        if not (way := next(ways, None)):
            break
        kept.add(way[0])
        draft = Fields(**vars(draft) | _fields_for(draft, *way))
    return Case(**vars(draft))


def _mending(rule: Rule, draft: Fields, name: str) -> Iterable[Any]:
    """The values of one axis that would keep the rule: the nearest count first, or else the simplest."""
    now, values = {other: getattr(draft, other) for other in rule.axes}, AXES[name].values
    if name in COUNTS:
        largest = max(values[-1], *(now[other] for other in now if other in COUNTS))
        values = sorted(range(values[0], largest + 2), key=lambda value: abs(value - now[name]))
    return (value for value in values if not rule.broken_by(SimpleNamespace(**now | {name: value})))
