"""A campaign's steering and triage on a backend in this process, which spares hundreds of worker starts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from difftest.backends.adapter import Backend
from difftest.case import Case
from difftest.judging.assertion import judge_here
from difftest.judging.coverage import Coverage
from difftest.judging.verdict import Verdict
from difftest.search.enlarging import with_large_cases
from difftest.search.steering import steer
from difftest.triage.failures import Triage


class LocalSubject:
    """For backends that keep nothing between cases, so that any process is as good as a fresh one."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.declaration = backend.declaration
        self.space = backend.declaration.space

    def admits(self, case: Case) -> bool:
        return self.space.admits(case)

    def verdict(self, case: Case) -> Verdict:
        return judge_here(self.backend, case)

    def fresh_verdict(self, cases: Sequence[Case]) -> Verdict:
        return self.verdict(cases[-1])


def fuzz(
    backend: Backend, candidates: Iterator[Case], budget: int, stop_at_first: bool = False
) -> tuple[Triage, int]:
    """The findings, and the number of generated cases that were run."""
    subject = LocalSubject(backend)
    triage, count = Triage(subject), 0
    small = steer(candidates, subject.space, triage, Coverage(subject.space))
    for case in islice(with_large_cases(small, subject.space, triage.expects_failure), budget):
        count += 1
        if triage.absorb(case, subject.verdict(case), may_wait=True) and stop_at_first:
            break
        triage.catch_up()
    triage.wind_up()
    return triage, count
