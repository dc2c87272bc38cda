"""`Pace`: how long a backend's cases take, and so which one is taking far too long."""

from __future__ import annotations

import statistics
from collections import defaultdict, deque

from difftest.case import Case, unrolled_cells

_OVERDUE = 10  # times as long as cases of its size
_LEAST_OVERDUE_SECONDS = 0.2
_REMEMBERED = 20


class Pace:
    def __init__(self) -> None:
        self._seconds: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))

    def note(self, case: Case, seconds: float) -> None:
        self._seconds[_band(case)].append(seconds)

    def is_overdue(self, case: Case, seconds: float) -> bool:
        """False while no case has finished, since the backend may simply be slow."""
        own, samples = (
            _band(case),
            {band: list(times) for band, times in list(self._seconds.items()) if times},
        )
        if not samples:
            return False
        nearest = min(samples, key=lambda band: abs(band - own))
        usual = statistics.median(samples[nearest]) * 2.0 ** max(0, own - nearest)
        return seconds > max(_LEAST_OVERDUE_SECONDS, _OVERDUE * usual)


def _band(case: Case) -> int:
    return unrolled_cells(case).bit_length()
