"""Whether a failure comes always, only after other cases, or now and then."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from difftest.case import Case
from difftest.findings.finding import ALWAYS, SEQUENCE
from difftest.findings.known import KnownBugs
from difftest.judging.symptoms import Symptom, akin, symptoms_in
from difftest.judging.verdict import Verdict
from difftest.triage.subject import Subject

_AGREEING_RUNS = 5  # fresh processes that must agree before a failure is put down to history
_WARM_REPEATS = 8
_SEQUENCE_PROBES = 24  # each starts a process


@dataclass(frozen=True)
class Stability:
    """How a failure reproduces, with a `judge` that brings it out where it can."""

    reproduces: str
    judge: Callable[[Case], Verdict]
    sequence: Callable[[Case], tuple[Case, ...]] = lambda case: ()


def steady_symptoms(first: Verdict, second: Verdict) -> frozenset[Symptom]:
    """What is wrong in two verdicts of one case, with the same numbers in both."""

    def same_numbers(output: str) -> bool:
        one, other = first.actual.get(output), second.actual.get(output)
        if one is None or other is None:
            return True
        error = next((wrong.error for wrong in first.mismatches if wrong.output == output), None)
        # A threaded sum may round in another way each time.
        slack = error / 10 if error else 1e-3
        return one.shape == other.shape and np.allclose(one, other, rtol=1e-4, atol=slack, equal_nan=True)

    return frozenset(
        symptom for symptom in symptoms_in(first) & akin(symptoms_in(second)) if same_numbers(symptom.where)
    )


def verdict_past_history(case: Case, subject: Subject, known: KnownBugs) -> Verdict:
    """What earlier cases left in a process may hide another bug, which a fresh process shows."""
    if not known.may_fail_by_history(case):
        verdict = subject.verdict(case)
        if all(finding.reproduces != SEQUENCE for finding in known.explaining(case, verdict)):
            return verdict
    return subject.fresh_verdict([case])


def classify(
    case: Case, verdict: Verdict, fails: Callable[[Verdict], bool], subject: Subject
) -> Stability | None:
    """For a failure that did not simply repeat. None if no history of the process accounts for it."""

    def after(history: Sequence[Case]) -> bool:
        return fails(subject.fresh_verdict([*history, case]))

    if fails(alone := subject.fresh_verdict([case])):
        repeats = {fails(subject.verdict(case)) for _ in range(_WARM_REPEATS)}
        others = (subject.fresh_verdict([case]) for _ in range(_AGREEING_RUNS - 1))
        if len(repeats) == 1 and all(fails(other) and steady_symptoms(alone, other) for other in others):
            # Such as a failure that only a process's first case has.
            return Stability(ALWAYS, lambda other: subject.fresh_verdict([other]))
    elif repetition := on_repetition(case, fails, subject):
        return repetition
    elif verdict.history and _is_needed(verdict.history, after):
        history = tuple(_shorten(list(verdict.history), after))
        return Stability(
            SEQUENCE, lambda other: subject.fresh_verdict([*history, other]), lambda other: history
        )
    return None


def on_repetition(case: Case, fails: Callable[[Verdict], bool], subject: Subject) -> Stability | None:
    """None unless `case` fails the second time in a process, and not the first."""
    if not _is_needed([case], lambda history: fails(subject.fresh_verdict([*history, case]))):
        return None
    return Stability(SEQUENCE, lambda other: subject.fresh_verdict([other, other]), lambda other: (other,))


def _is_needed(history: Sequence[Case], fails_after: Callable[[Sequence[Case]], bool]) -> bool:
    return all(fails_after(history) and not fails_after(()) for _ in range(_AGREEING_RUNS))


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
