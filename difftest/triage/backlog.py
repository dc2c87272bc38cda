"""`Backlog`: what investigations saw on their way. It spares the next one calls, and points to other bugs."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from difftest.case import Case
from difftest.case.cost import is_large
from difftest.judging.symptoms import symptoms_in
from difftest.judging.verdict import Verdict

_MOST_RECENT = 200


class Backlog:
    def __init__(self) -> None:
        self.recent: dict[Case, Verdict] = {}
        self._failures: list[tuple[Case, Verdict]] = []
        self._out: dict[Case, Verdict] = {}  # taken, and not yet accounted for

    def note(self, verdicts: Mapping[Case, Verdict]) -> None:
        self._failures += [(case, verdict) for case, verdict in verdicts.items() if verdict.failed]
        judged = ((case, verdict) for case, verdict in verdicts.items() if verdict.passed or verdict.failed)
        kept = [*self.recent.items(), *(pair for pair in judged if not is_large(pair[0]))]
        self.recent = dict(kept[-_MOST_RECENT:])

    def take(self, is_wanted: Callable[[Case, Verdict], bool]) -> Case | None:
        """One at a time, since its finding may explain the others."""
        while self._failures and not self._out:
            case, verdict = self._failures.pop()
            if is_wanted(case, verdict):
                self._out[case] = verdict
                return case
        return None

    def settle(self, case: Case, led_anywhere: bool) -> None:
        """If a lead gave no new finding, those that fail like it will not either."""
        if (verdict := self._out.pop(case, None)) and not led_anywhere:
            self._failures = [lead for lead in self._failures if symptoms_in(lead[1]) != symptoms_in(verdict)]
