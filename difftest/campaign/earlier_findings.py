"""`EarlierFindings`: sets what the baseline and earlier runs say of one backend against what it does now."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from difftest.campaign.events import Amended, Event, Withdrawn
from difftest.campaign.recheck import (
    MOST_SECONDS,
    Recheck,
    as_found,
    failing_samples,
    recheck,
)
from difftest.case import Case
from difftest.findings.entry import Entry
from difftest.findings.finding import FIXED, FLAKY, NEW, UNREPORTED, Finding, converter_versions
from difftest.findings.register import NO_TIME, covers
from difftest.findings.signature import is_grosser
from difftest.judging.verdict import UNSUPPORTED
from difftest.judging.wording import symptom
from difftest.runtime.runner import Runner
from difftest.triage.failures import Triage
from difftest.triage.samples import samples_inside

_SPOT_CHECKS = 2  # cases inside each remembered trigger, where the search will seldom go


class EarlierFindings:
    def __init__(
        self, runner: Runner, triage: Triage, emit: Callable[[Event], None], in_focus: Callable[[Case], bool]
    ) -> None:
        self._runner = runner
        self._triage = triage
        self._register = triage.register
        self._emit = emit
        self._in_focus = in_focus
        self._stored = dict(triage.register.earlier)
        self._gone: dict[str, Recheck] = {}  # fixed, unless the rest of the run finds what is left of them
        self.entries: list[Finding] = []  # the ways to fail that the baseline has
        self._until = 0.0
        self._unchecked: list[Finding] = []  # the triggers from before the first new case

    def begin(self, baseline: Iterable[Entry], with_store: bool, until: float) -> None:
        """Each finding's own case is run in any event. Further evidence is gathered only `until` then."""
        register, self._until = self._register, until
        entries = [
            _with_stored_account(way, self._stored.get(way.id))
            for bug in baseline
            if bug.backend == self._runner.name
            for way in bug.ways
        ]
        self.entries = entries
        self._triage.unseen_entries = {
            entry.id: _afresh(entry) for entry in entries if entry.reproduces == FLAKY or entry.damages_memory
        }
        stored = [
            replace(one, known=False) for one in self._stored.values() if with_store and not one.regression
        ]
        # The unfinished come last: they may take the whole night, and the others may explain them.
        stored.sort(key=lambda finding: (not finding.complete, finding.status == FIXED))
        for finding in (*stored, *entries):
            register.earlier.setdefault(finding.id, finding)
            self._leave_open(finding, NO_TIME, out_of_time=True)
        tried: dict[str, Recheck] = {}
        for finding in (*entries, *stored):
            same = finding.id in tried and tried[finding.id].finding.case == finding.case
            if finding.id in register.open or same:
                continue
            if not (finding.known or self._in_focus(finding.case)):
                self._leave_open(finding, "its case is outside the focus of this run")
                continue
            result = tried[finding.id] = recheck(
                finding, self._runner, min(MOST_SECONDS, self._seconds_left())
            )
            self._take(result, in_baseline=any(entry.id == finding.id for entry in entries))
        for result in tried.values():
            self._follow_up(result)
        self._unchecked = self._triage.on_trust()

    def check_triggers(self) -> None:
        """Try cases inside the remembered triggers, for as long as `begin` allowed."""
        triage = self._triage
        now = dict(converter_versions(self._runner.versions))
        for finding in self._unchecked:
            if self._seconds_left() < 0:
                return
            if finding.id not in {other.id for other in triage.on_trust()}:
                continue
            if any(now.get(name, then) != then for name, then in finding.checked_with):
                triage.refit(finding.id, self._until)
                continue
            for case in itertools.islice(
                filter(self._in_focus, samples_inside(finding, self._runner)), _SPOT_CHECKS
            ):
                if self._seconds_left() < 0:
                    return
                verdict = self._runner.verdict(case)
                triage.hold_against_triggers(case, verdict, self._until)
                if verdict.failed:
                    triage.account_for(case, verdict)

    def conclude(self) -> None:
        for finding, verdict in ((result.finding, result.verdict) for result in self._gone.values()):
            if finding.id in self._register.open:
                continue
            if finding.status == UNREPORTED:
                self._withdraw(finding, None)
            else:
                changes = finding.changed_versions if finding.status == FIXED else {}
                self._register.enter(
                    replace(
                        _afresh(finding), status=FIXED, passed_with=verdict.versions, changed_versions=changes
                    )
                )

    def gone(self) -> list[Finding]:
        """The steady ways of the baseline that this run has not seen as they are written."""
        known = {way.id for way in self._register.open.values() if way.known}
        return [way for way in self.entries if way.firm and way.id not in known]

    def _seconds_left(self) -> float:
        return self._until - time.monotonic()

    def _leave_open(self, finding: Finding, reason: str, out_of_time: bool = False) -> None:
        if finding.status != FIXED:
            self._register.leave_open(finding, reason, out_of_time)

    def _take(self, result: Recheck, in_baseline: bool) -> None:
        finding, verdict, triage = result.finding, result.verdict, self._triage
        if result.shows and finding.attachment:  # its case stands for nothing, so it has no twin
            self._register.enter(_afresh(finding))
        elif result.shows and finding.complete and not self._is_anothers(result):
            twin = None if in_baseline else self._twin_of(finding)
            if twin:
                self._withdraw(finding, twin)
            else:
                known = finding.known or bool(triage.known.excusing(finding.case))
                triage.remember(replace(_afresh(finding), known=known))
        elif verdict.failed:
            self._leave_open(finding, f"its case now fails in another way: {symptom(verdict)}")
            if not (finding.required or finding.timeout or finding.attachment) or not finding.complete:
                triage.waiting[finding.case] = verdict
        elif not verdict.passed:
            self._leave_open(
                finding,
                f"{'it is now declined: ' if verdict.status == UNSUPPORTED else ''}{verdict.reason}",
                result.out_of_time,
            )
            if finding.passes and (stored := self._stored.get(finding.id)):
                self._emit(Amended(replace(stored, passes=finding.passes)))

    def _is_anothers(self, result: Recheck) -> bool:
        """Whether its case fails only by a bug that has been confirmed already."""
        finding, known = result.finding, self._triage.known
        own_error = result.verdict.error_in(finding.signature.outputs)
        doubtful = finding.status == FIXED or is_grosser(finding.signature.error, own_error)
        return doubtful and not known.unexplained(finding.case, result.verdict)

    def _twin_of(self, finding: Finding) -> str | None:
        """This bug under another id. Two that the store holds apart stay apart, unless they share a case."""
        for other in self._register.open.values():
            comparable = other.case == finding.case or (other.known and other.id not in self._stored)
            if comparable and covers(other, _afresh(finding), self._runner.declaration):
                return other.id
        return None

    def _follow_up(self, result: Recheck) -> None:
        finding, verdict, triage = result.finding, result.verdict, self._triage
        if finding.id in self._register.open or finding.id not in self._register.earlier:
            return
        if verdict.failed and not finding.complete:
            names = triage.account_for(finding.case, verdict, resumed=finding.id)
            if finding.id not in self._register.open:
                self._withdraw(finding, next(iter(names), None))
        elif verdict.passed or (verdict.failed and finding.firm and self._is_gone_behind_others(result)):
            self._look_for_remainder(result)
        elif finding.case in triage.waiting:
            triage.account_for(finding.case, verdict)

    def _is_gone_behind_others(self, result: Recheck) -> bool:
        """Its case fails by bugs that were there before, and these would not hide it."""
        finding, known = result.finding, self._triage.known
        others = known.without(*(name for name in self._register.open if name not in self._register.earlier))
        is_free = others.shows(finding, finding.case, result.verdict) is False
        return is_free and not others.unexplained(finding.case, result.verdict)

    def _look_for_remainder(self, result: Recheck) -> None:
        """A fix may reach the minimal case and not the rest of the trigger."""
        finding, triage = result.finding, self._triage
        if finding.status != FIXED:
            self._leave_open(
                finding,
                "its case passes, but there was no time to try others inside its trigger",
                out_of_time=True,
            )
            for failure in failing_samples(finding, as_found(finding, self._runner), triage.known):
                if failure and (failure.explained_by(finding) or self._in_focus(failure.case)):
                    if finding.required and not self._runner.verdict(failure.case).failed:
                        return self._leave_open(
                            finding,
                            f"other cases still fail under --require '{' and '.join(finding.required)}'",
                        )
                    triage.account_for(failure.case, failure.verdict)
                if finding.id in self._register.open or self._seconds_left() < 0:
                    return
        self._gone[finding.id] = result

    def _withdraw(self, finding: Finding, same_as: str | None) -> None:
        self._register.withdraw(finding.id)
        self._emit(Withdrawn(finding.id, same_as))


def _afresh(finding: Finding) -> Finding:
    """Without what an earlier run counted."""
    return replace(
        finding, status=NEW, failures=0, passes=0, changed_versions={}, other_backends={}, resembles=""
    )


def _with_stored_account(way: Finding, stored: Finding | None) -> Finding:
    """What the baseline says, with the store's verdict and details of the same case."""
    if not (stored and stored.complete and stored.case == way.case):
        return way
    written = (
        "triggers",
        "scope",
        "erratic",
        "known",
        "excuses",
        "part_of",
        "reproduces",
        "sequence",
        "required",
    )
    return replace(
        stored,
        **{name: getattr(way, name) for name in written},
        signature=replace(way.signature, error=way.signature.error or stored.signature.error),
        # A trigger that was found to hold under later versions need not be checked again.
        checked_with=stored.checked_with if stored.trigger == way.trigger else way.checked_with,
        flags=way.flags or stored.flags,
        rate=stored.rate or way.rate,
        options=way.options or stored.options,
    )
