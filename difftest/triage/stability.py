"""Whether a failure comes always, only after other cases, or now and then."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from difftest.case import Case
from difftest.findings.finding import ALWAYS, FLAKY, SEQUENCE
from difftest.judging.verdict import Verdict
from difftest.triage.subject import Subject

_AGREEING_RUNS = 3  # fresh processes that must agree before a failure is put down to history
_WARM_REPEATS = 8
_RATE_TRIES = 20
_MOST_TRIES_PER_CASE = 15
_SEQUENCE_PROBES = 24  # each starts a process


@dataclass(frozen=True)
class Stability:
    """How a failure reproduces, with a `judge` that brings it out where it can."""

    reproduces: str
    judge: Callable[[Case], Verdict]
    sequence: Callable[[Case], tuple[Case, ...]] = lambda case: ()
    rate: tuple[int, int] | None = None


def classify(case: Case, verdict: Verdict, fails: Callable[[Verdict], bool], subject: Subject) -> Stability:
    """For a failure that did not simply repeat."""

    def after(history: Sequence[Case]) -> bool:
        return fails(subject.fresh_verdict([*history, case]))

    def agree(history: Sequence[Case], outcome: bool) -> bool:
        return all(after(history) == outcome for _ in range(_AGREEING_RUNS - 1))

    if after(()):
        repeats = {fails(subject.verdict(case)) for _ in range(_WARM_REPEATS)}
        if len(repeats) == 1 and agree((), True):  # such as a failure that only a process's first case has
            return Stability(ALWAYS, lambda other: subject.fresh_verdict([other]))
    elif after([case]):
        if agree([case], True) and agree((), False):
            return Stability(
                SEQUENCE, lambda other: subject.fresh_verdict([other, other]), lambda other: (other,)
            )
    elif verdict.history and after(verdict.history) and agree(verdict.history, True) and agree((), False):
        history = tuple(_shorten(list(verdict.history), after))
        return Stability(
            SEQUENCE, lambda other: subject.fresh_verdict([*history, other]), lambda other: history
        )
    return _flaky(case, fails, subject)


def _shorten(history: list[Case], fails_after: Callable[[Sequence[Case]], bool]) -> list[Case]:
    """Drop ever smaller runs of earlier cases while the failure stays."""
    if len(history) > 1 and fails_after(history[-1:]):
        return history[-1:]
    budget, width = _SEQUENCE_PROBES, math.ceil(len(history) / 2)
    while budget and width and len(history) > 1:
        start = 0
        while budget and start < len(history) and len(history) > 1:
            shorter = history[:start] + history[start + width :]
            budget -= 1
            if shorter and fails_after(shorter):
                history = shorter
            else:
                start += width
        width = min(width // 2, math.ceil(len(history) / 2))
    return history


def measure_rate(case: Case, fails: Callable[[Verdict], bool], subject: Subject) -> tuple[int, int]:
    return sum(fails(subject.verdict(case)) for _ in range(_RATE_TRIES)), _RATE_TRIES


def _flaky(case: Case, fails: Callable[[Verdict], bool], subject: Subject) -> Stability:
    failures, tries = measure_rate(case, fails, subject)
    # Enough tries that a case which has the bug shows it 98 times in 100.
    patience = min(_MOST_TRIES_PER_CASE, math.ceil(4 * tries / max(1, failures)))

    def any_failure(other: Case) -> Verdict:
        for _ in range(patience):
            verdict = subject.verdict(other)
            if fails(verdict):
                break
        return verdict

    return Stability(FLAKY, any_failure, rate=(failures, tries))
