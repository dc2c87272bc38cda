"""`RecordReplay`: runs a backend's recorded cases, and tells which have changed."""

from __future__ import annotations

import random
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from difftest.campaign.outcomes.recording import may_hang
from difftest.campaign.outcomes.trying import is_confirmed, verdicts_of
from difftest.case import Case
from difftest.findings.finding import Finding
from difftest.findings.outcome import UNSTEADY, CaseOutcome, Change, change_between
from difftest.findings.outcome_record import OutcomeRecord
from difftest.judging.verdict import Verdict
from difftest.runtime.runner import Runner
from difftest.triage.failures import Triage


@dataclass(frozen=True)
class Replayed:
    case: Case
    verdict: Verdict
    was: CaseOutcome
    now: CaseOutcome
    change: Change | None
    counted_to: tuple[str, ...] = ()  # the findings that account for its failure
    confirmed: bool = False

    @property
    def kind(self) -> tuple[object, ...]:
        return self.change, self.now.kind


class RecordReplay:
    def __init__(
        self,
        record: OutcomeRecord,
        runner: Runner,
        triage: Triage,
        in_focus: Callable[[Case], bool],
        seed: int,
    ) -> None:
        self.record = record.for_space(runner.declaration.space)
        self.runner = runner.as_declared()
        self.replayed: dict[Case, Replayed] = {}
        self._recorded, self._triage = len(record.outcomes), triage
        self._confirmed: set[tuple[object, ...]] = set()
        cases = [case for case, was in self.record.outcomes.items() if was.outcome != UNSTEADY]
        self._unsteady = len(self.record.outcomes) - len(cases)
        self.left = deque(filter(in_focus, cases))
        self._outside_the_focus = len(cases) - len(self.left)
        random.Random(seed).shuffle(self.left)  # so that short runs do not all reach the same few

    def run(self, until: float) -> None:
        """It may be called again for the rest."""
        while self.left and time.monotonic() < until:
            self.runner.activity.detail = f"{len(self.left)} to go"
            found = list(self._triage.register.open.values())
            batch = list(self.left)[: self.runner.pool.workers]
            quick = [case for case in batch if not may_hang(case, found, self.runner.space)]
            for case, verdict in list(verdicts_of(self.runner, quick)):
                self._note(case, verdict)
            for _ in batch:
                self.left.popleft()

    def changes(self, gone: Sequence[Finding]) -> list[Replayed]:
        """`gone` are the baseline's ways that no longer show. A known bug that one hid is no regression."""
        known, changes = self._triage.known, []
        kept = {one.was.kind for one in self.replayed.values() if one.was.fault and not one.change}
        for one in self.replayed.values():
            if one.change == Change.REWORDED and one.was.kind in kept:  # other cases still give the old error
                one = replace(one, change=Change.CHANGED)
            is_known = one.change == Change.CHANGED and not known.unexplained(one.case, one.verdict)
            if is_known and any(map(known.judged(one.case, one.verdict).lies_within, gone)):
                one = replace(one, change=Change.PARTLY_FIXED)
            changes += [one] if one.change else []
        return changes

    def is_real(self, one: Replayed) -> bool:
        change = change_between(one.was, one.now)
        return one.confirmed or bool(change and is_confirmed(change, one.was, one.case, self.runner))

    def counts(self, changes: Sequence[Replayed]) -> dict[str, int]:
        counts = Counter(one.change.value for one in changes if one.change)
        unjudged = self._unsteady + sum(one.now.outcome == UNSTEADY for one in self.replayed.values())
        reached = len(self.replayed) + self._unsteady + self._outside_the_focus
        return {
            "cases": self._recorded,
            "unchanged": len(self.replayed) + self._unsteady - unjudged - len(changes),
            "unsteady": unjudged,
            "outside the focus": self._outside_the_focus,
            "not reached": self._recorded - reached,
            **counts,
        }

    def _note(self, case: Case, verdict: Verdict) -> None:
        was, now = self.record.outcomes[case], CaseOutcome.of(verdict)
        one = self.replayed[case] = Replayed(case, verdict, was, now, change_between(was, now))
        if verdict.failed:
            one = replace(one, counted_to=tuple(self._triage.account_for(case, verdict)))
            self.replayed[case] = one
        open_now = self._triage.register.open
        is_reported = any(not open_now[name].known for name in one.counted_to)
        # Once one is confirmed, those like it are taken at their word. Each would cost several processes.
        if one.change and one.kind not in self._confirmed and not is_reported:
            if self.is_real(one):
                self._confirmed.add(one.kind)
                self.replayed[case] = replace(one, confirmed=True)
            else:
                self.replayed[case] = replace(one, change=None, now=CaseOutcome(UNSTEADY))
