"""`Ledger`: one backend's findings. Each failure is counted to a known bug, or investigated as a new one."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from difftest.case import Case
from difftest.case.edits import edited
from difftest.case.space import Space
from difftest.findings.finding import ALWAYS, FLAKY, SEQUENCE, Finding
from difftest.findings.known import KnownBugs
from difftest.findings.sameness import same_bug
from difftest.judging.signs import akin, signs_of
from difftest.judging.verdict import Verdict
from difftest.triage.investigation import Investigation
from difftest.triage.subject import Probe, Subject
from difftest.triage.trigger import undoings

# Bounds on the work for one failure. A bug that is missed here comes up again in another case.
_MOST_INVESTIGATIONS = 6
_MOST_UNDOINGS = 8
_FLAKY_REPEATS = 6
_CALM_WEIGHT_SCALE = 0.25


class Ledger:
    def __init__(
        self,
        subject: Subject,
        on_draft: Callable[[Finding | None], None] = lambda draft: None,
        on_finding: Callable[[Finding], None] = lambda finding: None,
        earlier: Iterable[Finding] = (),
    ) -> None:
        """`on_draft` follows the investigation under way. An analysis in `earlier` is not made again."""
        self.findings: dict[str, Finding] = {}
        self._subject = subject
        self._space = subject.space
        self._known = KnownBugs(self.findings, subject.declaration, subject.space)
        self._on_draft = on_draft
        self._on_finding = on_finding
        self._earlier = {finding.case: finding for finding in earlier}
        self._leads: list[tuple[Case, Verdict]] = []

    def take_lead(self, space: Space) -> Case | None:
        """A case in `space` that reduction met on its way, and that fails as no finding does."""
        while self._leads:
            case, verdict = self._leads.pop()
            if space.admits(case) and self.is_new(case, verdict):
                self._leads = [lead for lead in self._leads if signs_of(lead[1]) != signs_of(verdict)]
                return case
        return None

    def expects_failure(self, case: Case) -> bool:
        """Whether `case` meets a known trigger that other cases can avoid."""
        return any(self._known.triggers_met(case))

    def escapes(self, case: Case) -> Iterator[Case]:
        """The nearest supported case that undoes each condition of the first known trigger that is met."""
        for condition in next(filter(None, self._known.triggers_met(case)), ()):
            if other := next(filter(self._subject.admits, undoings(case, condition, self._space)), None):
                yield other

    def is_new(self, case: Case, verdict: Verdict) -> bool:
        return bool(self._known.unexplained(case, verdict))

    def explaining(self, case: Case, verdict: Verdict) -> list[Finding]:
        return self._known.explaining(case, verdict)

    def absorb(self, case: Case, verdict: Verdict) -> list[str]:
        """Account for a failure. Returns the ids of the findings that it is counted to."""
        counted = self._account_for(case, verdict)
        for identifier in counted:
            finding = self.findings[identifier]
            self.findings[identifier] = dataclasses.replace(finding, failures=finding.failures + 1)
        self._look_behind(case, verdict)
        return counted

    def _account_for(self, case: Case, verdict: Verdict) -> list[str]:
        reached = None
        for _ in range(_MOST_INVESTIGATIONS):
            if not self._known.unexplained(case, verdict):
                break
            if loose := self._loose_match(case, verdict):
                reached = loose
                break
            # Reduction may end at another bug than this case has. That one is then known, and avoided.
            before = len(self.findings)
            reached = self._investigate(case, verdict)
            if reached is None or len(self.findings) == before:
                break
            if reached.reproduces == SEQUENCE:
                # Workers are seldom fresh, so what goes wrong only in a fresh one would stay unseen.
                alone = self._subject.fresh_verdict([reached.case])
                self._account_for(reached.case, alone)
            if reached.reproduces != ALWAYS:
                break
        explaining = [finding.id for finding in self._known.explaining(case, verdict)]
        return (
            list(dict.fromkeys([*explaining, reached.id]))
            if reached and self._known.unexplained(case, verdict)
            else explaining
        )

    def _loose_match(self, case: Case, verdict: Verdict) -> Finding | None:
        """A finding without a firm trigger, if this failure behaves as that one does."""
        signs = self._known.unexplained(case, verdict)

        def fails(other: Verdict) -> bool:
            return bool(akin(signs) & signs_of(other))

        for finding in self.findings.values():
            same_kind = {sign.kind for sign in signs} <= {sign.kind for sign in finding.pattern.signs}
            if finding.pattern.data_dependent and same_kind:
                calm = edited(case, self._space, weight_scale=_CALM_WEIGHT_SCALE)
                if calm and self._subject.admits(calm) and self._subject.verdict(calm).passed:
                    return finding
            if not (akin(signs) & finding.pattern.signs or (same_kind and not verdict.fault)):
                continue
            if finding.reproduces == SEQUENCE and not fails(self._subject.fresh_verdict([case])):
                return finding
            if finding.reproduces == FLAKY and not all(
                fails(self._subject.verdict(case)) for _ in range(_FLAKY_REPEATS)
            ):
                return finding
        return None

    def _investigate(self, case: Case, verdict: Verdict) -> Finding | None:
        investigation = Investigation(
            case, verdict, self._subject, self._known, self._on_draft, self._earlier
        )
        found = investigation.run()
        self._leads += [pair for pair in investigation.met_in_reduction.items() if pair[1].failed]
        if found:
            twins = (
                other for other in self.findings.values() if other.id == found.id or same_bug(other, found)
            )
            if twin := next(twins, None):
                triggers = tuple(dict.fromkeys((*twin.pattern.triggers, *found.pattern.triggers)))
                pattern = dataclasses.replace(
                    twin.pattern, triggers=triggers, signs=twin.pattern.signs | found.pattern.signs
                )
                found = dataclasses.replace(twin, pattern=pattern)
            self.findings[found.id] = found
            self._on_finding(found)
        self._on_draft(None)
        return found

    def _look_behind(self, case: Case, verdict: Verdict) -> None:
        """Undo each condition of a known trigger. What still fails then is another bug."""
        probe = Probe(self._subject, self._subject.verdict)
        probe.verdicts[case] = verdict
        queue = deque([case])
        while queue:
            current = queue.popleft()
            if self._known.reproducing(current, probe(current)):
                continue
            for other in list(self.escapes(current)):
                if other not in probe.verdicts and probe.calls < _MOST_UNDOINGS and probe(other).failed:
                    self._account_for(other, probe(other))
                    queue.append(other)
