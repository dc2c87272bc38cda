"""`FurtherSymptoms`: failures that need all that a new finding needs. They wait for their turn.

The run fails by that finding in any event, so waiting cannot change its exit status.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from difftest.case import Case
from difftest.case.space import Space
from difftest.findings.finding import NEW, Finding, Trigger
from difftest.findings.signature import message_of
from difftest.judging.symptoms import symptoms_in
from difftest.judging.verdict import Verdict
from difftest.triage.moves import ways_out
from difftest.triage.subject import Subject

_CASES_PER_TURN = 20  # generated cases that pay for one investigation
_CASES_FIRST = 40  # these pay for none, since most other causes are still to be found


class Postponed(NamedTuple):
    case: Case
    verdict: Verdict
    finding: str  # the id of the one that it seems to belong to


class FurtherSymptoms:
    def __init__(self, subject: Subject, is_unexplained: Callable[[Case, Verdict], bool]) -> None:
        self.waiting: list[Postponed] = []
        self._subject, self._is_unexplained = subject, is_unexplained
        self._cases, self._credit = 0, 0.0  # the credit is in cases

    def note_case(self) -> None:
        self._cases += 1
        self._credit += self._cases > _CASES_FIRST

    def grant(self, turns: float) -> None:
        self._credit += turns * _CASES_PER_TURN

    def postpone(self, case: Case, verdict: Verdict, findings: Iterable[Finding]) -> Finding | None:
        """The finding for which the failure now waits; None if it is to be investigated at once."""
        space = self._subject.space
        for finding in (one for one in findings if one.firm and one.status == NEW and not one.known):
            needs = _needs(finding, space)
            if not (needs and space.meets(case, needs)):
                continue
            if self._has_its_like(verdict, finding) or self._is_cured_without_each(case, needs):
                self.waiting.append(Postponed(case, verdict, finding.id))
                return finding
        return None

    def take(self) -> Postponed | None:
        """The oldest that is still unexplained, once the run has paid for it."""
        while self.waiting and self._credit >= _CASES_PER_TURN:
            oldest = self.waiting.pop(0)
            if self._is_unexplained(oldest.case, oldest.verdict):
                self._credit -= _CASES_PER_TURN
                return oldest
        return None

    def _has_its_like(self, verdict: Verdict, finding: Finding) -> bool:
        others = (one.verdict for one in self.waiting if one.finding == finding.id)
        return any(_looks(other) == _looks(verdict) for other in others)

    def _is_cured_without_each(self, case: Case, needs: Trigger) -> bool:
        others = list(ways_out(case, needs, self._subject.space, self._subject.admits))
        return bool(others) and not any(
            self._is_unexplained(one, self._subject.verdict(one)) for one in others
        )


def _needs(finding: Finding, space: Space) -> Trigger:
    """The conditions of its trigger that the simplest case lacks."""
    return tuple(one for one in finding.trigger or () if not space.meets(Case(), [one]))


def _looks(verdict: Verdict) -> object:
    return symptoms_in(verdict), message_of(verdict)
