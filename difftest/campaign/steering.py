"""Choose the next case from what Hypothesis draws: small at first, unseen, and outside known triggers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from difftest.campaign.enlarging import with_large_cases
from difftest.campaign.plan import Focus, Plan
from difftest.case import Case, unrolled_cells
from difftest.case.space import Space
from difftest.judging.coverage import Coverage
from difftest.triage.failures import Triage

_MOST_LOOKS = 8  # candidates per choice
_LOOKS_FOR_NOVELTY = 3
_NOVELTY_CHOICES = 400  # by then the pairs left are too rare to be worth the draws
_UNSTEERED_EVERY = 8  # some cases still go inside known triggers, where a new symptom may wait
_MOST_ESCAPES = 4
_EXTRA_CASES = 5
_NOTED_CASES = 200


def planned(
    plan: Plan,
    space: Space,
    draw: Callable[[Space], Iterator[Case]],
    triage: Triage,
    coverage: Coverage,
    is_affordable: Callable[[Case], bool],
) -> Iterator[Case]:
    """The cases of each focus in turn, and then a few for each extra focus that they did not reach."""

    def within(focus: Focus) -> Iterator[Case]:
        narrowed = space.narrowed(focus)
        small = steer(draw(narrowed), narrowed, triage, coverage)
        return with_large_cases(small, narrowed, triage.expects_failure, is_affordable)

    turns = itertools.zip_longest(*map(within, plan.foci))
    noted: list[Case] = []
    for case in itertools.islice(filter(None, itertools.chain.from_iterable(turns)), plan.max_cases):
        noted += [case] * (len(noted) < _NOTED_CASES)
        yield case
    for focus in plan.extra_foci:
        own = [case for case in noted if space.meets(case, focus)]
        if len(own) < _EXTRA_CASES and all(map(triage.expects_failure, own)):
            extra = list(itertools.islice(within(focus), min(_EXTRA_CASES, plan.max_cases or _EXTRA_CASES)))
            noted += extra
            yield from extra


def steer(candidates: Iterator[Case], space: Space, triage: Triage, coverage: Coverage) -> Iterator[Case]:
    """Each choice depends on `candidates` and on the triage as it is at that moment, and on nothing else."""
    seen_pairs: set[Any] = set()
    passed_over: list[Case] = []
    for number in itertools.count():
        # It may lie inside a known trigger, where few other cases will go.
        if lead := triage.take_lead(space):
            yield lead
            continue
        avoid = number % _UNSTEERED_EVERY != _UNSTEERED_EVERY - 1
        # A slow converter should show its common bugs before it is given a long case.
        most_cells = 4 + 2 * number
        ranked: list[tuple[tuple[bool, bool, bool], Case]] = []
        for look, case in enumerate(itertools.islice(candidates, _MOST_LOOKS), start=1):
            seeks_novelty = number < _NOVELTY_CHOICES and look < _LOOKS_FOR_NOVELTY
            flaws = (
                unrolled_cells(case) > most_cells,
                avoid and triage.expects_failure(case),
                seeks_novelty and seen_pairs.issuperset(itertools.combinations(coverage.features(case), 2)),
            )
            ranked.append((flaws, case))
            if not any(flaws):
                break
        if not ranked:
            yield from passed_over  # the space is so small that it ran out
            return
        chosen = min(ranked, key=lambda item: item[0])[1]
        if len(passed_over) < _NOVELTY_CHOICES:
            passed_over += [case for _, case in ranked if case is not chosen]
        if avoid:
            chosen = _escape(chosen, number, space, triage)
        if number < _NOVELTY_CHOICES:
            seen_pairs.update(itertools.combinations(coverage.features(chosen), 2))
        yield chosen


def _escape(case: Case, number: int, space: Space, triage: Triage) -> Case:
    """Where known triggers cover nearly everything, drawing alone seldom gets outside them."""
    for _ in range(_MOST_ESCAPES):
        if not (others := [other for other in triage.escapes(case) if space.admits(other)]):
            break
        case = others[number % len(others)]
    return case
