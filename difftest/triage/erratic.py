"""A bug whose symptom changes with sizes that it does not need, as one that reads past a buffer does.

Where each symptom shows follows no rule. So all of them get one trigger: where the bug shows at all.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from difftest.case import Case, switched_on
from difftest.case.axes import SIZE_NAMES
from difftest.case.conditions import is_erratic
from difftest.findings.finding import Finding, Trigger
from difftest.findings.known import KnownBugs, may_hide
from difftest.judging.symptoms import Symptom, symptoms_in
from difftest.triage.evidence import Effort, Evidence
from difftest.triage.reduce import reduce
from difftest.triage.subject import Probe

_LEAST_CHANGES = 2  # a second bug may take over above one size, but seldom above two, or in two ways


def known_region(finding: Finding, probe: Probe, known: KnownBugs) -> Trigger | None:
    """That of an erratic bug which needs the same features, if the case lies inside it."""
    alike = (
        one for one in known.firm() if one.erratic and switched_on(one.case) == switched_on(finding.case)
    )
    return next(filter(None, (one.trigger_met_by(finding.case, probe.space) for one in alike)), None)


def region_if_erratic(finding: Finding, trigger: Trigger, probe: Probe, known: KnownBugs) -> Trigger | None:
    """`trigger` was fitted to the neighbours of its case, which `probe` has run."""
    if region := _region_of_any_symptom(finding, probe, known):
        return region
    if finding.damages_memory and any(map(is_erratic, trigger)):
        # What lies near the damage decides whether the process survives it, so a pass says little.
        return replace(finding, triggers=(trigger,)).triggers_without_sizes[0] or None
    return None


def _region_of_any_symptom(finding: Finding, probe: Probe, known: KnownBugs) -> Trigger | None:
    evidence = _AnySymptom(finding, probe, known, finding)
    changes: dict[str, set[frozenset[Symptom]]] = defaultdict(set)
    for case, verdict in list(probe.verdicts.items()):
        differing = [name for name in SIZE_NAMES if getattr(case, name) != getattr(finding.case, name)]
        is_larger = len(differing) == 1 and getattr(case, differing[0]) > getattr(finding.case, differing[0])
        if is_larger and switched_on(case) == switched_on(finding.case) and evidence.fails_otherwise(case):
            changes[differing[0]].add(symptoms_in(verdict))
    if max([len(changes), *map(len, changes.values())]) < _LEAST_CHANGES:
        return None

    def fails(case: Case) -> bool:
        return switched_on(case) == switched_on(finding.case) and bool(evidence.glance(case))

    smallest = replace(finding, case=reduce(finding.case, fails, probe.space))
    evidence = _AnySymptom(smallest, probe, known, finding)
    evidence.table[finding.case] = True
    evidence.explore()
    (region,) = evidence.triggers()
    # Where nothing passes, the other symptoms may as well be those of a bug that is everywhere.
    return region if region and probe.space.meets(finding.case, region) else None


class _AnySymptom(Evidence):
    def __init__(self, centre: Finding, probe: Probe, others: KnownBugs, found: Finding) -> None:
        super().__init__(centre, probe, others, Effort.BRISK)
        self._found = found
        self._beside = symptoms_in(probe(found.case)) - found.signature.symptoms

    def glance(self, case: Case | None) -> bool | None:
        return bool(case and self.fails_otherwise(case)) or super().glance(case)

    def fails_otherwise(self, case: Case) -> bool:
        """Whether it has a symptom in place of this one, and no bug from elsewhere accounts for that."""
        verdict = self._probe(case)
        if not symptoms_in(verdict) - self._beside or may_hide(case, self._found):
            return False
        features = switched_on(self._found.case)
        is_from_elsewhere = any(
            switched_on(other.case) != features or other.trigger_met_by(self._found.case, self._space) is None
            for other in self._others.explaining(case, verdict)
        )
        return not (is_from_elsewhere or self._others.shows(self._found, case, verdict))
