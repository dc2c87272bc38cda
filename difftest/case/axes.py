"""The one declaration of each axis. Validation, `supports`, generation and triage all read it."""

from __future__ import annotations

import json
import math
import numbers
from dataclasses import dataclass
from typing import Any

from difftest.errors import InvalidInput, suggest

OPTION_PREFIX = "options."


def show(value: object) -> str:
    """A value as case files and `--where` spell it."""
    return value if isinstance(value, str) else json.dumps(value, default=repr)


def whole_number(name: str, value: Any, minimum: int) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not -math.inf < value < math.inf or value != int(value) or value < minimum:
        raise InvalidInput(f"{name} must be a whole number, {minimum} or more, not {value!r}.")
    return int(value)


@dataclass(frozen=True)
class Choice:
    """An axis with a few values, simplest first."""

    name: str
    values: tuple[Any, ...]
    standard: tuple[Any, ...] | None = None  # what a backend gets unless it asks; None for all

    @property
    def default(self) -> Any:
        return self.values[0]

    def parse(self, value: Any) -> Any:
        for known in self.values:
            if value == known or (isinstance(value, str) and value.strip().lower() == show(known).lower()):
                return known
        raise InvalidInput(f"{self.name} cannot be {value!r}. {suggest(value, map(show, self.values))}")


@dataclass(frozen=True)
class Count:
    """An axis of whole numbers; smaller is simpler."""

    name: str
    default: int
    reach: int  # the largest value generated unless a user asks for more

    def parse(self, value: Any) -> int:
        return whole_number(self.name, value, self.default)


@dataclass(frozen=True)
class Scale:
    """An axis of positive numbers; nearer to 1 is simpler."""

    name: str
    values: tuple[float, ...]  # those generated unless a user asks for others
    default: float = 1.0

    def parse(self, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 < value < 1e30:
            raise InvalidInput(f"{self.name} must be a positive number below 1e30, not {value!r}.")
        return float(value)


Axis = Choice | Count | Scale

SIZES = (
    Count("layers", 1, reach=8),
    Count("input_size", 1, reach=66),
    Count("hidden_size", 1, reach=66),
    Count("steps", 1, reach=130),
    Count("batch", 1, reach=18),
)
SIZE_NAMES = tuple(axis.name for axis in SIZES)

# Axes that are fields of `Case`.
FIELDS: tuple[Axis, ...] = (
    Choice("cell", ("lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_layernorm"), standard=("lstm",)),
    Choice("form", ("fused", "loop", "loop_append", "decoder"), standard=("fused",)),
    Choice("direction", ("forward", "reverse", "bidirectional"), standard=("forward", "bidirectional")),
    *SIZES,
    Count("proj_size", 0, reach=65),
    Choice("bias", (True, False)),
    Choice("layout", ("time_major", "batch_first", "unbatched"), standard=("time_major", "batch_first")),
    Choice("initial_state", ("none", "zeros", "random")),
    Choice("returns", ("all", "sequence", "state"), standard=("all",)),
    Choice("dtype", ("float32", "float64"), standard=("float32",)),
    Scale("weight_scale", (1.0, 2.0, 0.5, 4.0, 0.125, 8.0)),
    Count("seed", 0, reach=999),
)

# Axes that are properties of `Case`, standing for the fields that are no single value.
DERIVED = (
    Choice("masking", ("none", "lengths", "mask"), standard=("none", "lengths")),
    Choice("short_rows", (False, True)),
    Choice("projection", (False, True), standard=(False,)),
    Choice("dynamic_steps", (False, True), standard=(False,)),
    Choice("dynamic_batch", (False, True), standard=(False,)),
)

AXES: dict[str, Axis] = {axis.name: axis for axis in (*FIELDS, *DERIVED)}

# Names that people bring from PyTorch, and what to write in their place.
_FOREIGN_NAMES = {
    "num_layers": "layers",
    "bidirectional": "direction, with the value 'bidirectional'",
    "batch_first": "layout, with the value 'batch_first'",
    "batch_size": "batch",
    "seq_len": "steps",
    "nonlinearity": "cell, with the value 'rnn_tanh' or 'rnn_relu'",
}


def name_hint(name: object, known: list[str]) -> str:
    """What to write in place of an unknown axis or field."""
    if name in _FOREIGN_NAMES:
        return f"Use {_FOREIGN_NAMES[str(name)]}."
    if f"{OPTION_PREFIX}{name}" in known:
        return f"Did you mean '{OPTION_PREFIX}{name}'?"
    return suggest(name, known)
