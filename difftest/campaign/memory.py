"""`Memory`: sets one backend's findings against the baseline and against earlier runs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable

from difftest.campaign.events import Event, Found, StillFixed, Withdrawn
from difftest.campaign.recheck import recheck, same_symptom
from difftest.findings.baseline import KnownBug
from difftest.findings.finding import BACK_AGAIN, FIXED, NEW, STILL_FAILING, UNREPORTED, Finding
from difftest.findings.twins import joined, twin_of
from difftest.judging.signs import signs_of
from difftest.judging.variants import variants
from difftest.judging.verdict import Verdict
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits
from difftest.triage.ledger import Ledger


class Memory:
    """Earlier runs give ids and statuses. Their bugs steer nothing until this run meets them again."""

    def __init__(self, runner: Runner, earlier: Iterable[Finding], emit: Callable[[Event], None]) -> None:
        self._runner = runner
        self._emit = emit
        self.earlier = {finding.id: finding for finding in earlier if finding.backend == runner.name}
        self.current: dict[str, Finding] = {}  # by lasting id
        self.fixed: dict[str, Finding] = {}
        self._lasting_ids: dict[str, str] = {}
        # A bug may be met as a replay and again as a reduction. By lasting id, then by the id it came with.
        self._accounts: dict[str, dict[str, Finding]] = {}

    def replay_baseline(self, baseline: Iterable[KnownBug], ledger: Ledger) -> None:
        changed = []
        for bug in baseline:
            if bug.backend != self._runner.name:
                continue
            verdict = recheck(bug, self._runner)
            variant = variants().get(bug.pattern.variant or "")
            described = Finding(
                bug.id,
                bug.backend,
                bug.case,
                verdict,
                bug.pattern,
                minimal=True,
                reproduces=bug.reproduces,
                sequence=bug.sequence,
                diagnosis=variant.description if variant else None,
            )
            earlier = self.earlier.get(bug.id)
            finding = dataclasses.replace(
                earlier if earlier and earlier.case == bug.case else described,
                known=True,
                pattern=bug.pattern,
            )
            if verdict.passed:
                self._mark_fixed(finding, verdict)
            elif same_symptom(bug.pattern, verdict):
                renamed = signs_of(verdict) if verdict.fault else frozenset()
                pattern = dataclasses.replace(bug.pattern, signs=bug.pattern.signs | renamed)
                ledger.findings[bug.id] = dataclasses.replace(
                    finding, verdict=verdict, pattern=pattern, failures=0
                )
                self.publish(ledger.findings[bug.id])
            elif verdict.failed and not (bug.required or bug.timeout):
                changed.append((bug.case, verdict))
        for case, verdict in changed:  # an entry's own case that now fails in another way is a new bug
            ledger.absorb(case, verdict)

    def replay_earlier(self, in_focus: Callable[[Finding], bool], baseline: Ledger) -> None:
        # Unfinished ones last: they may take the whole night, and the others may explain them.
        for finding in sorted(filter(in_focus, self.earlier.values()), key=lambda known: not known.complete):
            if finding.id in self.current or finding.id in self.fixed:
                continue
            verdict = recheck(finding, self._runner, passed_before=finding.status == FIXED)
            if same_symptom(finding.pattern, verdict):
                if not baseline.is_new(finding.case, verdict):
                    self._withdraw(finding, baseline.explaining(finding.case, verdict))
                elif finding.complete:
                    self.publish(dataclasses.replace(finding, verdict=verdict, known=False, failures=0))
                else:
                    self._resume(finding, verdict)
            elif finding.status == UNREPORTED and (verdict.passed or verdict.failed):
                self._withdraw(finding, [])
            elif verdict.passed:
                self._mark_fixed(dataclasses.replace(finding, known=False), verdict)

    def publish(self, finding: Finding) -> None:
        """Report a finding of this run, under the id that it was first given."""
        lasting = self._lasting_id(finding)
        accounts = self._accounts.setdefault(lasting, {})
        if (previous := accounts.get(finding.id)) and previous.complete and not finding.complete:
            finding = dataclasses.replace(previous, failures=finding.failures)
        accounts[finding.id] = finding
        earlier = self.earlier.get(lasting)
        # It keeps its case from night to night, with tonight's analysis of that case if there is one.
        case = self.current.get(lasting, earlier or finding).case
        ordered = sorted(accounts.values(), key=lambda account: (account.case != case, account.id == lasting))
        if earlier and earlier.complete and not any(account.complete for account in ordered):
            ordered = [dataclasses.replace(earlier, known=finding.known)]
        finding = dataclasses.replace(
            functools.reduce(lambda first, second: joined(first, second, self._runner.declaration), ordered),
            id=lasting,
            failures=sum(account.failures for account in accounts.values()),
            status=_status(finding, earlier),
            changed_versions=earlier.changes_to(finding.verdict.versions) if earlier else {},
            passed_with={},
        )
        self.fixed.pop(lasting, None)
        self.current[lasting] = finding = self.labelled(finding)
        self._emit(Found(finding))

    def labelled(self, finding: Finding) -> Finding:
        """`finding` with how it was run."""
        runner, environment = self._runner, self._runner.target.environment
        flags = ["--env", environment.name] if environment.name else []
        flags += [word for request in environment.requests for word in ("--with", request)]
        if finding.verdict.kind in ("timeout", "flood") and (
            timeout := runner.limits.timeout or finding.timeout
        ):
            flags += ["--timeout", f"{timeout:g}"]
        if finding.verdict.kind == "memory" and runner.limits.memory != Limits.memory:
            flags += ["--max-memory", f"{runner.limits.memory / 2**20:g}MB"]
        return dataclasses.replace(
            finding,
            adapter=runner.target.spec,
            flags=tuple(flags),
            note=environment.note,
            padding=runner.declaration.padding,
        )

    def _mark_fixed(self, finding: Finding, verdict: Verdict) -> None:
        earlier = self.earlier.get(finding.id)
        finding = dataclasses.replace(finding, status=FIXED, failures=0, passed_with=verdict.versions)
        if earlier and earlier.status == FIXED:
            self._emit(StillFixed(finding))
        elif earlier:
            finding = dataclasses.replace(finding, changed_versions=earlier.changes_to(verdict.versions))
            self._emit(Found(finding))
        if finding.known or not (earlier and earlier.status == FIXED):  # a stale baseline is told every time
            self.fixed[finding.id] = finding

    def _withdraw(self, finding: Finding, explaining: list[Finding]) -> None:
        del self.earlier[finding.id]
        for table in (self.current, self._accounts, self._lasting_ids):
            table.pop(finding.id, None)
        self._emit(Withdrawn(finding.id, explaining[0].id if explaining else None))

    def _resume(self, unfinished: Finding, verdict: Verdict) -> None:
        def note(draft: Finding | None) -> None:
            if draft and not finished:
                self.publish(dataclasses.replace(draft, id=unfinished.id))

        def finish(finding: Finding) -> None:
            if finding.id not in known:
                note(finding)
                finished.append(finding)

        finished: list[Finding] = []
        known = {name: finding for name, finding in self.current.items() if finding.complete}
        ledger = Ledger(self._runner, note, finish)
        ledger.findings.update(known)
        counted = ledger.absorb(unfinished.case, verdict)
        if not finished:
            self._withdraw(unfinished, [known[name] for name in counted if name in known])

    def _lasting_id(self, finding: Finding) -> str:
        if finding.id not in self._lasting_ids:
            twin = self.earlier.get(finding.id)
            if twin is None and not finding.known:
                # A trigger counts only if its bug has shown again tonight.
                others = (
                    self.current.get(name) or dataclasses.replace(other, status=FIXED)
                    for name, other in self.earlier.items()
                )
                twin = twin_of(finding, others, self._runner.declaration)
            self._lasting_ids[finding.id] = twin.id if twin else finding.id
        return self._lasting_ids[finding.id]


def _status(finding: Finding, earlier: Finding | None) -> str:
    if earlier is None or earlier.status == UNREPORTED:
        return STILL_FAILING if finding.known else NEW
    return BACK_AGAIN if earlier.status == FIXED else STILL_FAILING
