"""How often a flaky failure comes, and how many passes it takes to rule it out."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator

from difftest.judging.verdict import Verdict

Rate = tuple[int, int]  # failures, and tries

_DOUBT = 0.001  # the chance that a bug which is there passes that often
_LEAST_PASSES = 10
_MOST_PASSES_PER_TRY = 20  # one or two failures say too little of the rate for any count to reach _DOUBT
_LEAST_TRIES = 20
_MOST_TRIES = 1000
_MOST_SECONDS = 60.0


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
