"""The smallest case in which a bug does visible harm. Reduction often goes past it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from difftest.case import Case
from difftest.case.edits import edited
from difftest.findings.finding import ALWAYS, Finding
from difftest.findings.known import KnownBugs
from difftest.judging.verdict import Mismatch, Verdict
from difftest.runtime.runner import Runner

# In each, the sizes all differ, so that no axes can be confused.
LARGER = (
    {"hidden_size": 5, "input_size": 4, "steps": 6, "batch": 3},
    {"hidden_size": 16, "input_size": 8, "steps": 9, "batch": 2},
)
_CLEAR_MARGIN = 100  # tolerances. A maintainer takes a smaller error for rounding
_NEGLIGIBLE = 1e-9  # a relative error far below what a step in float32 would leave


def enlarged(case: Case, finding: Finding, runner: Runner, sizes: Mapping[str, int]) -> Case:
    """With each size as near to these as the backend and the finding's triggers allow."""

    def is_allowed(other: Case) -> bool:
        return runner.admits(other) and finding.trigger_met_by(other, runner.space) is not None

    for name, most in sizes.items():
        larger = [edited(case, runner.space, **{name: size}) for size in range(most, getattr(case, name), -1)]
        case = next(filter(is_allowed, filter(None, larger)), case)
    return case


def shows_harm(verdict: Verdict) -> bool:
    return bool(verdict.fault) or any(map(_is_harmful, verdict.mismatches))


def is_negligible(verdict: Verdict) -> bool:
    return verdict.kind == "value" and (verdict.error_in(verdict.outputs) or 1) < _NEGLIGIBLE


def _is_harmful(mismatch: Mismatch) -> bool:
    if mismatch.shapes:
        actual, expected = ([size for size in shape if size != 1] for shape in mismatch.shapes)
        return actual != expected  # or else only axes of size 1 differ, and the numbers may all be there
    return not (mismatch.error and mismatch.tolerance) or mismatch.error >= _CLEAR_MARGIN * mismatch.tolerance


def showing_harm(finding: Finding, subject: Runner, others: KnownBugs) -> Finding:
    """The finding with that case and its verdict, or as it is if no larger case shows more."""
    if (
        shows_harm(finding.verdict)
        or finding.reproduces != ALWAYS
        or finding.attachment
        or finding.regression
    ):
        return finding

    signature = dataclasses.replace(finding.signature, error=None, distortion=None)
    of_any_size = dataclasses.replace(finding, signature=signature)  # a larger error is what is wanted

    def harmed(case: Case | None) -> Finding | None:
        if not case or case == finding.case or finding.trigger_met_by(case, subject.space) is None:
            return None
        verdict = subject.fresh_verdict([case])
        shown = dataclasses.replace(finding, case=case, verdict=verdict)
        return shown if others.shows(of_any_size, case, verdict) and shows_harm(shown.verdict) else None

    larger = (enlarged(finding.case, finding, subject, sizes) for sizes in LARGER)
    if not (shown := next(filter(None, map(harmed, larger)), None)):
        return finding
    for name in LARGER[0]:
        least = getattr(finding.case, name)
        sizes = (size for size in (least, least + 1, least + 2) if size < getattr(shown.case, name))
        smaller = (edited(shown.case, subject.space, **{name: size}) for size in sizes)
        shown = next(filter(None, map(harmed, smaller)), shown)
    return shown
