"""How often a flaky failure comes, and how many passes it takes to rule it out."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator

from difftest.findings.finding import Finding
from difftest.judging.symptoms import symptoms_in
from difftest.judging.verdict import Verdict
from difftest.triage.moves import undoings
from difftest.triage.subject import Subject

Rate = tuple[int, int]  # failures, and tries

_DOUBT = 0.001  # the chance that a bug which is there passes that often
_LEAST_PASSES = 10
_MOST_PASSES_PER_TRY = 20  # one or two failures say too little of the rate for any count to reach _DOUBT
_LEAST_TRIES = 20
_MOST_TRIES = 1000
_MOST_SECONDS = 60.0
_MOSTLY = (8, 10)  # failures in tries


def passes_needed(rate: Rate) -> int:
    """After f failures in n tries, m more all pass with a chance of about (n / (n + m)) ** f."""
    failures, tries = rate
    per_try = min(_MOST_PASSES_PER_TRY, _DOUBT ** (-1 / max(1, failures)) - 1)
    return max(_LEAST_PASSES, math.ceil(tries * per_try))


def within(tries: int, seconds: float) -> Iterator[int]:
    """Counts from 1, until either is used up."""
    end = time.monotonic() + seconds
    for number in range(1, tries + 1):
        yield number
        if time.monotonic() > end:
            return


def sample(
    attempt: Callable[[], Verdict], fails: Callable[[Verdict], bool], enough: int
) -> tuple[list[Verdict], int]:
    """The failures and the number of tries, once there are `enough` failures to tell their rate."""
    failures = []
    for tries in within(_MOST_TRIES, _MOST_SECONDS):
        if fails(verdict := attempt()):
            failures.append(verdict)
        if len(failures) >= enough and tries >= _LEAST_TRIES:
            break
    return failures, tries


def is_only_likelier(steady: Finding, flaky: Finding, subject: Subject) -> bool:
    """Whether `steady` is the flaky bug, at sizes where that seldom spares a case.

    Its reduction then ended by luck. Just outside the trigger of a second bug, most tries would pass.
    """
    failures, tries = flaky.rate or _MOSTLY
    more = [one for one in steady.trigger or () if one not in (flaky.trigger or ())]
    if 2 * failures > tries or not (
        more and (case := next(undoings(steady.case, more[0], subject.space), None))
    ):
        return False
    verdicts = (subject.verdict(case) for _ in range(_MOSTLY[1]))
    return sum(bool(symptoms_in(one) & flaky.possible_symptoms) for one in verdicts) >= _MOSTLY[0]
