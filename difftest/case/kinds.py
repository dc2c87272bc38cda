"""The kinds of axis. Each knows how its values are read, ordered, simplified and counted."""

from __future__ import annotations

import json
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from difftest.errors import InvalidInput, suggest

ANY = None  # as `standard`: every backend gets every value
_TILES = (128, 256, 512, 1024)
_BANDS = {"0": 0, "1": 1, "2-3": 2, "4-7": 4, "8-31": 8, "32+": 32}  # each with its smallest size


def show(value: object) -> str:
    """A value as case files and conditions spell it."""
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value, default=repr)


def known_value(name: str, value: Any, values: tuple[Any, ...]) -> Any:
    for known in values:
        if value == known or (isinstance(value, str) and value.strip().lower() == show(known).lower()):
            return known
    raise InvalidInput(f"{name} cannot be {value!r}. {suggest(value, map(show, values))}")


def whole_number(name: str, value: Any, minimum: int) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not -math.inf < value < math.inf or value != int(value) or value < minimum:
        raise InvalidInput(f"{name} must be a whole number, {minimum} or more, not {value!r}.")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 < value < 1e30:
        raise InvalidInput(f"{name} must be a positive number below 1e30, not {value!r}.")
    return float(value)


@dataclass(eq=False)
class Axis:
    """An axis left out of a backend's `supports` takes its `standard` values: the default, unless stated."""

    values: Any  # those that are generated unless a user asks for others; the first is the default
    name: str = ""
    standard: tuple[Any, ...] | None = ()
    rules: tuple[str, ...] = ()  # "CONDITIONS needs CONDITIONS", or conditions that always hold
    weights: Mapping[Any, int] = field(default_factory=dict)  # how often each value is drawn
    meaning: str = ""  # for the reader of a report, where the name does not say it
    elsewhere: Mapping[str, str] = field(default_factory=dict)  # frameworks' names for it, each with a value
    write: Callable[[Any, Any], dict[str, Any]] | None = None  # the fields that give a case this value
    # It is no part of the layer, and may hide any bug of that. So it is varied only for a bug that needs it.
    incidental: bool = False
    varies_by_call: bool = False  # where the calls differ, it only decides how they do
    # A value that may do for a bug what another axis does. Two findings that differ only so are grouped.
    stands_in_for: Mapping[Any, str] = field(default_factory=dict)
    rarely_matters: bool = False  # reduction resets these first, all at once
    detail_of: str = ""  # the cases in which it means something. `supports` speaks only of those
    tiny: float | None = None  # the most that it may be while other sizes are enlarged

    @property
    def default(self) -> Any:
        return self.values[0]

    def as_field(self) -> Any:
        return field(default=self.default, metadata={"axis": self})

    def parse(self, value: Any) -> Any:
        raise NotImplementedError

    def cost(self, value: Any) -> float:
        """Lower is simpler."""
        return float(value)

    def simpler(self, value: Any) -> Iterable[Any]:
        """What reduction tries in place of `value`, boldest first."""
        return list(self.values[: int(self.cost(value))])

    def band(self, value: Any) -> str:
        """Coverage counts values by this."""
        return show(value)

    def bands(self) -> dict[str, Any]:
        """A value in each band. None, if coverage leaves the axis out."""
        return {}


