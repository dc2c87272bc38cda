"""`Avoidance`: keeps a run away from what a backend declines, but for a probe of each refusal."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from difftest.backends.refusals import Refusal
from difftest.case import Case
from difftest.case.remaining import has_cases
from difftest.case.space import Space
from difftest.judging.verdict import UNSUPPORTED, Verdict

_FIRST_GAP = 2  # cases before each of the first probes
_LATER_GAP = 100
_LOOKS = 40  # for a case that meets no other refusal


class Avoidance:
    def __init__(self, refusals: Sequence[Refusal], space: Space) -> None:
        self._refusals, self._space = refusals, space
        self._lifted: set[Refusal] = set()  # the adapter has not declined the latest case of each

    def met_by(self, case: Case) -> list[Refusal]:
        return [one for one in self._refusals if self._space.meets(case, one.conditions)]

    def avoids(self, case: Case) -> bool:
        return not self._lifted.issuperset(self.met_by(case))

    def note(self, case: Case, verdict: Verdict) -> None:
        for refusal in (one for one in self.met_by(case) if one.reason is None):
            (self._lifted.discard if verdict.status == UNSUPPORTED else self._lifted.add)(refusal)

    def with_probes(
        self, cases: Iterator[Case], space: Space, draw: Callable[[Space], Iterator[Case]]
    ) -> Iterator[Case]:
        """`cases`, with one for each reason early on. Later the refusals of `space` take turns."""
        streams = {
            one: draw(part) for one in self._refusals if has_cases(part := space.narrowed(one.conditions))
        }
        first = {one.reason or one: one for one in reversed(streams)}.values()
        turns = itertools.chain(
            ((_FIRST_GAP, one) for one in first), ((_LATER_GAP, one) for one in itertools.cycle(streams))
        )
        for gap, refusal in turns:
            count = 0
            for count, case in enumerate(itertools.islice(cases, gap), start=1):  # noqa: B007
                yield case
            if count < gap:
                return
            alone = (
                one for one in itertools.islice(streams[refusal], _LOOKS) if self.met_by(one) == [refusal]
            )
            yield from itertools.islice(alone, 1)
        yield from cases
