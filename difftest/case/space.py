"""`Space`: the cases that a backend supports, or that a run is narrowed to."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import permutations
from typing import Any

from difftest.case import Case
from difftest.case.axes import AXES, COUNTS, SPELLINGS
from difftest.case.conditions import BOUNDS, OPTION_PREFIX, Condition, axis_value, is_option_value, one_of
from difftest.case.grammar import checked, find_axis, read_conditions
from difftest.case.kinds import ANY, Axis, Choice, Limit, Scale
from difftest.case.rules import Rule, axes_in, read_rules
from difftest.case.sources import DORMANT, PYTORCH, SOURCES, Values
from difftest.errors import InvalidInput
from difftest.files import naming

# Two names for one feature: stating either lifts what is standard, or supported, for both.
_TWINS = {
    one: other
    for name, axis in COUNTS.items()
    if axis.switch
    for one, other in permutations((name, axis.switch))
}
_SPELLINGS = Choice((True, False), "spellings")  # no axis: one entry of `supports` for all of those


@dataclass(frozen=True)
class Space:
    """The cases that meet every condition, with the options that they may set (default first)."""

    conditions: tuple[Condition, ...] = ()
    options: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()  # conditions that hold only for some of the cases

    @classmethod
    def supporting(
        cls, supports: Mapping[str, Any], options: Mapping[str, Any] | None = None, source: str = PYTORCH
    ) -> Space:
        """The space that `supports` declares: an axis left out takes the source's standard values."""
        space = cls(_conditions(SOURCES[source].standard), _parse_options({} if options is None else options))
        conditions, rules = [], list[Rule]()
        for condition in space.read_supports(supports):
            axis = space.axes[condition.axis]
            # A case without the feature has the default value of each of its details.
            if axis.detail_of and not condition.accepts(axis.default):
                rules += read_rules(AXES, [f"{axis.detail_of} needs {condition}"])
                condition = one_of(axis.name, [axis.default, *filter(condition.accepts, axis.values)])
            conditions.append(condition)
        return dataclasses.replace(space.overridden(conditions), rules=tuple(rules))

    @cached_property
    def axes(self) -> dict[str, Axis]:
        options = (Choice(values, OPTION_PREFIX + name) for name, values in self.options.items())
        return {**AXES, **{axis.name: axis for axis in options}}

    @cached_property
    def live_axes(self) -> dict[str, Axis]:
        """`axes`, less the dormant ones that stay at their default."""
        return {
            name: axis
            for name, axis in self.axes.items()
            if name not in DORMANT or self.values(name) != [axis.default]
        }

    @cached_property
    def option_defaults(self) -> dict[str, Any]:
        return {name: values[0] for name, values in self.options.items()}

    @cached_property
    def choice_axes(self) -> list[Choice]:
        """The axes with a few values that are simplified and tried one by one."""
        return [
            axis for axis in self.live_axes.values() if isinstance(axis, Choice) and not axis.follows_rows
        ]

    def choices_around(self, case: Case) -> list[Choice]:
        """Those of `choice_axes` that are varied to learn what the bug of this minimal case needs."""
        return [axis for axis in self.choice_axes if not is_beside_the_point(axis, case)]

    def read_where(self, texts: Iterable[str]) -> list[Condition]:
        """The conditions of `--where` or `--require`. Any that a trigger holds will do."""
        return [self._drawable(condition) for text in texts for condition in read_conditions(text, self.axes)]

    def _drawable(self, condition: Condition) -> Condition:
        with naming(f"In the condition {str(condition)!r}"):
            if condition.axis.count(" * ") > 1:
                raise InvalidInput("A product has two sizes, as in 'steps * batch >= 12'.")
            if not is_plain(condition):
                return condition
            axis, value = find_axis(condition.axis, self.axes), condition.value
            if value == 0 and condition.operator in BOUNDS:  # `layers > 0` is fair, though 0 is no value
                return condition
            value = tuple(map(axis.parse, value)) if isinstance(value, tuple) else axis.parse(value)
        return condition._replace(value=value)

    def read_supports(self, supports: Mapping[str, Any]) -> list[Condition]:
        """The conditions of a mapping from axes to a value, a list or a range."""
        if not isinstance(supports, Mapping):
            raise InvalidInput(
                f"supports must be a dict such as {{'cell': ['lstm', 'gru']}}, not {supports!r}."
            )
        conditions = []
        for name, allowed in supports.items():
            if name == "options" and isinstance(allowed, Mapping):
                conditions += self.read_supports({OPTION_PREFIX + key: item for key, item in allowed.items()})
                continue
            if name == _SPELLINGS.name:
                is_on = any(
                    map(_SPELLINGS.parse, allowed if isinstance(allowed, (list, tuple)) else [allowed])
                )
                off = [] if is_on else [one for one in SPELLINGS if one not in supports]
                conditions += [one_of(one, [AXES[one].default]) for one in off]
                continue
            axis = find_axis(name, self.axes)
            if (
                isinstance(allowed, range)
                and isinstance(axis.values, range)
                and allowed.step == 1
                and allowed
            ):
                conditions += [Condition(name, ">=", allowed.start), Condition(name, "<", allowed.stop)]
                continue
            is_list = isinstance(allowed, Iterable) and not isinstance(allowed, str)
            values = [axis.parse(value) for value in (allowed if is_list else [allowed])]
            if not values:
                raise InvalidInput(
                    f"No value of {name} is allowed. List at least one, or leave the axis out."
                )
            conditions.append(
                one_of(name, sorted(values) if isinstance(allowed, (set, frozenset)) else values)
            )
        return conditions

    def narrowed(self, conditions: Iterable[Condition]) -> Space:
        return dataclasses.replace(self, conditions=(*self.conditions, *conditions))

    def overridden(self, conditions: Iterable[Condition]) -> Space:
        """Like `narrowed`, but what was said before about these axes no longer counts."""
        new = tuple(conditions)
        named = {name for condition in new for name in axes_in(condition, self.axes) or [condition.axis]}
        replaced = {*named, *map(_TWINS.get, named)}
        kept = (condition for condition in self.conditions if condition.axis not in replaced)
        rules = tuple(rule for rule in self.rules if rule.need.axis not in replaced)
        return dataclasses.replace(self, conditions=(*kept, *new), rules=rules)

    def value(self, case: Case, axis: str) -> Any:
        return axis_value(case, axis, self.option_defaults)

    def meets(self, case: Case, conditions: Iterable[Condition]) -> bool:
        return all(condition.holds(case, self.option_defaults) for condition in conditions)

    def admits(self, case: Case) -> bool:
        return self.meets(case, self.conditions) and not any(rule.broken_by(case) for rule in self.rules)

    def violations(self, case: Case) -> list[Condition]:
        unmet = [condition for condition in self.conditions if not self.meets(case, [condition])]
        return [*unmet, *(rule.need for rule in self.rules if rule.broken_by(case))]

    def offers(self, options: Mapping[str, Any]) -> bool:
        return all(value in self.options.get(name, ()) for name, value in options.items())

    def normalized(self, case: Case) -> Case:
        """`case` with its options checked against those declared, and defaults left out."""
        if not case.options:
            return case
        options = {
            name: find_axis(OPTION_PREFIX + name, self.axes).parse(value)
            for name, value in case.options.items()
        }
        changed = {name: value for name, value in options.items() if value != self.option_defaults[name]}
        return dataclasses.replace(case, options=changed)

    def values(self, name: str) -> list[Any]:
        """The values of one axis that generation may use, simplest first."""
        axis, own = self.axes[name], [one for one in self.conditions if one.axis == name and is_plain(one)]
        listed = {value for _, operator, values in own if operator == "in" for value in values}
        listed |= {value for _, operator, value in own if operator == "=="}
        bounds = [value for _, operator, value in own if operator in BOUNDS and value]
        candidates = axis.values
        if isinstance(axis, (Scale, Limit)):
            near_bounds = [bound * factor for bound in bounds for factor in (1, 2, 0.5)]
            between = [(min(bounds) + max(bounds)) / 2] if bounds else []
            scales = listed or {*candidates, *near_bounds, *between}
            candidates = sorted(scales, key=lambda scale: (axis.cost(scale), -scale))
        elif not isinstance(axis, Choice):
            low = max([axis.default, *(value for _, operator, value in own if operator in (">", ">="))])
            low = max([low, *self._floors_of_products(name)])
            candidates = sorted(listed) or range(low, max(candidates[-1], low + candidates[-1] // 2) + 1)
        return [value for value in candidates if all(condition.accepts(value) for condition in own)]

    def _floors_of_products(self, name: str) -> Iterator[int]:
        """A product that the usual sizes cannot reach raises its first factor."""
        for term, operator, value in self.conditions:
            first, _, second = term.partition(" * ")
            if first == name and second and operator in (">", ">=", "==") and value < math.inf:
                other = self._largest(second)
                if value >= COUNTS[name].values[-1] * other:
                    yield math.floor(value / other)

    def _largest(self, name: str) -> int:
        return max([1, *Space(tuple(filter(is_plain, self.conditions))).values(name)])

    def to_dict(self) -> dict[str, Any]:
        rules = {"rules": [[*rule.when, rule.need] for rule in self.rules]} if self.rules else {}
        return {"conditions": list(self.conditions), "options": dict(self.options), **rules}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Space:
        options = {name: tuple(values) for name, values in document["options"].items()}
        stored = (list(map(stored_condition, parts)) for parts in document.get("rules", ()))
        rules = tuple(Rule.of(tuple(when), need, AXES) for *when, need in stored)
        return cls(tuple(map(stored_condition, document["conditions"])), options, rules)


def _conditions(stated: Values) -> tuple[Condition, ...]:
    """Those of the standard values, on every axis but the `stated` ones."""
    values = {name: axis.standard if axis.standard != () else (axis.default,) for name, axis in AXES.items()}
    return tuple(one_of(name, own) for name, own in {**values, **stated}.items() if own is not ANY)


@cache
def expressible(source: str) -> Space:
    """The cases that can be built in this format."""
    return Space(_conditions({**SOURCES[source].standard, **SOURCES[source].on_request}))


def is_beside_the_point(axis: Axis, minimal: Case) -> bool:
    return axis.incidental and getattr(minimal, axis.name) == axis.default


def is_plain(condition: Condition) -> bool:
    """Whether it holds one axis or option against fixed values."""
    return condition.axis.startswith(OPTION_PREFIX) or axes_in(condition, AXES) == [condition.axis]


def stored_condition(parts: Iterable[Any]) -> Condition:
    name, operator, value = parts
    return checked(name, operator, value, AXES)


def check_where(texts: Iterable[str]) -> None:
    """Raise for what is wrong whatever the backend, so that no worker starts for a typing error."""
    conditions = (condition for text in texts for condition in read_conditions(text, AXES))
    Space().read_where(
        str(condition) for condition in conditions if not condition.axis.startswith(OPTION_PREFIX)
    )


def _parse_options(options: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
    if not isinstance(options, Mapping) or not all(
        isinstance(name, str)
        and isinstance(values, (list, tuple, range))
        and values
        and all(map(is_option_value, values))
        for name, values in options.items()
    ):
        raise InvalidInput(
            "options must map each name to a list of booleans, numbers or strings, default first, "
            f"such as {{'scripted': [False, True]}}; got {options!r}."
        )
    return {name: tuple(values) for name, values in options.items()}
