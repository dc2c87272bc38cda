"""Test a finding's triggers on fresh cases inside and just outside them, and correct them until they hold."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from difftest.campaign.recheck import as_found
from difftest.case import Case, unrolled_cells
from difftest.case.axes import AXES, SIZE_NAMES
from difftest.case.conditions import is_erratic, one_of
from difftest.case.edits import edited
from difftest.case.remaining import has_cases
from difftest.case.rows import TRAITS
from difftest.case.space import is_beside_the_point
from difftest.errors import InvalidInput
from difftest.findings.finding import ALWAYS, SEQUENCE, Finding, Trigger
from difftest.findings.known import KnownBugs
from difftest.judging.variants import variants
from difftest.judging.verdict import Verdict
from difftest.runtime.generator import Generator
from difftest.runtime.runner import Runner
from difftest.triage.explain import COSTLY_KINDS, reseeded
from difftest.triage.moves import has_kinks
from difftest.triage.refit import drawn_towards, refitted
from difftest.triage.trigger import undoings

CASES = 50  # on each side
MOST_SECONDS = 900.0
_MOST_MISSES = 5  # on each side, for a trigger to be published
_FEW_MISSES = 1  # with more, it is corrected, as long as there are rounds left
_ROUNDS = 10
_MOST_CELLS = 8  # steps * layers * directions, or twice the finding's own: converters that unroll are slow
_DRAWS_PER_CASE = 8  # before a side is given up, whose cases are declined
_SWEPT_SIZES = 20
_CASES_FOR_A_PACE = 15
_FATAL = ("exception", "crash")
_SHOWS, _FREE = "shows", "free"


@dataclass(frozen=True)
class TriggerTrial:
    triggers: tuple[Trigger, ...]
    inside: int  # a case that is declined, or in which another failure may hide this one, does not count
    failing: int
    outside: int
    failing_outside: int
    cells: tuple[str, ...]  # with which it was seen

    def holds(self, most_misses: int = _MOST_MISSES) -> bool:
        return (
            self.inside == CASES
            and self.inside - self.failing <= most_misses
            and self.failing_outside * CASES <= most_misses * self.outside
        )


def can_be_tried(finding: Finding) -> bool:
    return (
        finding.complete
        and finding.reproduces in (ALWAYS, SEQUENCE)
        and not finding.has_rough_trigger
        and finding.verdict.kind not in COSTLY_KINDS
    )


class _OutOfTime(Exception):
    pass


class TriggerTester:
    def __init__(
        self,
        findings: Sequence[Finding],
        others: KnownBugs,
        runner: Runner,
        generator: Generator,
        seed: int,
        seconds: float = MOST_SECONDS,
    ) -> None:
        """`findings` are the ways in which one cause shows on this backend, and `others` its other bugs."""
        self._findings, self._first, self._others = findings, findings[0], others
        self._subject = as_found(self._first, runner)
        space, own = self._subject.space, self._first.case
        unneeded = (axis for axis in AXES.values() if is_beside_the_point(axis, own))
        self._space = space.narrowed(one_of(axis.name, [axis.default]) for axis in unneeded)
        # Where the converter declines or fails first, a conversion would tell nothing.
        refused = [refusal.conditions for refusal in runner.declaration.refusals]
        faulty = (one for one in others.firm() if any(sign.kind in _FATAL for sign in one.pattern.signs))
        excused = (region for one in others.firm() for region in one.excuses)
        regions = [*refused, *excused, *(trigger for one in faulty for trigger in one.pattern.triggers)]
        self._blind_spots = [
            one for one in regions if not any(space.meets(found.case, one) for found in findings)
        ]
        self._generator, self._seeds = generator, itertools.count(seed)
        self._outcomes: dict[Case, str | None] = {}  # None if it cannot tell
        self._by_luck: set[Case] = set()
        self._drawn: set[Case] = set()
        self._began, self._seconds = time.monotonic(), seconds
        self._cases_to_go = 2 * CASES  # at least, before a trigger can hold

    def corrected(self) -> TriggerTrial | None:
        """Triggers that held on cases which had no part in fitting them; None if none did."""
        best = None
        with contextlib.suppress(_OutOfTime):
            triggers = self._first_guess()
            for rounds_left in reversed(range(_ROUNDS)):
                trial, misses = self._round(triggers, _FEW_MISSES if rounds_left > 1 else _MOST_MISSES)
                best = trial if trial.holds() else best
                if trial.holds(_FEW_MISSES):
                    break
                for case in misses:
                    self._learn_from(case, triggers)
                before, triggers = triggers, self._refitted(triggers)
                if best is trial and triggers == before:
                    break
        return best

    def measured(self) -> TriggerTrial:
        """The finding's triggers as they stand."""
        return self._round(self._first.pattern.triggers, CASES)[0]

    def _first_guess(self) -> tuple[Trigger, ...]:
        own = self._first.case
        triggers = tuple(
            dict.fromkeys(self._swept(one) for found in self._findings for one in found.pattern.triggers)
        )
        undone = (next(undoings(own, condition, self._space), None) for condition in triggers[0])
        for case in (*(found.case for found in self._findings), *self._variations(own), *undone):
            self._outcome(case)
        showing, free = self._examples()
        fits = all(self._inside(case, triggers) for case in showing)
        fits = fits and not any(self._inside(case, triggers) for case in free)
        return triggers if fits and len(self._findings) == 1 else self._refitted(triggers)

    def _swept(self, trigger: Trigger) -> Trigger:
        """With all the values that fail, for a size that follows no rule."""
        own = self._first.case
        for name in (condition.axis for condition in trigger if is_erratic(condition)):
            sizes = sorted({getattr(own, name), *self._space.values(name)[:_SWEPT_SIZES]})
            outcomes = {size: self._outcome(edited(own, self._space, **{name: size})) for size in sizes}
            failing = one_of(
                name, [size for size in sizes if outcomes[size] == _SHOWS] or [getattr(own, name)]
            )
            trigger = tuple(dict.fromkeys(failing if one.axis == name else one for one in trigger))
        return trigger

    def _variations(self, case: Case) -> list[Case]:
        axes = self._space.choices_around(self._first.case)
        changes = [{axis.name: value} for axis in axes for value in axis.values]
        changes += [{name: getattr(case, name) + step} for name in SIZE_NAMES for step in (-1, 1)]
        changes += [{name: False} for name in TRAITS]
        return list(filter(None, (edited(case, self._space, **change) for change in changes)))

    def _round(self, triggers: tuple[Trigger, ...], most_misses: int) -> tuple[TriggerTrial, list[Case]]:
        """It ends early once the triggers cannot hold."""
        beside = [
            (*trigger[:index], condition.negated(), *trigger[index + 1 :])
            for trigger in triggers
            for index, condition in enumerate(trigger)
        ]
        sides = {_FREE: self._fresh_cases(triggers, ()), _SHOWS: self._fresh_cases(beside, triggers)}
        judged: Counter[str] = Counter()
        misses: dict[str, list[Case]] = {miss: [] for miss in sides}  # by the outcome that should not occur
        for turn, miss in enumerate([*sides] * CASES):
            self._cases_to_go = 2 * CASES - turn
            if case := next(sides[miss], None):
                judged[miss] += 1
                self._drawn.add(case)
                misses[miss] += [case] * (self._outcome(case) == miss)
                if len(misses[miss]) > most_misses:
                    break
        self._cases_to_go = 2 * CASES
        counts = (judged[_FREE], judged[_FREE] - len(misses[_FREE]), judged[_SHOWS], len(misses[_SHOWS]))
        seen = {case.cell for case in self._examples()[0]}
        cells = tuple(cell for cell in AXES["cell"].values if cell in seen)
        return TriggerTrial(triggers, *counts, cells), [*misses[_FREE], *misses[_SHOWS]]

    def _fresh_cases(self, regions: Sequence[Trigger], excluded: Sequence[Trigger]) -> Iterator[Case]:
        """Judged ones, from each region in turn."""
        spaces = (self._space.narrowed(region) for region in regions)
        streams = [
            self._judged(self._generator.cases(one, next(self._seeds)), excluded)
            for one in spaces
            if has_cases(one)
        ]
        while streams:
            for stream in list(streams):
                if case := next(stream, None):
                    yield case
                else:
                    streams.remove(stream)

    def _judged(self, cases: Iterator[Case], excluded: Sequence[Trigger]) -> Iterator[Case]:
        most_cells, credit = max(_MOST_CELLS, 2 * unrolled_cells(self._first.case)), 4.0 * _DRAWS_PER_CASE
        with contextlib.suppress(InvalidInput):  # its conditions on the rows cannot all hold
            for case in cases:
                if (
                    unrolled_cells(case) > most_cells
                    or case in self._outcomes
                    or self._inside(case, [*excluded, *self._blind_spots])
                ):
                    credit -= 1 / _DRAWS_PER_CASE
                elif self._outcome(case):
                    credit += 4 * _DRAWS_PER_CASE
                    yield case
                else:
                    credit -= 1
                if credit <= 0:
                    return

    def _learn_from(self, miss: Case, triggers: tuple[Trigger, ...]) -> None:
        """Try the cases between it and the finding's own, which show what the difference is due to."""
        outcome, inside = self._outcome(miss), self._inside(miss, triggers)
        if inside and not self._first.verdict.fault and _SHOWS in map(self._outcome, reseeded(miss)):
            self._by_luck |= {case for case in (miss, *reseeded(miss)) if self._outcome(case) == _FREE}
            return
        nearest = drawn_towards(
            miss,
            self._first.case,
            lambda case: self._outcome(case) == outcome and self._inside(case, triggers) == inside,
            self._space,
        )
        for case in self._variations(nearest):
            self._outcome(case)

    def _examples(self) -> tuple[list[Case], list[Case]]:
        """A feature without which the finding's case is declined belongs in its trigger too."""
        own = self._first.case
        simpler = {edited(own, self._space, **{axis.name: axis.default}) for axis in self._space.choice_axes}
        showing = [own, *(case for case, outcome in self._outcomes.items() if outcome == _SHOWS)]
        free = [
            case
            for case, outcome in self._outcomes.items()
            if (outcome == _FREE and case not in self._by_luck)
            or (outcome != _SHOWS and case in simpler - {own})
        ]
        return showing, free

    def _refitted(self, triggers: tuple[Trigger, ...]) -> tuple[Trigger, ...]:
        return refitted(*self._examples(), self._space, triggers, self._drawn)

    def _inside(self, case: Case, triggers: Sequence[Trigger]) -> bool:
        return any(self._space.meets(case, trigger) for trigger in triggers)

    def _outcome(self, case: Case | None) -> str | None:
        if case is None or not self._subject.admits(case):
            return None
        if case not in self._outcomes:
            if self._is_too_late():
                raise _OutOfTime
            earlier, subject = self._first.sequence, self._subject
            verdict = subject.fresh_verdict([*earlier, case]) if earlier else subject.verdict(case)
            hiding = self._others.explaining(case, verdict) if verdict.failed and not earlier else []
            if any(other.reproduces == SEQUENCE for other in hiding):
                verdict = subject.fresh_verdict([case])
            self._outcomes[case] = self._outcome_of(case, verdict)
        return self._outcomes[case]

    def _is_too_late(self) -> bool:
        """Whether the time is up, or will be before a round can end."""
        spent, done = time.monotonic() - self._began, len(self._outcomes)
        still_needed = spent / done * self._cases_to_go if done >= _CASES_FOR_A_PACE else 0
        return spent + still_needed > self._seconds

    def _outcome_of(self, case: Case, verdict: Verdict) -> str | None:
        failure, variant = (
            self._others.failure(case, verdict),
            variants().get(self._first.pattern.variant or ""),
        )
        if (
            verdict.passed
            and variant
            and has_kinks(case)
            and self._inside(case, self._first.pattern.triggers)
        ):
            # Small numbers may never reach the clip, or the other side of a kink.
            return _FREE if failure.prediction.predicted_signs(variant) else None
        if not verdict.failed:
            return _FREE if verdict.passed else None
        # An exception names its place, but any crash looks like another bug's.
        is_own = any(self._inside(case, found.pattern.triggers) for found in self._findings)
        speaks_for_itself = verdict.fault and (is_own or verdict.kind != "crash")
        signs = failure.signs if speaks_for_itself else self._others.unexplained(case, verdict)
        if any(failure.shows(finding, signs) for finding in self._findings):
            return _SHOWS
        return _FREE if all(map(failure.is_free_of, self._findings)) else None
