"""`Memory`: sets one backend's findings against the baseline and against earlier runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

from difftest.baseline import KnownBug
from difftest.campaign.events import Event, Found, Withdrawn
from difftest.campaign.recheck import Known, recheck, same_symptom
from difftest.errors import InvalidInput
from difftest.finding import BACK_AGAIN, FIXED, STILL_FAILING, Finding, akin, signs_of
from difftest.runtime.runner import Runner
from difftest.triage.known import Failure
from difftest.triage.ledger import Ledger
from difftest.triage.sameness import same_bug
from difftest.triage.variants import variants
from difftest.verdict import UNSUPPORTED, Verdict


class Memory:
    """Earlier runs give ids and statuses but never steer, so a seed means the same whatever the store holds."""

    def __init__(self, runner: Runner, earlier: Iterable[Finding], emit: Callable[[Event], None]) -> None:
        self._runner = runner
        self._emit = emit
        self.earlier = {finding.id: finding for finding in earlier if finding.backend == runner.name}
        self.current: dict[str, Finding] = {}  # by lasting id
        self.fixed: dict[str, Finding] = {}
        self._lasting_ids: dict[str, str] = {}

    def replay_baseline(self, baseline: Iterable[KnownBug], ledger: Ledger) -> None:
        for bug in baseline:
            if bug.backend != self._runner.name:
                continue
            verdict = self._recheck(bug)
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

    def replay_earlier(self, in_focus: Callable[[Finding], bool], baseline: Ledger) -> None:
        for finding in sorted(
            filter(in_focus, self.earlier.values()), key=lambda finding: not finding.complete
        ):
            if finding.id in self.current or finding.id in self.fixed:
                continue
            verdict = self._recheck(finding)
            if verdict.passed and not finding.complete:
                self._withdraw(finding)
            elif verdict.passed:
                if finding.status != FIXED:
                    self._mark_fixed(dataclasses.replace(finding, known=False), verdict)
            elif same_symptom(finding.pattern, verdict):
                if finding.complete and baseline.is_new(finding.case, verdict):
                    self.publish(dataclasses.replace(finding, verdict=verdict, known=False, failures=0))
                elif not finding.complete:
                    self._resume(finding, verdict)

    def publish(self, finding: Finding) -> None:
        """Report a finding of this run, under the id that it was first given."""
        if finding.id not in self._lasting_ids:
            earlier = self.earlier.get(finding.id) or (None if finding.known else self._earlier_twin(finding))
            self._lasting_ids[finding.id] = earlier.id if earlier else finding.id
        finding = dataclasses.replace(finding, id=self._lasting_ids[finding.id])
        if earlier := self.earlier.get(finding.id):
            if earlier.complete and not finding.complete:
                finding = dataclasses.replace(
                    self.current.get(earlier.id, earlier), failures=finding.failures
                )
            status = BACK_AGAIN if earlier.status == FIXED else STILL_FAILING
            finding = dataclasses.replace(
                finding, status=status, changed_versions=_changes(earlier, finding.verdict)
            )
        elif finding.known:
            finding = dataclasses.replace(finding, status=STILL_FAILING)
        self.fixed.pop(finding.id, None)
        self.current[finding.id] = finding = self.labelled(finding)
        self._emit(Found(finding))

    def labelled(self, finding: Finding) -> Finding:
        """`finding` with how it was run."""
        runner, environment = self._runner, self._runner.target.environment
        flags = ["--env", environment.name] if environment.name else []
        flags += [word for request in environment.requests for word in ("--with", request)]
        flags += (
            ["--timeout", f"{runner.pool.limits.timeout:g}"]
            if finding.verdict.kind == "timeout" and runner.pool.limits.timeout
            else []
        )
        return dataclasses.replace(
            finding,
            adapter=runner.target.spec,
            flags=tuple(flags),
            note=environment.note,
            padding=runner.declaration.padding,
        )

    def _recheck(self, known: Known) -> Verdict:
        try:
            return recheck(known, self._runner)
        except InvalidInput as error:  # such as an option that the backend no longer has
            return Verdict(UNSUPPORTED, reason=str(error))

    def _mark_fixed(self, finding: Finding, verdict: Verdict) -> None:
        changes = _changes(self.earlier[finding.id], verdict) if finding.id in self.earlier else {}
        self.fixed[finding.id] = dataclasses.replace(
            finding, status=FIXED, changed_versions=changes, failures=0
        )
        if finding.id in self.earlier:
            self._emit(Found(self.fixed[finding.id]))

    def _withdraw(self, finding: Finding) -> None:
        del self.earlier[finding.id]
        self.current.pop(finding.id, None)
        self._emit(Withdrawn(finding.id))

    def _resume(self, unfinished: Finding, verdict: Verdict) -> None:
        ledger = Ledger(
            self._runner,
            lambda draft: self.publish(dataclasses.replace(draft, id=unfinished.id)) if draft else None,
        )
        ledger.findings.update({name: finding for name, finding in self.current.items() if finding.complete})
        known = set(ledger.findings)
        first = next((name for name in ledger.absorb(unfinished.case, verdict) if name not in known), None)
        if first is None:
            self._withdraw(unfinished)
            return
        finished = dataclasses.replace(ledger.findings[first], id=unfinished.id)
        self.publish(finished)
        self.earlier[unfinished.id] = dataclasses.replace(finished, status=unfinished.status)

    def _earlier_twin(self, finding: Finding) -> Finding | None:
        """The finding of an earlier run that is this same bug, perhaps reached by another way."""
        taken = {lasting for own, lasting in self._lasting_ids.items() if own != lasting}
        candidates = [other for other in self.earlier.values() if other.id not in taken]
        signs = akin(finding.pattern.signs)
        for other in candidates:
            if other.case == finding.case and other.pattern.signs & signs:
                return other
        failure = Failure(finding.case, finding.verdict, self._runner.declaration, self._runner.space)
        for other in candidates:
            if other.id in self.current and other.complete:
                covered = finding.pattern.signs <= akin(failure.covered_by(other.pattern))
                if covered or (finding.complete and same_bug(other, finding)):
                    return other
        return None


def _changes(earlier: Finding, now: Verdict) -> dict[str, list[str | None]]:
    before = earlier.verdict.versions
    names = dict.fromkeys([*before, *now.versions])
    return {
        name: [before.get(name), now.versions.get(name)]
        for name in names
        if before.get(name) != now.versions.get(name)
    }
