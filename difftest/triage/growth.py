"""Tell an error that grows with the case from another, grosser bug."""

from __future__ import annotations

import dataclasses

from difftest.case import Case
from difftest.findings.finding import Finding
from difftest.findings.known import KnownBugs
from difftest.findings.signature import JUMP, is_grosser
from difftest.triage.moves import reseeded, simplifications
from difftest.triage.subject import Probe

_RESEEDED_NEIGHBOURS = 3


def outgrown(case: Case, probe: Probe, known: KnownBugs) -> Finding | None:
    """The known bug, with a larger error, if this minimal case differs from it by no more than growth."""
    verdict = probe(case)
    outputs = {symptom.where for symptom in known.unexplained(case, verdict)}
    if not (error := verdict.error_in(outputs)):
        return None
    for finding in known.firm():
        grown = dataclasses.replace(finding, signature=dataclasses.replace(finding.signature, error=error))
        if not is_grosser(error, finding.signature.error) or known.including(grown).unexplained(
            case, verdict
        ):
            continue
        others = known.without(finding.id)

        def error_of(other: Case, others: KnownBugs = others) -> float:
            own = {symptom.where for symptom in others.unexplained(other, probe(other))}
            return probe(other).error_in(own & outputs) or 0.0

        near = sorted(filter(error_of, simplifications(case, probe.space)), key=error_of, reverse=True)
        # A tiny case may have a tiny error by the luck of its numbers.
        near += [other for neighbour in near[:_RESEEDED_NEIGHBOURS] for other in reseeded(neighbour)]
        if any(JUMP * error_of(other) >= error for other in near):
            return grown
    return None
