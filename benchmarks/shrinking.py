"""Converter calls to reduce a failure, beside Hypothesis's own shrinker on the same strategy and failure."""

from __future__ import annotations

import contextlib
import statistics

import hypothesis

from benchmarks.faults import FAULTS, with_faults
from benchmarks.local import LocalSubject
from difftest.case import Case
from difftest.judging.verdict import Verdict
from difftest.strategies import cases
from difftest.triage.failures import Triage
from difftest.triage.moves import complexity

SEEDS = range(3)
MOST_RATIO = 0.6


def _plain_given(subject: LocalSubject, seed: int) -> dict[Case, Verdict]:
    """The distinct cases that a plain test is called with, from its first failure on."""
    calls: dict[Case, Verdict] = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=600,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases(subject.backend))
    def test(case: Case) -> None:
        verdict = calls.get(case) or subject.verdict(case)
        if calls or verdict.failed:
            calls[case] = verdict
        assert not verdict.failed

    with contextlib.suppress(AssertionError):
        test()
    return calls


def main() -> bool:
    theirs, theirs_to_best, ours, trigger, no_larger = [], [], [], [], 0
    for name in FAULTS:
        subject = LocalSubject(with_faults(name))
        for seed in SEEDS:
            calls = _plain_given(subject, seed)
            first = next(iter(calls), Case())
            if first == Case():  # not found, or nothing to shrink
                continue
            best = min(
                (case for case in calls if calls[case].failed),
                key=lambda case: complexity(case, subject.space),
            )
            triage = Triage(subject)
            triage.absorb(first, calls[first])
            finding = next(iter(triage.register.open.values()))
            theirs.append(len(calls) - 1)
            theirs_to_best.append(list(calls).index(best))
            ours.append(finding.shrink_calls)
            trigger.append(finding.trigger_calls)
            # The seed is no part of a case's size.
            if complexity(finding.case, subject.space)[:-1] <= complexity(best, subject.space)[:-1]:
                no_larger += 1
            else:
                print(f"  larger: {name}, seed {seed}: {finding.case} against {best}")
    ratio = sum(ours) / sum(theirs)
    print(f"{len(ours)} failures; difftest's case is no larger than Hypothesis's in {no_larger}")
    for label, counts in (
        ("Hypothesis, to the end of shrinking", theirs),
        ("Hypothesis, to the first call with its best case", theirs_to_best),
        ("difftest, to the end of reduction", ours),
        ("difftest, for confirmation, trigger and diagnosis", trigger),
    ):
        print(f"{label}: {sum(counts)} calls, median {statistics.median(counts):g}")
    print(f"ratio of calls: {ratio:.2f}")
    return ratio <= MOST_RATIO and no_larger == len(ours)
