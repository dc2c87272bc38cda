"""The stage and project at fault, as far as the verdict alone tells."""

from __future__ import annotations

from difftest.backends.catalogue import listing_of
from difftest.backends.projects import Owner, innermost, owner_of
from difftest.backends.stages import KERAS_MODEL, ONNX_MODEL
from difftest.findings.finding import Blame, Finding


def evident_blame(finding: Finding) -> Blame | None:
    """That of a fault in the first stage, where nothing came before that could be wrong."""
    verdict = finding.verdict
    return last_stage(finding) if verdict.failed_in and set(verdict.route) <= {ONNX_MODEL} else None


def last_stage(finding: Finding, cleared: dict[str, str] | None = None) -> Blame:
    verdict, cleared = finding.verdict, cleared or {}
    evidence = next(reversed(cleared.values()), "")
    if verdict.failed_in and verdict.fault:
        return blamed(finding, innermost(verdict.failed_in, verdict.fault.location), evidence)
    # A listed route ends with its last stage. What any other adapter does after that is unknown.
    last = verdict.route[-1] if verdict.route else ""
    ends_it = owner_of(last) and last not in cleared and listing_of(finding.adapter)
    return blamed(finding, last if ends_it else finding.backend, evidence)


def blamed(finding: Finding, stage: str, evidence: str, wrong_model: bool = False) -> Blame:
    owner, fault = owner_of(stage), finding.verdict.fault
    if owner and not (wrong_model or listing_of(finding.adapter)):
        # A user's stage may bear a project's name, and still hold code of their own.
        raised_in = fault.location.partition("/")[0] if fault else ""
        owner = owner if any(raised_in in name.split("-") for name in owner.project.packages) else None
    return Blame(owner.project.name if owner else finding.backend, stage, evidence, wrong_model)


def owner_at_fault(finding: Finding) -> Owner | None:
    """None for a project that difftest does not know. Of a user's stage, only the name is known."""
    blame = finding.blame
    if not (blame and (owner := owner_of(blame.stage)) and owner.project.name == blame.project):
        return None
    if blame.stage == KERAS_MODEL and (own := owner_of(finding.adapter)) and own.project == owner.project:
        return own  # it names the framework that Keras runs on
    return owner if listing_of(finding.adapter) else Owner(owner.project, blame.stage)
