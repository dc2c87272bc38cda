"""`Pace`: how long a backend's cases take, and so which one is taking, or would take, far too long."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Hashable

from difftest.case import Case, unrolled_cells
from difftest.case.cost import Work, is_large, work_of

_OVERDUE = 10  # times as long as cases of its size
_LEAST_OVERDUE_SECONDS = 0.2
_REMEMBERED = 20
_FREE_SECONDS, _SHARE = 5.0, 0.25  # for large cases: these, and this share of the small ones' time
_NEGLIGIBLE = Work(cells=2, weights=20_000, products=1_000_000)  # beside what any case costs
_TELLING_CELLS = 8
_CELL_EXPONENT = 1.5  # a converter that unrolls slows down faster than its graph grows


class Pace:
    def __init__(self) -> None:
        self._seconds: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
        self._latest: dict[tuple[Hashable, Hashable], tuple[Work, float]] = {}  # by way and magnitude
        self.spare_seconds = _FREE_SECONDS

    def note(self, case: Case, seconds: float) -> None:
        self._seconds[_band(case)].append(seconds)
        work = work_of(case)
        self._latest[_way(case), tuple(amount.bit_length() for amount in work)] = work, seconds
        self.spare_seconds += -seconds if is_large(case) else _SHARE * seconds

    def most_seconds(self, case: Case) -> float:
        """If all the time of a finished case grew with whatever grows most from there to this one."""
        own, samples = work_of(case), list(self._latest.items())

        def scaled(work: Work, seconds: float) -> float:
            sides = zip(own, work, _NEGLIGIBLE, strict=True)
            cells, *others = (new / (old + least) for new, old, least in sides)
            return float(seconds * max(1, cells**_CELL_EXPONENT, *others))

        alike = [one for (way, _), one in samples if way == _way(case) and one[0].cells >= _TELLING_CELLS]
        return min((scaled(*one) for one in alike or [one for _, one in samples]), default=math.inf)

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
        usual = max(usual, self.most_seconds(case)) if is_large(case) else usual
        return seconds > max(_LEAST_OVERDUE_SECONDS, _OVERDUE * usual)


def _way(case: Case) -> Hashable:
    """What may decide whether a converter unrolls the layer."""
    return case.form, case.masking == "mask", case.options


def _band(case: Case) -> int:
    return unrolled_cells(case).bit_length()
