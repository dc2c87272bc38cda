"""Test a finding's triggers on fresh cases inside and just outside them, and correct them until they hold."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from difftest.campaign.recheck import as_found
from difftest.case import Case, unrolled_cells
from difftest.case.axes import AXES
from difftest.case.conditions import one_of
from difftest.case.space import is_beside_the_point
from difftest.export.trigger_cases import FreshCases, side_of
from difftest.findings.finding import ALWAYS, SEQUENCE, Finding, Trigger
from difftest.findings.known import KnownBugs
from difftest.judging.variants import variants
from difftest.judging.verdict import Verdict
from difftest.runtime.generator import Generator
from difftest.runtime.runner import Runner
from difftest.triage.evidence import MOST_TRIGGERS, Effort, Evidence
from difftest.triage.explain import with_triggers
from difftest.triage.stability import verdict_past_history
from difftest.triage.subject import Probe

MOST_SECONDS = 900.0
_MOST_CASES, _MOST_MISSES = 50, 5  # on a side with one
_FEW_MISSES = 1  # on a side with more, the trigger is corrected
_BATCH = 11  # on each side, whatever the number of workers, so that they all give the same report
_CANDIDATES = 32  # from which each case is chosen
_MOST_CORRECTIONS = 10
_EAGER_CORRECTIONS = 4  # after these, only a trigger that cannot hold is corrected
_CELLS = (2, 4, 2, 4, 2, 8)  # the limits in turn, or twice the finding's own: converters that unroll are slow
_OTHER_SEEDS = 1000
_FATAL = {"exception", "crash"}


@dataclass(frozen=True)
class TriggerCheck:
    # On a side without a miss. If a tenth were misses, one would show nine times in ten.
    FEWEST_CASES: ClassVar[int] = 22

    triggers: tuple[Trigger, ...]
    inside: int  # a case that is declined, or in which another failure may hide this one, does not count
    failing: int
    outside: int
    failing_outside: int
    cells: tuple[str, ...]  # with which it was seen

    @property
    def misses(self) -> int:
        return self.inside - self.failing + self.failing_outside

    def cases_to_go(self, inside: bool) -> int:
        """Before that side has enough."""
        cases, misses = self.side(inside)
        return max(0, (_MOST_CASES if misses else self.FEWEST_CASES) - cases)

    def may_hold(self) -> bool:
        sides = map(self.side, (True, False))
        return all(misses * _MOST_CASES <= _MOST_MISSES * max(cases, _MOST_CASES) for cases, misses in sides)

    def holds(self) -> bool:
        """There may be few cases outside, or none."""
        sides = map(self.side, (True, False))
        is_right = all(misses * _MOST_CASES <= _MOST_MISSES * cases for cases, misses in sides)
        return is_right and not self.cases_to_go(inside=True)

    def side(self, inside: bool) -> tuple[int, int]:
        """Its cases, and the misses among them."""
        return (self.inside, self.inside - self.failing) if inside else (self.outside, self.failing_outside)


def can_be_tried(finding: Finding) -> bool:
    return (
        finding.complete
        and finding.reproduces in (ALWAYS, SEQUENCE)
        and not finding.has_rough_trigger
        and not (finding.is_costly or finding.regression)
    )


class OutOfTime(Exception):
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
        self._probe = Probe(self._subject, self._judge, workers=runner.pool.workers)
        self._evidence = [Evidence(way, self._probe, others, Effort.SINGLY) for way in ways]
        space, own = self._subject.space, self._first.case
        unneeded = (axis for axis in AXES.values() if is_beside_the_point(axis, own))
        self._space = space.narrowed(one_of(axis.name, [axis.default]) for axis in unneeded)
        # Where the converter declines or fails first, a conversion would tell nothing.
        regions = [refusal.conditions for refusal in runner.declaration.refusals]
        for other in others.firm():
            regions += [*other.excuses, *(other.triggers if other.signature.kinds & _FATAL else ())]
        self._blind_spots = [one for one in regions if not any(space.meets(way.case, one) for way in ways)]
        self._generator, self._seed = generator, seed
        self._seen = {way.case for way in ways}  # the cases that have shown it
        self._samples: dict[Case, bool] = {}  # whether each shows it
        self._studied: set[Case] = set()
        self._fitted_to: set[Case] = set()  # these samples have changed the triggers, and cannot test them
        self._corrections, self._is_explored = 0, False
        self._deadline = time.monotonic() + seconds

    def corrected(self) -> TriggerCheck | None:
        """Triggers that hold, or None if none can be found. Raises OutOfTime."""
        fresh = self._fresh_cases(_CELLS, _CANDIDATES, self._seed)
        if any(evidence.leaves_open(way.triggers) for way, evidence in self._ways_with_evidence()):
            self._explore()
            self._refit()
        wanted = dict.fromkeys((True, False), _BATCH)
        while self._sample(fresh, wanted):
            if self._correct():
                wanted = dict.fromkeys(wanted, _BATCH)
            elif (check := self._check()).may_hold():
                wanted = {side: min(_BATCH, check.cases_to_go(side)) for side in wanted}
            else:
                return None
        return check if (check := self._check()).holds() else None

    def measured(self) -> TriggerCheck:
        """The triggers as they stand, on the most cases, taken as they are drawn."""
        fresh, check = self._fresh_cases([max(_CELLS)], 1, self._seed), self._check()
        while self._sample(fresh, {True: _MOST_CASES - check.inside, False: _MOST_CASES - check.outside}):
            check = self._check()
        return check

    def rate_within(self, conditions: Trigger) -> TriggerCheck:
        """How many cases that meet them show the bug. While there are few and time is left, more are run."""
        # Not the seeds of the test, which would give the cases that have been run.
        fresh = self._fresh_cases(_CELLS, _CANDIDATES, self._seed + _OTHER_SEEDS)

        def check() -> TriggerCheck:
            shown = [shown for case, shown in self._samples.items() if self._inside(case, [conditions])]
            return TriggerCheck((conditions,), len(shown), sum(shown), 0, 0, self.cells_within(conditions))

        with contextlib.suppress(OutOfTime):
            while self._sample(fresh, {True: TriggerCheck.FEWEST_CASES - check().inside}, (conditions,)):
                pass
        return check()

    def cells_within(self, conditions: Trigger) -> tuple[str, ...]:
        """Those with which the bug has been seen."""
        return _cells_of(case for case in self._seen if self._inside(case, [conditions]))

    def spared_within(self, conditions: Trigger) -> list[Case]:
        return [
            case for case, shown in self._samples.items() if not shown and self._inside(case, [conditions])
        ]

    def verdict_of(self, case: Case) -> Verdict:
        """Even if the time has run out."""
        return self._probe.verdicts.get(case) or self._run(case)

    def _check(self) -> TriggerCheck:
        triggers = _triggers_of(self.ways)
        samples = ((case, shown) for case, shown in self._samples.items() if case not in self._fitted_to)
        seen = Counter((side_of(case, triggers, self._space), shown) for case, shown in samples)
        counts = [(seen[side, True] + seen[side, False], seen[side, True]) for side in (True, False)]
        return TriggerCheck(triggers, *counts[0], *counts[1], _cells_of(self._seen))

    def _fresh_cases(self, cells: Sequence[int], choose_among: int, seed: int) -> FreshCases:
        def is_useless(case: Case) -> bool:
            return case in self._probe.verdicts or self._inside(case, self._blind_spots)

        most_cells = [max(most, 2 * unrolled_cells(self._first.case)) for most in cells]
        return FreshCases(self._space, self._generator, seed, is_useless, most_cells, choose_among)

    def _sample(self, fresh: FreshCases, wanted: Mapping[bool, int], of: Sequence[Trigger] = ()) -> bool:
        """Judge so many more cases inside and outside. False if there were none to be had."""
        self._subject.activity.begin("testing the trigger", f"{len(self._samples)} cases so far")
        triggers = of or _triggers_of(self.ways)
        taken = [one for side, count in wanted.items() for one in fresh.take(triggers, side, count)]
        self._probe.ask_at_once(taken)
        for case in taken:
            if (shown := self._shows(case)) is not None:
                self._samples[case] = shown
            fresh.note(case, could_tell=shown is not None)
        return bool(taken)

    def _correct(self) -> bool:
        """Learn from the samples that contradict the triggers. True if that has changed them."""
        before = self.ways
        for case, shown in self._samples.items():
            check = self._check()
            if self._corrections >= (_EAGER_CORRECTIONS if check.may_hold() else _MOST_CORRECTIONS):
                break
            is_a_miss = side_of(case, check.triggers, self._space) == (not shown)
            if is_a_miss and check.side(inside=not shown)[1] > _FEW_MISSES and case not in self._studied:
                self._study(case, shown)
        return self.ways != before

    def _study(self, miss: Case, shown: bool) -> None:
        self._subject.activity.begin("refining the trigger")
        self._studied.add(miss)
        if not shown and any(evidence.shows_on_any_seed(miss) for evidence in self._evidence):
            return  # it was the numbers, which no trigger can name
        self._corrections += 1
        self._explore()
        for evidence in self._evidence:
            evidence.learn_from(miss)
            # A stored trigger may have an alternative that this evidence never bore out.
            if not (shown or self._inside(miss, evidence.triggers(MOST_TRIGGERS))):
                evidence.observe(miss)
        self._refit()
        if self._inside(miss, _triggers_of(self.ways)) == shown:
            self._fitted_to.add(miss)

    def _explore(self) -> None:
        """The run has done this once. It is repeated only when a trigger must be fitted again."""
        if not self._is_explored:
            self._subject.activity.begin("refining the trigger")
            for evidence in self._evidence:
                evidence.explore()
                evidence.sweep_listed_sizes()
                evidence.need_what_cannot_be_undone()
            self._is_explored = True

    def _ways_with_evidence(self) -> Iterator[tuple[Finding, Evidence]]:
        return zip(self.ways, self._evidence, strict=True)

    def _refit(self) -> None:
        self.ways = list(itertools.starmap(self._refitted, self._ways_with_evidence()))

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

    def _inside(self, case: Case, triggers: Sequence[Trigger]) -> bool:
        return any(self._space.meets(case, trigger) for trigger in triggers)

    def _shows(self, case: Case) -> bool | None:
        answers = [evidence.glance(case) for evidence in self._evidence]
        if any(answers):
            self._seen.add(case)
            return True
        if (
            self._probe(case).failed
            and self._others.triggers_met(case)
            and self._inside(case, _triggers_of(self.ways))
        ):
            return None  # two bugs together may look like neither
        if None in answers:
            return None
        variant = variants().get(self._first.signature.variant or "")
        if variant and self._inside(case, self._first.triggers):
            # The mistake may change nothing, as when small numbers never reach a clip.
            prediction = self._others.judged(case, self._probe(case)).prediction
            return False if prediction.predicted_symptoms(variant) else None
        return False

    def _judge(self, case: Case) -> Verdict:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        return self._run(case)

    def _run(self, case: Case) -> Verdict:
        if earlier := self._first.sequence:
            return self._subject.fresh_verdict([*earlier, case])
        return verdict_past_history(case, self._subject, self._others)


def _cells_of(cases: Iterable[Case]) -> tuple[str, ...]:
    seen = {case.cell for case in cases}
    return tuple(cell for cell in AXES["cell"].values if cell in seen)


def _triggers_of(ways: Sequence[Finding]) -> tuple[Trigger, ...]:
    """Less those that lie within another."""
    distinct = list({frozenset(trigger): trigger for way in ways for trigger in way.triggers}.values())
    return tuple(one for one in distinct if not any(set(other) < set(one) for other in distinct))
