"""The text of `--where` and `--require`: conditions such as `layers>=2 and cell in [lstm, gru]`."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from difftest.case.axes import OPTION_PREFIX, Axis, Choice
from difftest.case.conditions import Condition
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.files import naming

_COMPARISON = re.compile(r"([\w.]+)\s*(==|!=|>=|<=|=|>|<|\s+not\s+in\b|\s+in\b)\s*(\S.*)", re.DOTALL)
_FLAG = re.compile(r"(not\s+)?([\w.]+)")
# A comma separates conditions only where another comparison follows: it also separates a list's values.
_SEPARATOR = re.compile(r"\s+and\s+|,(?=\s*[\w.]+\s*(?:[<>=!]|\s(?:not\s+)?in\b))", re.IGNORECASE)


def parse_conditions(texts: Iterable[str], space: Space) -> list[Condition]:
    return [_parse(part, space) for part in _parts(texts)]


def check_conditions(texts: Iterable[str]) -> None:
    """Raise for what is wrong whatever the backend, so that no worker starts for a typing error."""
    for part in _parts(texts):
        if OPTION_PREFIX not in part:
            _parse(part, Space())


def _parts(texts: Iterable[str]) -> list[str]:
    return [part.strip() for text in texts for part in _SEPARATOR.split(text)]


def _parse(text: str, space: Space) -> Condition:
    with naming(f"In the condition {text!r}"):
        if re.search(r"\sor\s", text):
            raise InvalidInput("`or` is not available. Write `axis in [a, b]`, or make two runs.")
        if flag := _FLAG.fullmatch(text):
            axis = space.axis(flag[2])
            if isinstance(axis, Choice) and set(axis.values) == {False, True}:
                return Condition(axis.name, "==", not flag[1])
        match = _COMPARISON.fullmatch(text)
        if not match:
            raise InvalidInput("Write an axis, a comparison and a value, such as 'layers>=2' or 'cell=gru'.")
        axis, operator = space.axis(match[1]), " ".join(match[2].split())
        if operator in ("in", "not in"):
            words = match[3].strip("[](){} ").rstrip(",").split(",")
            return Condition(axis.name, operator, tuple(_value(axis, word) for word in words))
        if operator in ("=", "==", "!="):
            return Condition(axis.name, "==" if operator == "=" else operator, _value(axis, match[3]))
        if isinstance(axis, Choice):
            raise InvalidInput(f"{axis.name} has no order. Compare it with =, != or in.")
        # `layers > 0` is a fair thing to write, though 0 is no value of the axis.
        return Condition(axis.name, operator, 0 if match[3].strip() == "0" else _value(axis, match[3]))


def _value(axis: Axis, word: str) -> Any:
    value: Any = word.strip().strip("'\"")
    if not isinstance(axis, Choice):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    return axis.parse(value)
