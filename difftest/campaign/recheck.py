"""Does a bug that is already known still show?"""

from __future__ import annotations

from difftest.errors import InvalidInput
from difftest.findings.baseline import KnownBug
from difftest.findings.finding import FLAKY, Finding, Pattern
from difftest.judging.signs import Sign, akin, signs_of
from difftest.judging.verdict import UNSUPPORTED, Verdict
from difftest.runtime.runner import Runner

_FLAKY_TRIES = 60


def same_symptom(pattern: Pattern, verdict: Verdict) -> bool:
    """Whether a known bug's own case still fails as it did. A new release may have renamed the function."""

    def without_function(signs: frozenset[Sign]) -> set[tuple[str, ...]]:
        return {(sign.kind, *sign.where.split()[:2]) for sign in signs}

    return bool(without_function(akin(pattern.signs)) & without_function(signs_of(verdict)))


def recheck(known: Finding | KnownBug, runner: Runner, passed_before: bool = False) -> Verdict:
    """The verdict of its own case, run in the way that brings it out."""
    try:
        required = runner.declaration.space.read_where(known.required)
        return _bring_out(known, runner.as_found(required, known.timeout), passed_before)
    except InvalidInput as error:  # such as an option that the backend no longer has
        return Verdict(UNSUPPORTED, reason=str(error))


def _bring_out(known: Finding | KnownBug, subject: Runner, passed_before: bool) -> Verdict:
    if not known.sequence:
        for _ in range(_FLAKY_TRIES if known.reproduces == FLAKY else 1):
            verdict = subject.verdict(known.case)
            if same_symptom(known.pattern, verdict) or not (verdict.passed or verdict.failed):
                return verdict
        if passed_before:  # or each bug that was ever fixed would cost a warm-up every night
            return verdict
    # Only a new process can show that it is gone.
    return subject.fresh_verdict([*known.sequence, known.case])
