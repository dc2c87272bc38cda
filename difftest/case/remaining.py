"""The values that each axis may still take, as axes are fixed one by one. No choice leads to a dead end.

Rules narrow the values, and are searched only where that does not settle them. So the work grows with the
number of rules, and not with the number of combinations.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

from difftest.case.axes import AXES, RULES
from difftest.case.conditions import Condition, phrase
from difftest.case.rows import TRAITS
from difftest.case.rules import Rule, axes_in, read_rules
from difftest.case.space import Space, is_plain
from difftest.errors import InvalidInput

Values = Mapping[str, tuple[Any, ...]]
Clause = tuple[Condition, ...]  # one of them must hold
_opposite = cache(Condition.negated)


@cache
def _axes_in(condition: Condition) -> tuple[str, ...]:
    return tuple(dict.fromkeys(axes_in(condition, AXES)))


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
    if remaining := _under(values, rules := _rules_of(space)):
        return remaining
    needed = list(rules)
    for rule in rules:
        if not _under(values, [other for other in needed if other != rule]):
            needed.remove(rule)
    raise InvalidInput(
        f"No case meets all the conditions: {', and '.join(map(str, needed))}. Allow that too."
    )


def has_cases(space: Space) -> bool:
    values = {name: tuple(space.values(name)) for name in space.axes}
    return all(values.values()) and _under(values, _rules_of(space)) is not None


def _rules_of(space: Space) -> list[Rule]:
    """The axes' rules, and the space's conditions that tie axes together. A row trait adds what it needs."""
    rules = [*RULES, *space.rules]
    for condition in space.conditions:
        if condition.axis in TRAITS:
            rules += () if condition.accepts(False) else read_rules(AXES, TRAITS[condition.axis].rules)
        elif not is_plain(condition):
            rules.append(Rule((), condition, _axes_in(condition)))
    return rules


def allowed(remaining: Remaining, name: str) -> list[Any]:
    """The values that `name` may take, simplest first."""
    undecided = any(_reads(clause, name) for clause in remaining.clauses if len(clause) > 1)
    return [value for value in remaining.values[name] if not undecided or after(remaining, name, value)]


@lru_cache(maxsize=16384)
def after(remaining: Remaining, name: str, value: Any) -> Remaining | None:
    """What remains once `name` has this value; None if it cannot have it."""
    if value not in remaining.values[name]:
        return None
    if not any(_reads(clause, name) for clause in remaining.clauses):
        return remaining  # the same object, so that the cache stays small
    return _solvable({**remaining.values, name: (value,)}, remaining.clauses)


def _reads(clause: Clause, name: str) -> bool:
    return any(name in _axes_in(one) for one in clause)


def _under(values: Values, rules: Sequence[Rule]) -> Remaining | None:
    return _solvable(values, [(*(one.negated() for one in rule.when), rule.need) for rule in rules])


def _solvable(values: Values, clauses: Sequence[Clause]) -> Remaining | None:
    """`values`, less what the clauses rule out; None if they leave no case."""
    before = None
    while values != before:
        before, unsettled = values, []
        for clause in clauses:
            if any(not _meeting(_opposite(one), values) for one in clause):
                continue
            if not (possible := tuple(one for one in clause if _meeting(one, values))):
                return None
            if len(possible) == 1:
                values = {**values, **_meeting(possible[0], values)}
            unsettled.append(possible)
        clauses = unsettled
    # Nearly always the simplest values make a case, and nothing has to be searched.
    simplest = {name: own[:1] for name, own in values.items()}
    broken = (clause for clause in clauses if not any(_meeting(one, simplest) for one in clause))
    if branching := next((clause for clause in broken if len(clause) > 1), None):
        others = [clause for clause in clauses if clause != branching]
        if not any(_solvable(values, [(one,), *others]) for one in branching):
            return None
    return Remaining(values, tuple(clauses))


def _meeting(condition: Condition, values: Values) -> Values:
    """Those values of its axes with which the condition can hold; empty if it cannot."""
    names = _axes_in(condition)
    found = _fitting(condition, *(values[name] for name in names))
    return dict(zip(names, found, strict=True)) if all(found) else {}


@lru_cache(maxsize=4096)
def _fitting(
    condition: Condition, left: tuple[Any, ...], right: tuple[Any, ...] = ()
) -> list[tuple[Any, ...]]:
    names = _axes_in(condition)

    def compare(*values: Any) -> bool:
        return condition.holds(SimpleNamespace(**dict(zip(names, values, strict=True))), {})

    if not right:
        return [tuple(filter(compare, left))]
    return [
        tuple(a for a in left if any(compare(a, b) for b in right)),
        tuple(b for b in right if any(compare(a, b) for a in left)),
    ]
