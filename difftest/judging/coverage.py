"""Which values of the axes, and which pairs of them, a backend has passed, failed, declined or never seen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cache
from itertools import combinations
from typing import Any

from difftest.case import Case
from difftest.case.axes import AXES
from difftest.case.remaining import after, remaining_in
from difftest.case.space import Space
from difftest.judging.verdict import FAILED, INCONCLUSIVE, PASSED, STATUSES, UNSUPPORTED

UNSEEN = "unseen"
_any_case = cache(lambda: remaining_in(Space()))

Band = tuple[str, str]  # an axis, and a value or band


class Coverage:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._axes = {name: axis for name, axis in space.live_axes.items() if axis.bands()}
        self._values: dict[str, Counter[Band]] = {status: Counter() for status in STATUSES}
        self._pairs: dict[str, set[tuple[Band, Band]]] = {status: set() for status in STATUSES}

    def features(self, case: Case) -> list[Band]:
        return [(name, axis.band(self._space.value(case, name))) for name, axis in self._axes.items()]

    def record(self, case: Case, status: str) -> None:
        features = self.features(case)
        self._values[status].update(features)
        self._pairs[status].update(combinations(features, 2))

    def to_dict(self) -> dict[str, Any]:
        """Counts per value; and for each possible pair of supported values, the worst that was seen."""
        values: dict[str, dict[str, Any]] = {axis: {} for axis in self._axes}
        supported: dict[Band, Any] = {}
        for name, axis in self._axes.items():
            allowed = set(map(axis.band, self._space.values(name)))
            for band, example in axis.bands().items():
                counts = {status: self._values[status][name, band] for status in STATUSES}
                values[name][band] = {"supported": band in allowed, **counts}
                if band in allowed:
                    supported[name, band] = example
        pairs: dict[str, list[str]] = {
            status: [] for status in (FAILED, PASSED, INCONCLUSIVE, UNSUPPORTED, UNSEEN)
        }
        for pair in combinations(supported, 2):
            status = next((status for status in pairs if pair in self._pairs.get(status, ())), UNSEEN)
            if status != UNSEEN or _can_meet(*((band[0], supported[band]) for band in pair)):
                pairs[status].append(" & ".join(f"{axis}={band}" for axis, band in pair))
        return {
            "values": values,
            "pair_counts": {status: len(names) for status, names in pairs.items()},
            "pairs": pairs,
        }


def _can_meet(first: tuple[str, Any], second: tuple[str, Any]) -> bool:
    """Whether any valid case has both values."""
    if first[0] == second[0] or first[0] not in AXES or second[0] not in AXES:
        return first[0] != second[0]
    remaining = after(_any_case(), *first)
    return bool(remaining and after(remaining, *second))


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
