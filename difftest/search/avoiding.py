"""`Avoidance`: keeps a run away from what a backend declines, but for a probe of each refusal."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from difftest.backends.refusals import Refusal
from difftest.case import Case
from difftest.case.remaining import has_cases
from difftest.case.space import Space
from difftest.judging.verdict import UNSUPPORTED, Verdict

_FIRST_GAP = 2  # cases before each of the first probes
_LATER_GAP = 100
_LOOKS = 40  # for a case that meets no other refusal
_TAKEN_TO_LIFT = 2  # one case may get through by luck, or end at another bug first


class Avoidance:
    def __init__(self, refusals: Sequence[Refusal], space: Space) -> None:
        self._refusals, self._space = refusals, space
        self._taken: Counter[Refusal] = Counter()  # cases in a row that the adapter has not declined
        self._doubted: list[Refusal] = []

    def met_by(self, case: Case) -> list[Refusal]:
        return [one for one in self._refusals if self._space.meets(case, one.conditions)]

    def avoids(self, case: Case) -> bool:
        return any(self._taken[one] < _TAKEN_TO_LIFT for one in self.met_by(case))

    def note(self, case: Case, verdict: Verdict) -> None:
        for refusal in (one for one in self.met_by(case) if one.reason is None):
            self._taken[refusal] = 0 if verdict.status == UNSUPPORTED else self._taken[refusal] + 1
            if 0 < self._taken[refusal] < _TAKEN_TO_LIFT:
                self._doubted.append(refusal)

    def with_probes(
        self, cases: Iterator[Case], space: Space, draw: Callable[[Space], Iterator[Case]]
    ) -> Iterator[Case]:
        """`cases`, with one for each reason early on. Later the refusals of `space` take turns."""
        streams = {
            one: draw(part) for one in self._refusals if has_cases(part := space.narrowed(one.conditions))
        }
        due = list({one.reason or one: one for one in reversed(streams)}.values())
        turns, gap = itertools.cycle(streams), 0
        for case in cases:
            yield case
            gap += 1
            due += [one for one in self._doubted if one in streams]
            self._doubted = [one for one in self._doubted if one not in streams]
            if streams and gap >= (_FIRST_GAP if due else _LATER_GAP):
                refusal, gap = due.pop(0) if due else next(turns), 0
                looks = itertools.islice(streams[refusal], _LOOKS)
                yield from itertools.islice((one for one in looks if self.met_by(one) == [refusal]), 1)
