"""How a run's time limit is divided."""

from __future__ import annotations

import dataclasses
import math
import time
from dataclasses import dataclass

# Shares of the time that are kept back at the end, and the most that each is worth in seconds.
_FOR_CROSS_CHECKS = (0.08, 90.0)
_FOR_REDUCTION = (0.15, 180.0)
# Under a limit that the user did not set:
_FIRST_CASE_SECONDS = 120.0
_LEAST_EXPLORING_SECONDS = 10.0
_REDUCTION_GRACE_SECONDS = 30.0
_CROSS_CHECK_GRACE_SECONDS = 30.0


def _kept_back(reserve: tuple[float, float], seconds: float) -> float:
    return min(reserve[0] * seconds, reserve[1])


@dataclass(frozen=True)
class Deadlines:
    """One backend's, on the monotonic clock."""

    warm_up: float = math.inf
    new_cases: float = math.inf  # none is begun later
    cases: float = math.inf  # one that is still running is given up
    reduction: float = math.inf
    lenient: bool = False
    latest: float = -math.inf  # a backend that has judged nothing may take others' time until then

    def while_nothing_is_judged(self) -> Deadlines:
        return self._lasting_at_least(_FIRST_CASE_SECONDS)

    def once_judging(self) -> Deadlines:
        return self._lasting_at_least(_LEAST_EXPLORING_SECONDS)

    def _lasting_at_least(self, seconds: float) -> Deadlines:
        new_cases = max(self.new_cases, time.monotonic() + seconds)
        if not self.lenient:
            if (new_cases := min(new_cases, self.latest)) <= self.new_cases:
                return self
            end = min(new_cases + self.reduction - self.new_cases, self.latest)
            return dataclasses.replace(
                self, new_cases=new_cases, cases=end, reduction=max(end, self.reduction)
            )
        return dataclasses.replace(
            self, new_cases=new_cases, cases=new_cases + 3, reduction=new_cases + _REDUCTION_GRACE_SECONDS
        )


class Timetable:
    def __init__(self, max_time: float | None, lenient: bool, backends: int) -> None:
        self._lenient = lenient
        self.began = time.monotonic()
        self._end = self.began + (max_time or math.inf)
        self._backends_end = self._end - (
            _kept_back(_FOR_CROSS_CHECKS, max_time) if max_time and backends > 1 else 0
        )

    def for_backend(self, turns_left: int) -> Deadlines:
        """For a backend that starts now, when those still waiting need `turns_left - 1` more turns."""
        if self._end == math.inf:
            return Deadlines()
        now = time.monotonic()
        share = max(0.0, self._backends_end - now) / turns_left
        reserve = _kept_back(_FOR_REDUCTION, share)
        end = now + share
        latest = end - reserve + share * (turns_left - 1) / turns_left
        return Deadlines(
            math.inf if self._lenient else end, end - reserve, end - reserve / 2, end, self._lenient, latest
        )

    def for_cross_checks(self) -> float:
        return max(self._end, time.monotonic() + _CROSS_CHECK_GRACE_SECONDS) if self._lenient else self._end
