"""Reduce, and fit a trigger to, what is no failure of one backend: a refusal, or a change of behaviour."""

from __future__ import annotations

from collections.abc import Callable

from difftest.case import Case
from difftest.findings.finding import Finding, Trigger
from difftest.findings.known import KnownBugs, may_hide
from difftest.findings.signature import Signature
from difftest.judging.verdict import UNSUPPORTED
from difftest.triage.evidence import Effort, Evidence
from difftest.triage.reduce import reduce
from difftest.triage.subject import Probe
from difftest.triage.trigger import Table, fit_triggers

Shows = Callable[[Case], bool | None]  # None if the case cannot tell


def reduced_with_trigger(
    case: Case, shows: Shows, probe: Probe, seen: Table | None = None
) -> tuple[Case, Trigger]:
    """`shows` is asked only about supported cases, and should cache. The trigger fits `seen` too."""
    minimal = reduce(case, lambda other: probe.subject.admits(other) and bool(shows(other)), probe.space)
    evidence = _Asking(minimal, shows, probe)
    evidence.explore()
    return minimal, fit_triggers(minimal, {**(seen or {}), **evidence.table}, probe.space)[0]


class _Asking(Evidence):
    def __init__(self, minimal: Case, shows: Shows, probe: Probe) -> None:
        centre = Finding("", "", minimal, probe(minimal), Signature(frozenset()))
        super().__init__(centre, probe, KnownBugs({}, probe.subject.declaration), Effort.BRISK)
        self._shows = shows

    def glance(self, case: Case | None) -> bool | None:
        if case is None or not self._probe.subject.admits(case) or may_hide(case, self._finding):
            return None
        self._probe(case)
        return self._shows(case)

    def _needs_no_luck(self) -> bool:
        return super()._needs_no_luck() or self._finding.verdict.status == UNSUPPORTED
