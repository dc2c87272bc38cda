"""Hold a trigger that was worked out briskly against all that was seen on the way."""

from __future__ import annotations

from collections.abc import Callable

from difftest.case import Case
from difftest.case.cost import nominal_seconds
from difftest.findings.finding import Finding, Trigger
from difftest.judging.verdict import Verdict
from difftest.triage.explain import reseeded
from difftest.triage.subject import Probe


def is_borne_out(finding: Finding, probe: Probe, shows_in: Callable[[Case, Verdict], bool]) -> bool:
    """Whether a pass inside the trigger, and any that a condition rests on alone, holds on other numbers."""
    trigger = finding.pattern.triggers[0]
    free: dict[Trigger, list[Case]] = {unmet: [] for unmet in ((), *zip(trigger))}
    for case, verdict in probe.verdicts.items():
        unmet = tuple(condition for condition in trigger if not probe.space.meets(case, [condition]))
        if unmet in free and (verdict.passed or (unmet and verdict.failed and not shows_in(case, verdict))):
            free[unmet].append(case)
    doubtful = [
        min(cases, key=nominal_seconds)
        for unmet, cases in free.items()
        if cases and not (unmet and cases[1:])
    ]
    return not any(shows_in(other, probe(other)) for case in doubtful for other in reseeded(case, 1))
