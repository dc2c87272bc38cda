"""`Detours`: takes a case out of a region by giving up its rarest feature.

Drawing again would lead to the cells and forms that have no known bug, and away from the code that has most.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from difftest.case import Case
from difftest.case.conditions import Condition
from difftest.case.space import Space
from difftest.findings.finding import Trigger
from difftest.triage.moves import ways_out

RegionMet = Callable[[Case], Trigger]  # the first that a case lies in; empty if there is none

_REMEMBERED = 64
_MOST_REGIONS = 6  # for one case


class Detours:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._drawn: deque[Case] = deque(maxlen=_REMEMBERED)

    def note(self, drawn: Case) -> None:
        self._drawn.append(drawn)

    def around(
        self, case: Case, region_met: RegionMet, is_shut: Callable[[Case], bool] = lambda case: False
    ) -> Case:
        """The way out of one region may lead into another, so the result may still lie in one."""
        way = [case]

        def is_open(other: Case) -> bool:
            return other not in way and self._space.admits(other) and not is_shut(other)

        for _ in range(_MOST_REGIONS):
            rarest_first = sorted(region_met(way[-1]), key=self._times_drawn)
            if not (other := next(ways_out(way[-1], rarest_first, self._space, is_open), None)):
                break
            way.append(other)
        return way[-1]

    def _times_drawn(self, condition: Condition) -> int:
        return sum(self._space.meets(case, [condition]) for case in self._drawn)
