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
from difftest.case.axes import AXES
from difftest.case.conditions import one_of
from difftest.case.remaining import has_cases
from difftest.case.space import is_beside_the_point
from difftest.errors import InvalidInput
from difftest.findings.finding import ALWAYS, SEQUENCE, Finding, Trigger
from difftest.findings.known import KnownBugs
from difftest.judging.variants import variants
from difftest.judging.verdict import Verdict
from difftest.runtime.generator import Generator
from difftest.runtime.runner import Runner
from difftest.triage.evidence import MOST_TRIGGERS, Effort, Evidence
from difftest.triage.explain import with_triggers
from difftest.triage.moves import has_kinks
from difftest.triage.subject import Probe

CASES = 50  # on each side
MOST_SECONDS = 900.0
_MOST_MISSES = 5  # on each side, for a trigger to be published
_FEW_MISSES = 1  # with more, it is corrected, as long as there are rounds left
_ROUNDS = 10
_MOST_CELLS = 8  # steps * layers * directions, or twice the finding's own: converters that unroll are slow
_DRAWS_PER_CASE = 8  # before a side is given up, whose cases are declined
_CASES_FOR_A_PACE = 15
_FATAL = {"exception", "crash"}


@dataclass(frozen=True)
class TriggerCheck:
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
        and not (finding.is_costly or finding.regression)
    )


class _OutOfTime(Exception):
    pass


