"""Choose the next case from what Hypothesis draws: short at first, unseen, and outside known triggers."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence

from difftest.case import Case
from difftest.case.conditions import Condition
from difftest.case.edits import with_rows
from difftest.case.rows import live_rows
from difftest.case.space import Space
from difftest.judging.coverage import Coverage
from difftest.search.detours import Detours, RegionMet
from difftest.search.enlarging import with_large_cases
from difftest.search.pairing import UnseenPairs
from difftest.search.refusals import Refusals
from difftest.search.shortening import CellBudget, shortened
from difftest.triage.failures import Triage

Focus = tuple[Condition, ...]

_MOST_LOOKS = 8  # candidates per choice
_MOST_LOOKS_PAST_REFUSALS = 32
_MOST_PASSED_OVER = 400
_UNSTEERED_EVERY = 8  # some cases still go inside known triggers, where a new symptom may wait
_EXTRA_CASES = 5
_NOTED_CASES = 200


def planned(
    foci: Sequence[Focus],
    extra_foci: Sequence[Focus],
    max_cases: int | None,
    space: Space,
    draw: Callable[[Space], Iterator[Case]],
    triage: Triage,
    coverage: Coverage,
    refusals: Refusals,
    is_affordable: Callable[[Case], bool],
) -> Iterator[Case]:
    """The cases of each focus in turn, and then a few for each extra focus that they did not reach."""

    def within(focus: Focus) -> Iterator[Case]:
        narrowed = space.narrowed(focus)
        small = steer(draw(narrowed), narrowed, triage, coverage, refusals.avoids, draw, refusals.region_met)
        return with_large_cases(
            small, narrowed, lambda case: triage.expects_failure(case) or refusals.avoids(case), is_affordable
        )

    turns = itertools.zip_longest(*map(within, foci))
    noted: list[Case] = []
    for case in itertools.islice(filter(None, itertools.chain.from_iterable(turns)), max_cases):
        if len(noted) < _NOTED_CASES:
            noted.append(case)
        yield case
    for focus in extra_foci:
        own = [case for case in noted if space.meets(case, focus)]
        if len(own) < _EXTRA_CASES and all(map(triage.expects_failure, own)):
            extra = list(itertools.islice(within(focus), min(_EXTRA_CASES, max_cases or _EXTRA_CASES)))
            noted += extra
            yield from extra


def steer(
    candidates: Iterator[Case],
    space: Space,
    triage: Triage,
    coverage: Coverage,
    is_declined: Callable[[Case], bool] = lambda case: False,
    draw: Callable[[Space], Iterator[Case]] = lambda space: iter(()),
    refusal_met: RegionMet = lambda case: (),
) -> Iterator[Case]:
    """Each choice depends on `candidates` and on the triage as it is at that moment, and on nothing else."""
    unseen = UnseenPairs(coverage, space, is_declined, draw)
    budget, detours = CellBudget(space), Detours(space)
    passed_over: list[Case] = []

    def flaws(case: Case) -> tuple[bool, ...]:
        return is_declined(case), budget.forbids(case), avoid and triage.expects_failure(case)

    for number in itertools.count():
        # It may lie inside a known trigger, where few other cases will go.
        if lead := triage.take_from_backlog(space):
            yield lead
            continue
        avoid = number % _UNSTEERED_EVERY != _UNSTEERED_EVERY - 1
        ranked: dict[Case, tuple[bool, ...]] = {}
        for look, drawn in enumerate(itertools.islice(candidates, _MOST_LOOKS_PAST_REFUSALS), start=1):
            detours.note(drawn)
            case = shortened(drawn, space, budget.short) if budget.forbids(drawn) else drawn
            if avoid and not is_declined(case) and triage.expects_failure(case):
                ranked[case] = flaws(case)
                case = detours.around(case, triage.trigger_met, is_declined)
            if not any(ranked.setdefault(case, flaws(case))):
                break
            if look >= _MOST_LOOKS and not all(declined for declined, *_ in ranked.values()):
                break
        if not ranked:
            yield from passed_over  # the space is so small that it ran out
            return
        chosen = min(ranked, key=ranked.__getitem__)
        if len(passed_over) < _MOST_PASSED_OVER:
            passed_over += [case for case in ranked if case is not chosen]
        if is_declined(chosen):  # where refusals cover nearly everything, drawing seldom gets outside them
            chosen = detours.around(chosen, refusal_met)
            chosen = detours.around(chosen, triage.trigger_met, is_declined) if avoid else chosen
        chosen = unseen.added_to(chosen, flaws) if number else chosen
        padded = _with_padding(chosen, space) if avoid else None
        if padded and all(map(operator.le, flaws(padded), flaws(chosen))):
            chosen = padded
        budget.spend(chosen)
        yield chosen


def _with_padding(case: Case, space: Space) -> Case | None:
    """Lengths or a mask test little while every row is full. None if there is nothing to change."""
    if case.masking == "none" or 1 in (case.steps, case.batch) or space.value(case, "padded"):
        return None
    *rows, last = live_rows(case)
    padded = with_rows(case, [*rows, [*last[:-1], 0]])
    return padded if padded and space.admits(padded) else None
