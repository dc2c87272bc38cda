"""The one way to write conditions, as in `layers >= 2 and cell in [lstm, gru] and not bias`."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from difftest.case.conditions import BOUNDS, OPERATORS, OPTION_PREFIX, Condition, is_option_value
from difftest.case.kinds import Axis, Choice, Count, known_value
from difftest.case.rows import TRAITS
from difftest.errors import InvalidInput, suggest
from difftest.files import naming

_QUOTED = r'"(?:\\.|[^"\\])*"'
_COMPARISON = re.compile(
    rf"((?:{_QUOTED}|[^\"])+?)\s*(==|!=|>=|<=|=|>|<|\s+not\s+in\b|\s+in\b)\s*(\S.*)", re.DOTALL
)
_FLAG = re.compile(r"(not\s+)?([\w.-]+)")
# A comma separates conditions only where another comparison follows: it also separates a list's values.
_SEPARATOR = re.compile(
    rf"{_QUOTED}|(\s+and\s+|\s*&+\s*(?=[\w.-]+\s*[<>=!])|,(?=\s*[\w.-]+\s*(?:[<>=!]|\s(?:not\s+)?in\b)))",
    re.IGNORECASE,
)
# Fields that are no single value, and the axes that stand for them.
_STAND_INS = {"lengths": "masking", "mask": "masking", "traced_at": "dynamic_steps and dynamic_batch"}

Axes = Mapping[str, Axis]


def name_hint(name: str, axes: Axes, known: list[str]) -> str:
    """What to write in place of an unknown axis or field."""
    for axis in axes.values():
        if name in axis.elsewhere:
            return f"Use {axis.name}{axis.elsewhere[name] and ', with the value '}{axis.elsewhere[name]}."
    if OPTION_PREFIX + name in known:
        return f"Did you mean '{OPTION_PREFIX}{name}'?"
    return suggest(name, known)


def find_axis(name: str, axes: Axes) -> Axis:
    if name in _STAND_INS:
        raise InvalidInput(f"{name} is not an axis. Use {_STAND_INS[name]}.")
    if name not in axes:
        raise InvalidInput(f"There is no axis {name!r}. {name_hint(str(name), axes, list(axes))}")
    return axes[name]


def read_conditions(text: str, axes: Axes) -> Iterator[Condition]:
    """An option that `axes` lacks is taken on trust, since only its backend knows it."""
    start = 0
    for end, after in [*(found.span() for found in _SEPARATOR.finditer(text) if found[1]), (len(text), 0)]:
        part, start = text[start:end].strip(), after
        with naming(f"In the condition {part!r}"):
            conditions = [_read(bound, axes) for bound in _bounds(part)]
        yield from conditions


def checked(name: str, operator: str, value: Any, axes: Axes) -> Condition:
    """A condition that can be held against any case."""
    operator, axis = known_value("A comparison", operator, tuple(OPERATORS)), _term(name, axes)
    if operator in BOUNDS and type(axis) is Choice:
        raise InvalidInput(f"{name} has no order. Compare it with =, != or in.")

    def item(one: Any) -> Any:
        if isinstance(axis, Choice) and axis.values:
            return axis.parse(one)
        if not is_option_value(one):
            raise InvalidInput(f"Compare {name} with one number, word or text in quotes.")
        both_sizes = one is value and isinstance(axis, Count) and isinstance(axes.get(one), Count)
        if not (isinstance(axis, Choice) or isinstance(one, (int, float)) or both_sizes):
            raise InvalidInput(f"Compare {name} with a number.")
        return one

    return Condition(name, operator, tuple(map(item, value)) if operator.endswith("in") else item(value))


def _term(name: str, axes: Axes) -> Axis | None:
    """None for a product or remainder of sizes."""
    if name not in axes and (name in TRAITS or name.startswith(OPTION_PREFIX)):
        return Choice((False, True) if name in TRAITS else (), name)
    size = "|".join(axis.name for axis in axes.values() if isinstance(axis, Count))
    return (
        None if re.fullmatch(rf"({size})(( \* ({size}))+| % [1-9]\d{{0,8}})", name) else find_axis(name, axes)
    )


def _bounds(text: str) -> list[str]:
    """Coverage writes its bands as `steps=4-7`, `steps=32+` and `weight_scale=>1`."""
    if band := re.fullmatch(r"(\w+)=(\d+)(?:-(\d+)|\+)", text):
        return [f"{band[1]}>={band[2]}", *([f"{band[1]}<={band[3]}"] if band[3] else [])]
    return [re.sub(r"^(\w+)=(?=[<>]\d)", r"\1", text)]


def _name(text: str) -> str:
    if text.startswith(OPTION_PREFIX):
        option = text.removeprefix(OPTION_PREFIX)
        return OPTION_PREFIX + str(_value(option, None)) if re.fullmatch(_QUOTED, option) else text
    return re.sub(r"\s*([*%])\s*", r" \1 ", text)


def _read(text: str, axes: Axes) -> Condition:
    if re.search(r"\sor\s", re.sub(_QUOTED, "", text)):
        raise InvalidInput("`or` is not available. Write `axis in [a, b]`, or make two runs.")
    if flag := _FLAG.fullmatch(text):
        axis = _term(flag[2], axes)
        if isinstance(axis, Choice) and all(isinstance(value, bool) for value in axis.values):
            return Condition(axis.name, "==", not flag[1])
    if not (match := _COMPARISON.fullmatch(text)):
        raise InvalidInput("Write an axis, a comparison and a value, such as 'layers>=2' or 'cell=gru'.")
    name, operator = _name(match[1]), " ".join(match[2].split())
    axis = axes.get(name)
    if operator.endswith("in"):
        words = re.findall(rf"{_QUOTED}|[^,\s][^,]*", match[3].strip("[](){} "))
        return checked(name, operator, [_value(word, axis) for word in words], axes)
    return checked(name, "==" if operator == "=" else operator, _value(match[3], axis), axes)


def _value(word: str, axis: Axis | None) -> Any:
    bare = word.strip().strip("'\"")
    try:
        value = json.loads(word if axis is None or isinstance(axis, Choice) else bare)
    except (ValueError, RecursionError):
        return bare
    return bare if type(axis) is Choice and value not in axis.values else value
