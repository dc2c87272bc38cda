"""Try a case often enough, and in enough processes, that its outcome is a fact."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from difftest.case import Case
from difftest.findings.outcome import CaseOutcome, Change, agreed, change_between
from difftest.judging.verdict import Verdict
from difftest.runtime.runner import Runner

WARM_REPEATS = 10  # they cost no process, and expose a failure that comes and goes
_NUDGE = 1 + 2.0**-20  # a few roundings


def verdicts_of(runner: Runner, cases: Sequence[Case]) -> Iterator[tuple[Case, Verdict]]:
    """In order, from all workers. Few run ahead of the reader, who may stop at any of them."""
    width = runner.pool.workers
    with ThreadPoolExecutor(width) as threads:
        for start in range(0, len(cases), width):
            batch = cases[start : start + width]
            yield from zip(
                batch, threads.map(lambda one: runner.verdict(one, urgent=False), batch), strict=True
            )


def with_measured_slack(outcome: CaseOutcome, case: Case, runner: Runner) -> CaseOutcome:
    if not any(output.sums for output in outcome.wrong.values()):
        return outcome
    nudged = replace(case, weight_scale=case.weight_scale * _NUDGE)
    return outcome.allowing_for(CaseOutcome.of(runner.verdict(nudged)))


def tries_of(case: Case, runner: Runner) -> Iterator[CaseOutcome]:
    """Fresh processes, one of them with other bytes in its unset memory, and then a warm one many times."""
    yield with_measured_slack(CaseOutcome.of(runner.fresh_verdict([case])), case, runner)
    yield CaseOutcome.of(runner.scribbled().fresh_verdict([case]))
    for _ in range(WARM_REPEATS):
        if (outcome := CaseOutcome.of(runner.verdict(case))).fault.startswith("crash") and not runner.forks:
            break  # each repeat would cost a new process
        yield outcome
    yield CaseOutcome.of(runner.fresh_verdict([case]))


def steady_outcome(
    case: Case, runner: Runner, is_wanted: Callable[[CaseOutcome], bool]
) -> CaseOutcome | None:
    """What all tries agree on; None as soon as that is not wanted."""
    tries = []
    for outcome in tries_of(case, runner):
        tries.append(outcome)
        if not is_wanted(agreed(tries)):
            return None
    return agreed(tries)


def is_confirmed(change: Change, was: CaseOutcome, case: Case, runner: Runner) -> bool:
    return steady_outcome(case, runner, lambda now: change_between(was, now) == change) is not None
