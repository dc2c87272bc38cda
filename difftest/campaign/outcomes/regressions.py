"""Findings for recorded cases that are now refused, or have got worse behind a known bug."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from difftest.campaign.events import Event, Withdrawn
from difftest.campaign.outcomes.replaying import RecordReplay, Replayed
from difftest.case import Case, has_extreme_numbers
from difftest.case.conditions import phrase
from difftest.findings.finding import ALWAYS, FIXED, Finding, Regression, Trigger, mint_id
from difftest.findings.outcome import REFUSED, UNSTEADY, CaseOutcome, Change, change_between
from difftest.findings.register import NO_TIME
from difftest.findings.signature import Signature, message_of
from difftest.judging.judge import as_a_failure
from difftest.judging.symptoms import symptoms_in
from difftest.judging.verdict import Verdict
from difftest.runtime.worker import Stopped
from difftest.triage.evidence import MOST_TRIGGERS
from difftest.triage.failures import Triage
from difftest.triage.moves import complexity, simplifications
from difftest.triage.predicates import reduced_with_trigger
from difftest.triage.subject import Probe
from difftest.triage.trigger import fit_triggers

_MOST_DOUBTS = 3  # simpler cases that are tried in place of the one that was confirmed


class Regressions:
    def __init__(self, replay: RecordReplay, triage: Triage) -> None:
        self._replay, self._triage, self._runner = replay, triage, replay.runner
        self._space = replay.runner.space
        self._probe = Probe(self._runner, self._runner.verdict)
        self._probe.verdicts.update({case: one.verdict for case, one in replay.replayed.items()})

    def enter(self, changes: Sequence[Replayed]) -> None:
        """One finding for each kind of outcome. It is entered even if there is no time to reduce it."""
        register, groups = self._triage.register, defaultdict(list)
        for one in filter(self._is_hidden, changes):
            groups[one.now.kind].append(one)
        for group in groups.values():
            if finding := self._finding(group):
                cases = {one.case for one in group}
                earlier = (
                    other.id
                    for other in register.earlier.values()
                    if other.regression
                    and other.id not in register.open
                    and cases & {*other.regression.cases}
                )
                register.enter(replace(finding, id=next(earlier, None) or register.free_id(finding.id)))

    def _is_hidden(self, one: Replayed) -> bool:
        """Whether it is a regression that no other finding reports."""
        if not (one.change and one.change.is_regression):
            return False
        if one.change == Change.NEWLY_REFUSED:
            return True
        known, found = self._triage.known, self._triage.register.open.values()
        judged = known.judged(one.case, one.verdict)
        is_excused = bool(one.counted_to) or not known.unexplained(one.case, one.verdict)
        new = (way for way in found if not (way.known or way.regression))
        return is_excused and not any(way.id in one.counted_to or judged.is_part_of(way) for way in new)

    def _finding(self, group: list[Replayed]) -> Finding | None:
        group.sort(key=lambda one: (one.change == Change.CHANGED, complexity(one.case, self._space)))
        lead = next((one for one in group if one.confirmed), None)
        finding = self._from_the_record(lead or group[0], group, confirmed=bool(lead))
        with contextlib.suppress(Stopped):
            if not (lead := next(filter(self._replay.is_real, group[:_MOST_DOUBTS]), lead)):
                return None
            finding = self._from_the_record(lead, group, confirmed=True)
            finding = self._reduced(finding, lead, group)
        if finding.verdict.fault and finding.verdict.fault.exception == "Unsupported":
            finding = replace(finding, required=(phrase(finding.trigger or ()) or "layers >= 1",))
        return replace(finding, id=mint_id(finding.backend, finding.case, finding.verdict))

    def _from_the_record(self, lead: Replayed, group: list[Replayed], confirmed: bool) -> Finding:
        unchanged = [one.case for one in self._replay.replayed.values() if not one.change]
        if violations := self._space.violations(lead.case):
            triggers: tuple[Trigger, ...] = (tuple(one.negated() for one in violations),)
        else:
            triggers = self._fitted(lead.case, group, unchanged, MOST_TRIGGERS)
        others = (one.case for one in group if one is not lead)
        regression = Regression(lead.was, (lead.case, *others), self._replay.record.versions)
        return replace(
            _account(self._runner.name, lead.case, lead.verdict),
            triggers=triggers,
            regression=regression,
            reproduces=ALWAYS if confirmed else None,
        )

    def _fitted(self, case: Case, group: list[Replayed], free: list[Case], most: int) -> tuple[Trigger, ...]:
        table = dict.fromkeys(free, False) | {one.case: True for one in group}
        return fit_triggers(case, table, self._space, most=most)

    def _reduced(self, finding: Finding, lead: Replayed, group: list[Replayed]) -> Finding:
        """Only the record says what a case used to do, so reduction must keep off the old failures."""
        probe, replayed = self._probe, self._replay.replayed
        if lead.change == Change.CHANGED or not self._runner.admits(lead.case):
            simpler = simplifications(lead.case, self._space)
            is_ruled_out = (
                not replayed[one].change if one in replayed else not probe(one).failed for one in simpler
            )
            return replace(finding, minimal=self._runner.admits(lead.case) and all(is_ruled_out))
        old = [one.case for one in replayed.values() if one.was.kind == lead.now.kind]
        (guard,) = self._fitted(lead.case, group, old, 1)

        def shows(case: Case) -> bool | None:
            now = CaseOutcome.of(probe(case))
            if not self._runner.admits(case) or now.is_borderline:
                return None
            if now.kind == lead.now.kind:
                return self._space.meets(case, guard)
            return False if probe(case).actual else None

        passing = {case: False for case, one in replayed.items() if one.verdict.passed}
        case, trigger = reduced_with_trigger(lead.case, shows, probe, passing)
        rest = (other for other in finding.triggers if not self._space.meets(case, other))
        account = _account(finding.backend, case, probe(case))
        is_whole = account.has_rough_trigger or all(self._space.meets(one.case, trigger) for one in group)
        return replace(
            finding,
            **{name: getattr(account, name) for name in ("case", "verdict", "signature")},
            triggers=(trigger, *(() if is_whole else rest)),
            minimal=True,
            shrink_calls=probe.calls,
        )


def _account(backend: str, case: Case, verdict: Verdict) -> Finding:
    is_refused = CaseOutcome.of(verdict).outcome == REFUSED
    verdict = as_a_failure(verdict) if is_refused else verdict
    signature = Signature(
        symptoms_in(verdict),
        message_of(verdict),
        verdict.error_in(verdict.outputs),
        data_dependent=has_extreme_numbers(case) and not verdict.fault,
    )
    return Finding("", backend, case, verdict, signature)


def settle_earlier(replay: RecordReplay | None, triage: Triage, emit: Callable[[Event], None]) -> None:
    """Say what became of each such finding of earlier runs that this run has not made again."""
    register = triage.register
    for finding in list(register.earlier.values()):
        if not finding.regression or finding.status == FIXED or finding.id in register.open:
            continue
        case, was = finding.regression.cases[0], finding.regression.was
        recorded = replay and replay.record.outcomes.get(case)
        still_holds = recorded and recorded.outcome == was.outcome and not change_between(was, recorded)
        again = replay and replay.replayed.get(case)
        if again and still_holds and again.now.outcome == UNSTEADY:
            register.leave_open(finding, "its case gave no steady outcome")
        elif replay and still_holds and not again:
            is_due = case in replay.left
            register.leave_open(finding, NO_TIME if is_due else "this run did not replay its case", is_due)
        elif still_holds and again and not (again.change and again.change.is_regression):
            register.enter(replace(finding, status=FIXED, failures=0, passed_with=again.verdict.versions))
        else:  # it was accepted, or another finding reports it now
            register.withdraw(finding.id)
            emit(Withdrawn(finding.id))
