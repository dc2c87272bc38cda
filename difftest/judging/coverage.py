"""Which values of the axes, and which pairs of them, a backend has passed, failed, declined or never seen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import combinations, permutations
from typing import Any

from difftest.case import Case
from difftest.case.axes import SIZE_NAMES, Choice, show
from difftest.case.edits import edited
from difftest.case.space import Space
from difftest.judging.verdict import FAILED, INCONCLUSIVE, PASSED, STATUSES, UNSUPPORTED

UNSEEN = "unseen"
# Sizes count in bands. Each is named, with its smallest size.
_BANDS = {"1": 1, "2-3": 2, "4-7": 4, "8-31": 8, "32+": 32}
_NEVER_32 = ("layers", "batch")  # not generated that large unless asked for
_SCALE_BANDS = {"1": 1.0, "<1": 0.5, ">1": 2.0}
_FREE_AXES = ("layers", "input_size", "bias", "initial_state", "returns", "dtype", "weight_scale")

Band = tuple[str, str]  # an axis, and a value or band


def _band(axis: str, value: Any) -> str:
    if axis in SIZE_NAMES:
        return next(band for band, least in reversed(_BANDS.items()) if value >= least)
    if axis == "weight_scale":
        return "1" if value == 1 else "<1" if value < 1 else ">1"
    return show(value)


class Coverage:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._axes = [name for name in space.axes if name not in ("seed", "proj_size")]
        self._values: dict[str, Counter[Band]] = {status: Counter() for status in STATUSES}
        self._pairs: dict[str, set[tuple[Band, Band]]] = {status: set() for status in STATUSES}

    def features(self, case: Case) -> list[Band]:
        return [(axis, _band(axis, self._space.value(case, axis))) for axis in self._axes]

    def record(self, case: Case, status: str) -> None:
        features = self.features(case)
        self._values[status].update(features)
        self._pairs[status].update(combinations(features, 2))

    def to_dict(self) -> dict[str, Any]:
        """Counts per value; and for each possible pair of supported values, the worst that was seen."""
        values: dict[str, dict[str, Any]] = {axis: {} for axis in self._axes}
        supported: dict[Band, Any] = {}
        for (axis, band), example in self._every_feature():
            counts = {status: self._values[status][axis, band] for status in STATUSES}
            allowed = any(_band(axis, value) == band for value in self._space.values(axis))
            values[axis][band] = {"supported": allowed, **counts}
            if allowed:
                supported[axis, band] = example
        pairs: dict[str, list[str]] = {
            status: [] for status in (FAILED, PASSED, INCONCLUSIVE, UNSUPPORTED, UNSEEN)
        }
        for pair in combinations(supported, 2):
            status = next((status for status in pairs if pair in self._pairs.get(status, ())), UNSEEN)
            if status != UNSEEN or _can_meet(*((axis, band, supported[axis, band]) for axis, band in pair)):
                pairs[status].append(" & ".join(f"{axis}={band}" for axis, band in pair))
        return {
            "values": values,
            "pair_counts": {status: len(names) for status, names in pairs.items()},
            "pairs": pairs,
        }

    def _every_feature(self) -> Iterator[tuple[Band, Any]]:
        for name in self._axes:
            axis = self._space.axes[name]
            if isinstance(axis, Choice):
                yield from (((name, show(value)), value) for value in axis.values)
            elif name in SIZE_NAMES:
                last = 8 if name in _NEVER_32 else 32
                yield from (
                    ((name, band), least + (least == 2)) for band, least in _BANDS.items() if least <= last
                )
            else:
                yield from (((name, band), value) for band, value in _SCALE_BANDS.items())


@cache
def _can_meet(first: tuple[str, str, Any], second: tuple[str, str, Any]) -> bool:
    """Whether any valid case has both values."""
    if first[0] == second[0]:
        return False
    if any(axis in _FREE_AXES or axis.startswith("options.") for axis in (first[0], second[0])):
        return True
    starts = (Case(), Case(mask=[[1]]), Case(mask=[[0]]))
    orders = permutations([(first[0], first[2]), (second[0], second[2])])
    return any(edited(start, Space(), **dict(order)) for order in orders for start in starts)


def added(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """The coverage of two runs of one backend, each as `to_dict` gives it, with or without its pairs."""
    if not first or not second:
        return dict(first or second)
    values = {axis: dict(bands) for axis, bands in first["values"].items()}
    for axis, bands in second["values"].items():
        for band, counts in bands.items():
            own = values.setdefault(axis, {}).get(band, {})
            sums = {status: counts[status] + own.get(status, 0) for status in STATUSES}
            values[axis][band] = {"supported": counts["supported"] or own.get("supported", False), **sums}
    if "pairs" not in first or "pairs" not in second:
        return {"values": values}
    pairs: dict[str, list[str]] = {}
    taken: set[str] = set()
    for status, names in first["pairs"].items():  # worst first
        pairs[status] = [
            name for name in dict.fromkeys([*names, *second["pairs"][status]]) if name not in taken
        ]
        taken.update(pairs[status])
    return {"values": values, "pair_counts": {status: len(pairs[status]) for status in pairs}, "pairs": pairs}
