"""The features of a backend that each get a test. They follow from the axes, so a new axis brings its own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from difftest.case.conditions import Condition
from difftest.case.kinds import Choice, show
from difftest.case.remaining import has_cases, remaining_in
from difftest.case.space import Space
from difftest.errors import InvalidInput


@dataclass(frozen=True)
class Feature:
    id: str
    conditions: tuple[Condition, ...]
    at_work: tuple[Condition, ...] = ()  # a pass without these says nothing of it, as lengths without padding


GENERAL = Feature("general", ())  # every case; it reports the bugs that need no other feature


def features_of(declared: Space, focused: Space) -> list[Feature]:
    """`GENERAL`, then each feature that has a case in `focused`. Raises if that space is empty."""
    try:
        remaining_in(focused)
    except InvalidInput as error:
        raise InvalidInput(f"{error} To test what `supports` leaves out, use --difftest-require.") from None
    features = {GENERAL.id: GENERAL}
    for condition in _candidates(declared, focused):
        if has_cases(focused.narrowed([condition])):
            # -k takes no `=` or space.
            value = show(condition.value) + ("+" if condition.operator == ">=" else "")
            name = re.sub(r"[^\w.+-]", "_", f"{condition.axis}-{value}")
            while name in features:
                name += "_"
            axis = declared.axes[condition.axis]
            needs = declared.read_where([axis.at_work]) if isinstance(axis, Choice) and axis.at_work else []
            is_possible = has_cases(focused.narrowed([condition, *needs]))
            features[name] = Feature(name, (condition,), tuple(needs) if is_possible else ())
    return list(features.values())


def without(features: Iterable[Feature], space: Space) -> list[Condition]:
    """Conditions that rule out `features`, as far as that leaves any case."""
    conditions: list[Condition] = []
    for opposite in (condition.negated() for feature in features for condition in feature.conditions):
        if has_cases(space.narrowed([*conditions, opposite])):
            conditions.append(opposite)
    return conditions


def _candidates(declared: Space, focused: Space) -> Iterator[Condition]:
    for name, axis in declared.axes.items():
        if name == "layers":
            yield Condition(name, ">=", 2)
        elif isinstance(axis, Choice):
            simplest = declared.values(name)[:1]
            yield from (
                Condition(name, "==", value) for value in focused.values(name) if value not in simplest
            )
