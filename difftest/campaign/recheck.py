"""Does a bug that is already known still show?"""

from __future__ import annotations

from typing import Protocol

from difftest.case import Case
from difftest.errors import InvalidInput
from difftest.findings.finding import FLAKY, Pattern
from difftest.judging.signs import Sign, akin, signs_of
from difftest.judging.verdict import UNSUPPORTED, Verdict
from difftest.runtime.runner import Runner

_FLAKY_TRIES = 60


class Known(Protocol):
    """A finding or an entry of the baseline."""

    @property
    def case(self) -> Case: ...
    @property
    def pattern(self) -> Pattern: ...
    @property
    def reproduces(self) -> str | None: ...
    @property
    def sequence(self) -> tuple[Case, ...]: ...
    @property
    def required(self) -> tuple[str, ...]: ...
    @property
    def timeout(self) -> float | None: ...


def same_symptom(pattern: Pattern, verdict: Verdict) -> bool:
    """Whether a known bug's own case still fails as it did. A new release may have renamed the function."""

    def without_function(signs: frozenset[Sign]) -> set[tuple[str, ...]]:
        return {(sign.kind, *sign.where.split()[:2]) for sign in signs}

    return bool(without_function(akin(pattern.signs)) & without_function(signs_of(verdict)))


def recheck(known: Known, runner: Runner, passed_before: bool = False) -> Verdict:
    """The verdict of its own case, run in the way that brings it out."""
    try:
        required = runner.declaration.space.read_where(known.required)
        return _bring_out(known, runner.as_found(required, known.timeout), passed_before)
    except InvalidInput as error:  # such as an option that the backend no longer has
        return Verdict(UNSUPPORTED, reason=str(error))


def _bring_out(known: Known, subject: Runner, passed_before: bool) -> Verdict:
    if not known.sequence:
        for _ in range(_FLAKY_TRIES if known.reproduces == FLAKY else 1):
            verdict = subject.verdict(known.case)
            if same_symptom(known.pattern, verdict) or not (verdict.passed or verdict.failed):
                return verdict
        if passed_before:  # or each bug that was ever fixed would cost a warm-up every night
            return verdict
    # Only a new process can show that it is gone.
    return subject.fresh_verdict([*known.sequence, known.case])
