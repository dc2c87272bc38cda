"""`Space`: the cases that a backend supports, or that a run is narrowed to."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from difftest.case import Case, is_option_value
from difftest.case.axes import AXES, OPTION_PREFIX, Axis, Choice, Count, name_hint
from difftest.case.conditions import Condition, axis_value, one_of
from difftest.errors import InvalidInput

# Fields that are no single value, and the axes that stand for them.
_STAND_INS = {"lengths": "masking", "mask": "masking", "traced_at": "dynamic_steps and dynamic_batch"}
# Two names for one feature: stating either lifts what is standard, or supported, for both.
_TWINS = {"proj_size": "projection", "projection": "proj_size"}


@dataclass(frozen=True)
class Space:
    """The cases that meet every condition, with the options that they may set (default first)."""

    conditions: tuple[Condition, ...] = ()
    options: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @classmethod
    def supporting(cls, supports: Mapping[str, Any], options: Mapping[str, Any] | None = None) -> Space:
        """The space that `supports` declares: an axis left out takes its standard values."""
        standard = tuple(
            one_of(axis.name, axis.standard)
            for axis in AXES.values()
            if isinstance(axis, Choice) and axis.standard
        )
        space = cls(standard, _parse_options({} if options is None else options))
        return space.overridden(space.read_supports(supports))

    @cached_property
    def axes(self) -> dict[str, Axis]:
        options = (Choice(OPTION_PREFIX + name, values) for name, values in self.options.items())
        return {**AXES, **{axis.name: axis for axis in options}}

    @cached_property
    def option_defaults(self) -> dict[str, Any]:
        return {name: values[0] for name, values in self.options.items()}

    def axis(self, name: str) -> Axis:
        if name in _STAND_INS:
            raise InvalidInput(f"{name} is not an axis. Use {_STAND_INS[name]}.")
        if name not in self.axes:
            raise InvalidInput(f"There is no axis {name!r}. {name_hint(name, list(self.axes))}")
        return self.axes[name]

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
            axis = self.axis(name)
            if isinstance(allowed, range) and isinstance(axis, Count) and allowed.step == 1 and allowed:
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
        replaced = {name for condition in new for name in (condition.axis, _TWINS.get(condition.axis))}
        kept = (condition for condition in self.conditions if condition.axis not in replaced)
        return dataclasses.replace(self, conditions=(*kept, *new))

    def value(self, case: Case, axis: str) -> Any:
        return axis_value(case, axis, self.option_defaults)

    def meets(self, case: Case, conditions: Iterable[Condition]) -> bool:
        return all(condition.holds(case, self.option_defaults) for condition in conditions)

    def admits(self, case: Case) -> bool:
        return self.meets(case, self.conditions)

    def violations(self, case: Case) -> list[Condition]:
        return [condition for condition in self.conditions if not self.meets(case, [condition])]

    def normalized(self, case: Case) -> Case:
        """`case` with its options checked against those declared, and defaults left out."""
        if not case.options:
            return case
        options = {name: self.axis(OPTION_PREFIX + name).parse(value) for name, value in case.options.items()}
        changed = {name: value for name, value in options.items() if value != self.option_defaults[name]}
        return dataclasses.replace(case, options=changed)

    def values(self, name: str) -> list[Any]:
        """The values of one axis that generation may use, simplest first."""
        axis = self.axes[name]
        conditions = [condition for condition in self.conditions if condition.axis == name]
        listed = [
            value
            for condition in conditions
            if condition.operator in ("==", "in")
            for value in (condition.value if condition.operator == "in" else [condition.value])
        ]
        bounds = [condition.value for condition in conditions if condition.operator in ("<", "<=", ">", ">=")]
        candidates: Iterable[Any]
        if isinstance(axis, Choice):
            candidates = axis.values
        elif isinstance(axis, Count):
            floors = [condition.value for condition in conditions if condition.operator in (">", ">=")]
            low = max([axis.default, *floors])
            candidates = sorted(set(listed)) or range(low, max(axis.reach, low + axis.reach // 2) + 1)
        else:
            near_bounds = [bound * factor for bound in bounds for factor in (1, 2, 0.5)]
            between = [(min(bounds) + max(bounds)) / 2] if bounds else []
            scales = set(listed or (*axis.values, *near_bounds, *between))
            candidates = sorted(scales, key=lambda scale: (max(scale, 1 / scale), -scale))
        return [value for value in candidates if all(condition.accepts(value) for condition in conditions)]

    def to_dict(self) -> dict[str, Any]:
        return {"conditions": list(self.conditions), "options": dict(self.options)}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Space:
        options = {name: tuple(values) for name, values in document["options"].items()}
        return cls(tuple(map(Condition.from_list, document["conditions"])), options)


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
