"""Conditions on a case, as `--where`, `supports` and triggers state them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from difftest.axes import OPTION_PREFIX, SIZE_NAMES, show
from difftest.case import Case, live_rows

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
        axis, comparison, value = parts
        return cls(axis, comparison, tuple(value) if isinstance(value, list) else value)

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


def one_of(axis: str, values: Iterable[Any]) -> Condition:
    allowed = tuple(values)
    return Condition(axis, "==", allowed[0]) if len(allowed) == 1 else Condition(axis, "in", allowed)


def phrase(conditions: Iterable[Condition]) -> str:
    return " and ".join(map(str, conditions))
