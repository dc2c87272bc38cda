"""The values that each axis may still take, as axes are fixed one by one. No choice leads to a dead end.

Rules narrow the values, and are searched only where that does not settle them. So the work grows with the
number of rules, and not with the number of combinations.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from difftest.case.axes import AXES, RULES
from difftest.case.conditions import OPERATORS, Condition, phrase
from difftest.case.rules import Rule, axes_in
from difftest.case.space import Space
from difftest.errors import InvalidInput

Values = Mapping[str, tuple[Any, ...]]
Clause = tuple[Condition, ...]  # one of them must hold
_CACHED = 16384


@dataclass(frozen=True, eq=False)
class Remaining:
    values: Values
    clauses: tuple[Clause, ...]  # of the rules that are not settled yet


def remaining_in(space: Space) -> Remaining:
    """Raises, with the reason, if the space has no case."""
    values = {name: tuple(space.values(name)) for name in space.axes}
    for name in (name for name in values if not values[name]):
        conflict = phrase(condition for condition in space.conditions if condition.axis == name)
        raise InvalidInput(f"No case has {conflict}. Allow more values of {name}.")
    if remaining := _under(values, RULES):
        return remaining
    needed = list(RULES)
    for rule in RULES:
        if not _under(values, [other for other in needed if other != rule]):
            needed.remove(rule)
    raise InvalidInput(
        f"No case meets all the conditions: {', and '.join(map(str, needed))}. Allow that too."
    )


def has_cases(space: Space) -> bool:
    values = {name: tuple(space.values(name)) for name in space.axes}
    return all(values.values()) and _under(values, RULES) is not None


@lru_cache(maxsize=_CACHED)
def allowed(remaining: Remaining, name: str) -> list[Any]:
    """The values that `name` may take, simplest first."""
    if not _reads(name, (clause for clause in remaining.clauses if len(clause) > 1)):
        return list(remaining.values[name])
    return [
        value
        for value in remaining.values[name]
        if _solvable({**remaining.values, name: (value,)}, remaining.clauses)
    ]


@lru_cache(maxsize=_CACHED)
def after(remaining: Remaining, name: str, value: Any) -> Remaining:
    """What remains once `name` has one of its allowed values."""
    if not _reads(name, remaining.clauses):
        return remaining  # the same object, so that the caches stay small
    rest = _solvable({**remaining.values, name: (value,)}, remaining.clauses)
    assert rest is not None
    return rest


def _reads(name: str, clauses: Iterable[Clause]) -> bool:
    return any(name in (one.axis, one.value) for clause in clauses for one in clause)


def _under(values: Values, rules: Sequence[Rule]) -> Remaining | None:
    return _solvable(values, [(*(one.negated() for one in rule.when), rule.need) for rule in rules])


def _solvable(values: Values, clauses: Sequence[Clause]) -> Remaining | None:
    """`values`, less what the clauses rule out; None if they leave no case."""
    before = None
    while values != before:
        before, unsettled = values, []
        for clause in clauses:
            if any(not _meeting(one.negated(), values) for one in clause):
                continue
            if not (possible := tuple(one for one in clause if _meeting(one, values))):
                return None
            if len(possible) == 1:
                values = {**values, **_meeting(possible[0], values)}
            unsettled.append(possible)
        clauses = unsettled
    if branching := next((clause for clause in clauses if len(clause) > 1), None):
        others = [clause for clause in clauses if clause != branching]
        if not any(_solvable(values, [(one,), *others]) for one in branching):
            return None
    return Remaining(values, tuple(clauses))


def _meeting(condition: Condition, values: Values) -> Values:
    """Those values of its axes with which the condition can hold; empty if it cannot."""
    name, *others = axes_in(condition, AXES)
    if not others:
        found = {name: tuple(filter(condition.accepts, values[name]))}
    else:
        compare, left, right = OPERATORS[condition.operator], values[name], values[others[0]]
        # Counts are in order, so if any partner fits a value, then an outermost or an equal one does.
        equal = {*left} & {*right} if compare(0, 0) else ()
        found = {
            name: tuple(a for a in left if compare(a, right[0]) or compare(a, right[-1]) or a in equal),
            others[0]: tuple(b for b in right if compare(left[0], b) or compare(left[-1], b) or b in equal),
        }
    return found if all(found.values()) else {}
