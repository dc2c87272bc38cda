"""`Condition`: what `--where`, `supports`, rules and triggers say of a case."""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from difftest.case.rows import TRAITS, live_rows

OPTION_PREFIX = "options."
OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    "in": lambda value, allowed: value in allowed,
    "not in": lambda value, excluded: value not in excluded,
}
BOUNDS = ("<", "<=", ">", ">=")
_PLAIN_WORD = re.compile(r"(?!(true|false|null|NaN|Infinity)\Z)[A-Za-z_][\w.-]*")


def is_option_value(value: object) -> bool:
    return value is None or (isinstance(value, (bool, int, float, str)) and value == value)


def axis_value(case: Any, name: str, option_defaults: Mapping[str, Any]) -> Any:
    """The value of an axis, option, row trait, product ("steps * batch") or remainder ("steps % 8")."""
    if name.startswith(OPTION_PREFIX):
        option = name.removeprefix(OPTION_PREFIX)
        return case.options.get(option, option_defaults.get(option))
    if name in TRAITS:
        return TRAITS[name].holds(live_rows(case))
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

    def accepts(self, value: Any) -> bool:
        return OPERATORS[self.operator](value, self.value)

    def holds(self, case: Any, option_defaults: Mapping[str, Any]) -> bool:
        own, other = axis_value(case, self.axis, option_defaults), self.value
        if isinstance(other, str) and isinstance(own, int) and not self.axis.startswith(OPTION_PREFIX):
            other = getattr(case, other)
        return OPERATORS[self.operator](own, other)

    def negated(self) -> Condition:
        operators = list(OPERATORS)  # each stands beside its opposite
        return self._replace(operator=operators[operators.index(self.operator) ^ 1])

    def text(self, equals: str = "=") -> str:
        """As `grammar` reads it back."""
        value = (
            f"[{', '.join(map(_word, self.value))}]" if isinstance(self.value, tuple) else _word(self.value)
        )
        option = self.axis.removeprefix(OPTION_PREFIX)
        plain = option == self.axis or re.fullmatch(r"[\w.-]+", option)
        name = self.axis if plain else OPTION_PREFIX + _quoted(option)
        return f"{name} {equals if self.operator == '==' else self.operator} {value}"

    def __str__(self) -> str:
        return self.text()


def _word(value: Any) -> str:
    plain = isinstance(value, str) and _PLAIN_WORD.fullmatch(value)
    return value if plain else _quoted(value)


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def one_of(axis: str, values: Iterable[Any]) -> Condition:
    allowed = tuple(values)
    return Condition(axis, "==", allowed[0]) if len(allowed) == 1 else Condition(axis, "in", allowed)


def is_erratic(condition: Condition) -> bool:
    """Whether it lists sizes. Such a list is what happened to be tried, where no rule was found."""
    listed = isinstance(condition.value, tuple) and not condition.axis.startswith(OPTION_PREFIX)
    return listed and all(type(value) is int for value in condition.value)


def phrase(conditions: Iterable[Condition]) -> str:
    return " and ".join(map(str, conditions))
