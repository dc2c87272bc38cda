"""Which values of the axes, and which pairs of them, a backend has passed, failed, declined or never seen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

from difftest.case import Case
from difftest.case.conditions import Condition
from difftest.case.remaining import Remaining, after, remaining_in
from difftest.case.space import Space, is_plain
from difftest.judging.verdict import FAILED, INCONCLUSIVE, PASSED, STATUSES, UNSUPPORTED

UNSEEN = "unseen"

Band = tuple[str, str]  # an axis, and a value or band
Pair = tuple[Band, Band]


class Coverage:
    def __init__(self, space: Space, refused: Sequence[Sequence[Condition]] = ()) -> None:
        self._refused = refused
        self._space = space
        self._axes = {name: axis for name, axis in space.live_axes.items() if axis.bands()}
        self._values: dict[str, Counter[Band]] = {status: Counter() for status in STATUSES}
        self._pairs: dict[str, set[Pair]] = {status: set() for status in STATUSES}

    def features(self, case: Case) -> list[Band]:
        return [(name, axis.band(self._space.value(case, name))) for name, axis in self._axes.items()]

    def pairs_of(self, case: Case) -> set[Pair]:
        return set(combinations(self.features(case), 2))

    def record(self, case: Case, status: str) -> None:
        features = self.features(case)
        self._values[status].update(features)
        self._pairs[status].update(combinations(features, 2))

    def has_passed(self, pair: Pair) -> bool:
        return pair in self._pairs[PASSED]

    def ends_of_bands(self, space: Space) -> dict[Band, list[Any]]:
        """The simplest and the last value that `space` has in each band."""
        ends: dict[Band, list[Any]] = {}
        for name, axis in self._axes.items():
            for value in space.values(name):
                ends.setdefault((name, axis.band(value)), [value, value])[1] = value
        return ends

    def to_dict(self) -> dict[str, Any]:
        """Counts per value; and for each possible pair of supported values, the worst that was seen."""
        values: dict[str, dict[str, Any]] = {axis: {} for axis in self._axes}
        for name, axis in self._axes.items():
            for band in axis.bands():
                counts = {status: self._values[status][name, band] for status in STATUSES}
                values[name][band] = {"supported": (name, band) in self._examples, **counts}
        pairs: dict[str, list[str]] = {
            status: [] for status in (FAILED, PASSED, INCONCLUSIVE, UNSUPPORTED, UNSEEN)
        }
        for pair in (pair for pair in combinations(self._examples, 2) if pair[0][0] != pair[1][0]):
            seen = next((status for status in pairs if pair in self._pairs.get(status, ())), None)
            if status := seen or self.status_unseen(pair):
                pairs[status].append(" & ".join(f"{axis}={band}" for axis, band in pair))
        return {
            "values": values,
            "pair_counts": {status: len(names) for status, names in pairs.items()},
            "pairs": pairs,
        }

    @cached_property
    def _any_case(self) -> Remaining:
        return remaining_in(self._space)

    @cached_property
    def _examples(self) -> dict[Band, Any]:
        """A value in each supported band."""
        ends = self.ends_of_bands(self._space)
        return {
            (name, band): example if example in self._space.values(name) else ends[name, band][0]
            for name, axis in self._axes.items()
            for band, example in axis.bands().items()
            if (name, band) in ends
        }

    def values_of(self, pair: Pair) -> dict[str, Any]:
        return {band[0]: self._examples[band] for band in pair}

    def status_unseen(self, pair: Pair) -> str | None:
        """None if the backend supports no case with this pair."""
        chosen = self.values_of(pair)
        remaining: Remaining | None = self._any_case
        for name, value in chosen.items():
            remaining = remaining and after(remaining, name, value)
        if not remaining:
            return None
        left = {**remaining.values, **{name: (value,) for name, value in chosen.items()}}

        def follows(one: Condition) -> bool:
            return is_plain(one) and one.axis in left and all(map(one.accepts, left[one.axis]))

        return UNSUPPORTED if any(all(map(follows, conditions)) for conditions in self._refused) else UNSEEN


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
