"""Conditions on a case, as `--where`, `supports` and triggers state them."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from difftest.case import Case, is_option_value, live_rows
from difftest.case.axes import AXES, OPTION_PREFIX, SIZE_NAMES, Choice, name_hint, show
from difftest.errors import InvalidInput

OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "in": lambda value, allowed: value in allowed,
    "not in": lambda value, excluded: value not in excluded,
}

# What triggers may say of lengths and masks, most general first.
ROW_TRAITS: dict[str, Callable[[list[list[int]]], bool]] = {
    "padded": lambda rows: not all(map(all, rows)),
    "ragged": lambda rows: len({sum(row) for row in rows}) > 1,
    "unsorted": lambda rows: any(sum(first) < sum(second) for first, second in pairwise(rows)),
    "gaps": lambda rows: any(first < second for row in rows for first, second in pairwise(row)),
    "empty_rows": lambda rows: not all(map(any, rows)),
}
_SIZE = "|".join((*SIZE_NAMES, "proj_size"))
_ARITHMETIC = re.compile(rf"({_SIZE})(( \* ({_SIZE}))+| % [1-9]\d*)")


def axis_value(case: Case, name: str, option_defaults: Mapping[str, Any]) -> Any:
    """The value of an axis, option, row trait, product ("steps * batch") or remainder ("steps % 8")."""
    if name.startswith(OPTION_PREFIX):
        option = name.removeprefix(OPTION_PREFIX)
        return case.options.get(option, option_defaults.get(option))
    if name in ROW_TRAITS:
        return ROW_TRAITS[name](live_rows(case))
    if " * " in name:
        return math.prod(getattr(case, factor) for factor in name.split(" * "))
    if " % " in name:
        size, modulus = name.split(" % ")
        return getattr(case, size) % int(modulus)
    return getattr(case, name)


class Condition(NamedTuple):
    """`axis operator value`. A size may be compared with another size, given by name."""

    axis: str
    operator: str
    value: Any

    @classmethod
    def from_list(cls, parts: Iterable[Any]) -> Condition:
        """A condition that was read from a file, checked so that it can be held against any case."""
        axis, comparison, value = parts
        comparison = Choice("A comparison", tuple(OPERATORS)).parse(comparison)
        if comparison in ("in", "not in"):
            return cls(axis, comparison, tuple(_checked(axis, comparison, item) for item in value))
        return cls(axis, comparison, _checked(axis, comparison, value))

    @property
    def compares_sizes(self) -> bool:
        return self.axis in SIZE_NAMES and self.value in SIZE_NAMES

    def accepts(self, value: Any) -> bool:
        return OPERATORS[self.operator](value, self.value)

    def holds(self, case: Case, option_defaults: Mapping[str, Any]) -> bool:
        expected = getattr(case, self.value) if self.compares_sizes else self.value
        return OPERATORS[self.operator](axis_value(case, self.axis, option_defaults), expected)

    def __str__(self) -> str:
        if isinstance(self.value, tuple):
            return f"{self.axis} {self.operator} [{', '.join(map(show, self.value))}]"
        return f"{self.axis} {'=' if self.operator == '==' else self.operator} {show(self.value)}"


def _checked(name: str, comparison: str, value: Any) -> Any:
    axis = Choice(name, (False, True)) if name in ROW_TRAITS else AXES.get(name)
    if not (axis or name.startswith(OPTION_PREFIX) or _ARITHMETIC.fullmatch(name)):
        raise InvalidInput(f"There is no axis {name!r}. {name_hint(name, [*AXES, *ROW_TRAITS])}")
    if not is_option_value(value):
        raise InvalidInput("Write one value, or join several conditions as a list: ['a > 1', 'b > 1'].")
    if isinstance(axis, Choice) or name.startswith(OPTION_PREFIX):
        if comparison in ("<", "<=", ">", ">="):
            raise InvalidInput(f"{name} has no order. Compare it with ==, != or in.")
        return axis.parse(value) if axis else value
    if not isinstance(value, (int, float)) and not (name in SIZE_NAMES and value in SIZE_NAMES):
        raise InvalidInput(f"Compare {name} with a number.")
    return value


def one_of(axis: str, values: Iterable[Any]) -> Condition:
    allowed = tuple(values)
    return Condition(axis, "==", allowed[0]) if len(allowed) == 1 else Condition(axis, "in", allowed)


def phrase(conditions: Iterable[Condition]) -> str:
    return " and ".join(map(str, conditions))


def sizes_in(condition: Condition) -> set[str]:
    return {word for word in (*condition.axis.split(), condition.value) if word in (*SIZE_NAMES, "proj_size")}
