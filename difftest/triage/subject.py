"""What triage needs of a backend, and a cache that counts the calls made to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.space import Space
from difftest.judging.verdict import UNSUPPORTED, Verdict


class Subject(Protocol):
    declaration: Declaration
    space: Space

    def admits(self, case: Case) -> bool: ...

    def verdict(self, case: Case) -> Verdict: ...

    def fresh_verdict(self, cases: Sequence[Case]) -> Verdict: ...


class Probe:
    """Asks `judge` once per case, and never about one that the backend does not support."""

    def __init__(
        self,
        subject: Subject,
        judge: Callable[[Case], Verdict],
        earlier: Mapping[Case, Verdict] | None = None,
        workers: int = 1,
    ) -> None:
        """`earlier` verdicts spare a call, and are among its own only once it is asked for them."""
        self._earlier = earlier or {}
        self.subject = subject
        self.space = subject.space
        self.verdicts: dict[Case, Verdict] = {}
        self.calls = 0
        self._judge, self._workers = judge, workers

    def __call__(self, case: Case | None) -> Verdict:
        if case is None or not self.subject.admits(case):
            return Verdict(UNSUPPORTED)
        if case not in self.verdicts:
            self.verdicts[case] = self._earlier.get(case) or self.again(case)
        return self.verdicts[case]

    def ask_at_once(self, cases: Iterable[Case | None]) -> None:
        """For cases that will all be asked about, so that they run side by side."""
        if self._workers > 1:
            new = [
                one
                for one in dict.fromkeys(cases)
                if one and self.subject.admits(one) and one not in self.verdicts
            ]
            with ThreadPoolExecutor(self._workers) as threads:
                for case, verdict in zip(new, threads.map(self._judge, new), strict=True):
                    self.verdicts[case] = verdict
                    self.calls += 1

    def again(self, case: Case) -> Verdict:
        self.calls += 1
        return self._judge(case)