class TriggerTester:
    def __init__(
        self,
        ways: Sequence[Finding],
        others: KnownBugs,
        runner: Runner,
        generator: Generator,
        seed: int,
        seconds: float = MOST_SECONDS,
    ) -> None:
        """`ways` are those in which one cause shows on this backend, and `others` its other bugs."""
        self.ways = list(ways)  # with the triggers as they are fitted
        self._first, self._others = ways[0], others
        self._subject = as_found(self._first, runner)
        self._probe = Probe(self._subject, self._judge)
        self._evidence = [Evidence(way, self._probe, others, Effort.SINGLY) for way in ways]
        space, own = self._subject.space, self._first.case
        unneeded = (axis for axis in AXES.values() if is_beside_the_point(axis, own))
        self._space = space.narrowed(one_of(axis.name, [axis.default]) for axis in unneeded)
        # Where the converter declines or fails first, a conversion would tell nothing.
        regions = [refusal.conditions for refusal in runner.declaration.refusals]
        for other in others.firm():
            regions += [*other.excuses, *(other.triggers if other.signature.kinds & _FATAL else ())]
        self._blind_spots = [one for one in regions if not any(space.meets(way.case, one) for way in ways)]
        self._generator, self._seeds = generator, itertools.count(seed)
        self._seen = {way.case for way in ways}  # the cases that have shown it
        self._began, self._seconds = time.monotonic(), seconds
        self._rounds = 0
        self._cases_to_go = 2 * CASES  # at least, before a trigger can hold

    def corrected(self) -> TriggerCheck | None:
        """Triggers that held on cases which had no part in fitting them; None if none did."""
        best, held = None, self.ways
        with contextlib.suppress(_OutOfTime):
            self._subject.activity.begin("refining the trigger")
            for evidence in self._evidence:
                evidence.explore()
                evidence.sweep_listed_sizes()
                evidence.need_what_cannot_be_undone()
            for rounds_left in reversed(range(_ROUNDS)):
                before, self.ways = self.ways, list(map(self._refitted, self.ways, self._evidence))
                if best and held == before == self.ways:
                    break
                check, misses = self._round(_FEW_MISSES if rounds_left > 1 else _MOST_MISSES)
                if check.holds():
                    best, held = check, self.ways
                if check.holds(_FEW_MISSES):
                    break
                self._subject.activity.begin("refining the trigger")
                for case, evidence in itertools.product(misses, self._evidence):
                    evidence.learn_from(case)
        self.ways = held
        return best

    def measured(self) -> TriggerCheck:
        """The triggers as they stand."""
        return self._round(CASES)[0]

    def _refitted(self, way: Finding, evidence: Evidence) -> Finding:
        """A case in which another of the ways shows is neither for this one's trigger nor against it."""
        siblings = [other for other in self._evidence if other is not evidence]
        for case, shown in list(evidence.table.items()):
            is_a_miss = shown != self._inside(case, way.triggers)
            if is_a_miss and case in self._probe.verdicts and any(other.glance(case) for other in siblings):
                del evidence.table[case]
        self._seen.update(case for case, shown in evidence.table.items() if shown)
        if all(self._inside(case, way.triggers) == shown for case, shown in evidence.table.items()):
            return way
        return with_triggers(way, evidence.triggers(MOST_TRIGGERS), self._probe)

    def _round(self, most_misses: int) -> tuple[TriggerCheck, list[Case]]:
        """It ends early once the triggers cannot hold."""
        self._rounds += 1
        triggers = _without_narrower([trigger for way in self.ways for trigger in way.triggers])
        beside = [
            (*trigger[:index], condition.negated(), *trigger[index + 1 :])
            for trigger in triggers
            for index, condition in enumerate(trigger)
        ]
        # Each by whether its cases should show the bug.
        sides = {True: self._fresh_cases(triggers, ()), False: self._fresh_cases(beside, triggers)}
        judged: Counter[bool] = Counter()
        misses: dict[bool, list[Case]] = {True: [], False: []}
        for turn, inside in enumerate([True, False] * CASES):
            self._cases_to_go = 2 * CASES - turn
            how_far = f"case {turn + 1} of {2 * CASES}, in round {self._rounds} of at most {_ROUNDS}"
            self._subject.activity.begin("testing the trigger", how_far)
            if case := next(sides[inside], None):
                judged[inside] += 1
                if self._shows(case) != inside:
                    misses[inside].append(case)
                if len(misses[inside]) > most_misses:
                    break
        self._cases_to_go = 2 * CASES
        counts = (judged[True], judged[True] - len(misses[True]), judged[False], len(misses[False]))
        cells = tuple(cell for cell in AXES["cell"].values if any(case.cell == cell for case in self._seen))
        return TriggerCheck(triggers, *counts, cells), [*misses[True], *misses[False]]

    def _fresh_cases(self, regions: Sequence[Trigger], excluded: Sequence[Trigger]) -> Iterator[Case]:
        """Judged ones, from each region in turn."""
        spaces = (self._space.narrowed(region) for region in regions)
        streams = [
            self._judged(self._generator.cases(one, next(self._seeds)), excluded)
            for one in spaces
            if has_cases(one)
        ]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams)))

    def _judged(self, cases: Iterator[Case], excluded: Sequence[Trigger]) -> Iterator[Case]:
        most_cells, credit = max(_MOST_CELLS, 2 * unrolled_cells(self._first.case)), 4.0 * _DRAWS_PER_CASE
        with contextlib.suppress(InvalidInput):  # its conditions on the rows cannot all hold
            for case in cases:
                if (
                    unrolled_cells(case) > most_cells
                    or case in self._probe.verdicts
                    or self._inside(case, [*excluded, *self._blind_spots])
                ):
                    credit -= 1 / _DRAWS_PER_CASE
                elif self._shows(case) is not None:
                    credit += 4 * _DRAWS_PER_CASE
                    yield case
                else:
                    credit -= 1
                if credit <= 0:
                    return

    def _inside(self, case: Case, triggers: Sequence[Trigger]) -> bool:
        return any(self._space.meets(case, trigger) for trigger in triggers)

    def _shows(self, case: Case) -> bool | None:
        answers = [evidence.glance(case) for evidence in self._evidence]
        if any(answers):
            self._seen.add(case)
            return True
        variant = variants().get(self._first.signature.variant or "")
        if (
            variant
            and (self._probe(case).passed or None not in answers)
            and has_kinks(case)
            and self._inside(case, self._first.triggers)
        ):
            # Small numbers may never reach the clip or a kink, whatever else goes wrong in that case.
            prediction = self._others.judged(case, self._probe(case)).prediction
            return False if prediction.predicted_symptoms(variant) else None
        return None if None in answers else False

    def _judge(self, case: Case) -> Verdict:
        spent, done = time.monotonic() - self._began, self._probe.calls
        still_needed = spent / done * self._cases_to_go if done > _CASES_FOR_A_PACE else 0
        if spent + still_needed > self._seconds:
            raise _OutOfTime
        if earlier := self._first.sequence:
            return self._subject.fresh_verdict([*earlier, case])
        verdict = self._subject.verdict(case)
        if any(other.reproduces == SEQUENCE for other in self._others.explaining(case, verdict)):
            return self._subject.fresh_verdict([case])  # what an earlier case left may hide this bug
        return verdict


def _without_narrower(triggers: Sequence[Trigger]) -> tuple[Trigger, ...]:
    distinct = list({frozenset(trigger): trigger for trigger in triggers}.values())
    return tuple(one for one in distinct if not any(set(other) < set(one) for other in distinct))