@dataclass(eq=False)
class Choice(Axis):
    """A few values, simplest first. A value without a weight has 2."""

    firm: bool = False  # an edit of a later axis is refused rather than change this one
    shapes: bool = False  # it changes the shapes of the outputs
    follows_rows: bool = False  # it is simplified and tried with the rows, and not by itself
    misplaced: Mapping[str, str] = field(default_factory=dict)  # values that belong to another axis
    at_work: str = ""  # what a case needs, for another value than the default to do what it is there for
    spelling: bool = False  # another value only rewrites the ONNX graph. `supports` can turn all these off
    presentation: bool = False  # another value computes the same, or returns more of it
    # A report's clause for each value, or for a tuple of values that have a name together.
    words: Mapping[Any, str] = field(default_factory=dict)
    dialects: Mapping[str, Mapping[Any, str]] = field(
        default_factory=dict
    )  # where a project says it otherwise

    def parse(self, value: Any) -> Any:
        if isinstance(value, str) and (other := self.misplaced.get(value)):
            raise InvalidInput(f"{self.name} cannot be {value!r}. Give that value to {other}.")
        return known_value(self.name, value, self.values)

    def cost(self, value: Any) -> float:
        return int(self.values.index(value))

    def bands(self) -> dict[str, Any]:
        return {show(value): value for value in self.values}


class Limit(Choice):
    """0 for no limit, or any positive number. The values are those that are drawn."""

    def parse(self, value: Any) -> float:
        return 0 if value in (None, 0) else positive_number(self.name, value)

    def cost(self, value: float) -> float:
        return super().cost(value) if value in self.values else len(self.values)

    def band(self, value: float) -> str:
        return ">0" if value else "0"

    def bands(self) -> dict[str, Any]:
        return {self.band(value): value for value in self.values[:2]}


@dataclass(eq=False)
class Count(Axis):
    """A range of whole numbers. Without weights, all are drawn alike."""

    stride: int = 1  # triggers try the next multiple of this, where kernels take another path
    aligned_first: bool = False  # in the first group that a trigger tries, so that sizes differ there
    roomy: int = 0  # enough to give a fault the numbers that it needs
    in_production: int = 0  # large cases go up to this
    enlarged_with: tuple[str, ...] = ()  # the sizes that are large together with it, one at a time
    counts: str = ""  # what a report says that there are so many of
    switch: str = ""  # the boolean axis that says whether it is above its default
    turn: float = math.inf  # counts are drawn in this order, and each may copy an earlier one
    most: Callable[[Mapping[str, Any]], int] | None = (
        None  # given earlier draws; unless conditions force more
    )

    @property
    def least(self) -> int:
        """The smallest value that leaves its switch on."""
        return int(self.default) + bool(self.switch)

    def parse(self, value: Any) -> int:
        return whole_number(self.name, value, self.default)

    def simpler(self, value: int) -> list[int]:
        # Those that keep a parity, or a remainder by a vector width, come before `value - 1`.
        halves = (value & -value, value // 2, (value + 1) // 2)
        candidates = {self.least, 1, 2, 3, *halves, *(value - step for step in (16, 8, 4, 2, 1)), *_TILES}
        return sorted(candidate for candidate in candidates if self.least <= candidate < value)

    def band(self, value: int) -> str:
        return next(band for band, least in reversed(_BANDS.items()) if value >= least)

    def bands(self) -> dict[str, Any]:
        # 3 stands for "2-3", since some rules ask for it.
        sizes = (size for size in (self.default, 1, 3, 4, 8, 32) if size in self.values)
        return {} if self.switch else {self.band(size): size for size in sizes}


class Scale(Axis):
    """Positive numbers. Nearer to the default, as a ratio, is simpler."""

    def parse(self, value: Any) -> float:
        return positive_number(self.name, value)

    def cost(self, value: float) -> float:
        return float(max(value / self.default, self.default / value))

    def simpler(self, value: float) -> list[float]:
        low, high = sorted((self.default, value))
        return sorted(
            (other for other in self.values if low <= other <= high and other != value), key=self.cost
        )

    def band(self, value: float) -> str:
        return f"{'<' if value < self.default else ''}{'>' if value > self.default else ''}{self.default:g}"

    def bands(self) -> dict[str, Any]:
        return {self.band(value): value for value in (self.default, *sorted(self.values))}


class Seed(Axis):
    """A whole number that only picks the data, so no trigger names it."""

    def parse(self, value: Any) -> int:
        return whole_number(self.name, value, self.default)

    def simpler(self, value: int) -> range:
        return range(min(value, 3))
