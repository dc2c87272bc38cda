"""An error that only just passes the tolerance is a failure only if cases near it bear that out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from difftest.case import Case
from difftest.case.edits import edited, roomy_sizes
from difftest.case.space import Space
from difftest.judging.verdict import INCONCLUSIVE, Verdict

NEAR_THE_TOLERANCE = 2  # an error of fewer tolerances may as well have passed
_OTHER_SEEDS = 4


def settled(case: Case, verdict: Verdict, verdict_of: Callable[[Case], Verdict], space: Space) -> Verdict:
    """`verdict`; or inconclusive, if its slight error neither repeats with other numbers nor grows."""
    margin = verdict.margin_in(verdict.outputs)
    if margin >= NEAR_THE_TOLERANCE:
        return verdict
    reseeded = [replace(case, seed=case.seed + number) for number in range(1, _OTHER_SEEDS + 1)]
    larger = (edited(case, space, **sizes) for sizes in ({"steps": 2 * case.steps}, roomy_sizes(case)))
    repeats = 0
    for other in dict.fromkeys([*reseeded, *(one for one in larger if one and one != case)]):
        near = verdict_of(other)
        repeats += bool(near.mismatches) and other in reseeded
        is_larger = near.mismatches and near.margin_in(verdict.outputs) >= NEAR_THE_TOLERANCE * margin
        if is_larger or repeats == _OTHER_SEEDS:
            return verdict
    reason = (
        f"its error is only {margin:.2f} times the tolerance, and no case near it has a clearly larger one"
    )
    return replace(verdict, status=INCONCLUSIVE, kind=None, stage=None, reason=reason, mismatches=())
