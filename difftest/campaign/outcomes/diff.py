"""`Diff`: runs the same cases under two releases of a converter, and reduces each difference."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from difftest.campaign.outcomes.trying import steady_outcome
from difftest.case import Case, changed_fields, has_extreme_numbers
from difftest.case.conditions import Condition
from difftest.case.cost import is_too_long_yet
from difftest.case.covering import standard_cases
from difftest.case.edits import edited
from difftest.case.space import Space
from difftest.findings.documents import document_of
from difftest.findings.finding import Trigger
from difftest.findings.outcome import REFUSED, UNSTEADY, CaseOutcome, Change, change_between
from difftest.judging.verdict import FAILED, PASSED, UNSUPPORTED, Verdict
from difftest.runtime.generator import Generator
from difftest.runtime.runner import Runner
from difftest.runtime.worker import Stopped
from difftest.triage.moves import undoings
from difftest.triage.predicates import reduced_with_trigger
from difftest.triage.subject import Probe

_MOST_REDUCTIONS = 6  # of one kind. One that depends on the numbers would start one for every case
_LOOKS = 8  # for a fresh case that is short, and that the backend does not declare as refused
Kind = tuple[Change, tuple[str, ...]]


@dataclass
class Difference:
    change: Change
    case: Case
    base: Verdict
    head: Verdict
    triggers: list[Trigger] = field(default_factory=list)  # none, if the time ran out first
    confirmed: bool = False
    cases: int = 1

    def to_dict(self) -> dict[str, Any]:
        return {
            "change": self.change.value,
            "case": changed_fields(self.case),
            "trigger": next(iter(self.triggers), None),
            **{name: getattr(self, name) for name in ("triggers", "confirmed", "cases")},
            **{name: document_of(getattr(self, name)) for name in ("base", "head")},
        }


class Diff:
    def __init__(
        self,
        base: Runner,
        head: Runner,
        on_found: Callable[[Difference], None],
    ) -> None:
        self.base, self.head = base, head
        self.counts: Counter[str] = Counter()  # the cases that do not differ, by outcome
        self._found: dict[Kind, list[Difference]] = {}
        self._reductions: Counter[Kind] = Counter()
        self._on_found = on_found
        self._space = head.space
        self._verdicts: dict[Case, tuple[Verdict, Verdict]] = {}

    @property
    def differences(self) -> list[Difference]:
        found = (one for group in self._found.values() for one in group)
        return sorted(found, key=lambda one: list(Change).index(one.change))

    @property
    def compared(self) -> int:
        """The cases for which both sides gave a verdict that is more than a refusal on both."""
        return self.counts[PASSED] + self.counts[FAILED] + sum(one.cases for one in self.differences)

    def run(self, cases: Iterator[Case], until: float) -> None:
        with contextlib.suppress(Stopped):
            for number, case in enumerate(cases, start=1):
                if self.compared and time.monotonic() > until:
                    break
                self.head.activity.begin("comparing", f"case {number}")
                self._note(case)
                self._verdicts.clear()  # they hold every output
            self._join_what_other_bugs_set_apart()

    def _both(self, case: Case) -> tuple[Verdict, Verdict]:
        if case not in self._verdicts:
            with ThreadPoolExecutor(1) as thread:
                base = thread.submit(_verdict, self.base, case)
                head = _verdict(self.head, case)
            self._verdicts[case] = base.result(), head
        return self._verdicts[case]

    def _kind(self, case: Case) -> Kind | None:
        was, now = map(CaseOutcome.of, self._both(case))
        change = change_between(was, now)
        return (change, (was if now.outcome == PASSED else now).kind) if change else None

    def _note(self, case: Case) -> None:
        if not (kind := self._kind(case)):
            was, now = (CaseOutcome.of(verdict).outcome for verdict in self._both(case))
            self.counts[was if was == now else UNSTEADY] += 1
        elif known := self._holding(case, kind):
            known.cases += 1
        else:
            self._look_into(case, kind)

    def _holding(self, case: Case, kind: Kind) -> Difference | None:
        group = self._found.get(kind, [])
        inside = (one for one in group if self._is_inside(case, one))
        return next(inside, group[-1] if group and self._reductions[kind] >= _MOST_REDUCTIONS else None)

    def _is_inside(self, case: Case, difference: Difference) -> bool:
        by_its_numbers = has_extreme_numbers(case) and has_extreme_numbers(difference.case)
        return by_its_numbers or any(self._space.meets(case, trigger) for trigger in difference.triggers)

    def _look_into(self, case: Case, kind: Kind) -> None:
        """The difference is listed from the start, so that it is not lost if the time runs out."""
        self.head.activity.begin("reducing a difference", f"a case that is {kind[0].value}")
        group = self._found.setdefault(kind, [])
        group.append(found := Difference(kind[0], case, *self._both(case)))
        again = (CaseOutcome.of(_verdict(side, case, fresh=True)) for side in (self.base, self.head))
        if change_between(*again) == kind[0]:
            self._reduce(found, kind)
            self._reductions[kind] += 1
            if not self._is_confirmed(found.case, kind[0]):
                found.case, (found.base, found.head), found.triggers = case, self._both(case), []
            found.confirmed = bool(found.triggers) or self._is_confirmed(case, kind[0])
        # A reason or an error tells that the cause is the same. Wrong numbers do not.
        twins = (one for one in group[:-1] if any(kind[1][1:]) or self._is_inside(found.case, one))
        if not found.confirmed:
            self.counts[UNSTEADY] += 1
        elif twin := next(twins, None):
            twin.cases += 1
            twin.triggers += [] if self._is_inside(found.case, twin) else found.triggers
        else:
            return self._on_found(found)
        group.pop()

    def _reduce(self, found: Difference, kind: Kind) -> None:
        def shows(case: Case) -> bool | None:
            if (own := self._kind(case)) == kind:
                return True
            # Where an error or a refusal comes first, the difference could not have been seen.
            return False if not own and self._both(case)[1].actual else None

        side = self.head if self.head.admits(found.case) else self.base
        probe = Probe(side, lambda case: self._both(case)[side is self.head])
        found.case, trigger = reduced_with_trigger(found.case, shows, probe)
        (found.base, found.head), found.triggers = self._both(found.case), [trigger]

    def _is_confirmed(self, case: Case, change: Change) -> bool:
        now = CaseOutcome.of(self._both(case)[1])
        if not self.base.space.offers(case.options):
            was: CaseOutcome | None = CaseOutcome(REFUSED)
        else:
            was = steady_outcome(case, self.base, lambda then: change_between(then, now) == change)
        return bool(was and steady_outcome(case, self.head, lambda one: change_between(was, one) == change))

    def _join_what_other_bugs_set_apart(self) -> None:
        """Where a bug of both sides shows too, a case that was broken or fixed only seems changed."""
        for group in self._found.values():
            for one in [one for one in group if one.change in (Change.CHANGED, Change.PARTLY_FIXED)]:
                if whole := next((other for other in self.differences if self._is_part(one, other)), None):
                    whole.cases += one.cases
                    group.remove(one)

    def _is_part(self, part: Difference, whole: Difference) -> bool:
        """It lies inside `whole`, and just outside that its case fails alike on both sides."""
        wholes = (Change.FIXED, Change.BROKEN) if part.change == Change.CHANGED else (Change.FIXED,)
        met = (trigger for trigger in whole.triggers if self._space.meets(part.case, trigger))
        if whole.change not in wholes or not (trigger := next(met, None)):
            return False
        beside = (next(undoings(part.case, condition, self._space), None) for condition in trigger)
        return any(case and self._both(case)[1].failed and not self._kind(case) for case in beside)


def _verdict(side: Runner, case: Case, fresh: bool = False) -> Verdict:
    """The adapter may be part of what differs."""
    if not side.space.offers(case.options):
        return Verdict(UNSUPPORTED, reason="it has no such option")
    return side.fresh_verdict([case]) if fresh else side.verdict(case)


def cases_to_compare(
    sides: Sequence[Runner], where: Sequence[Condition], generator: Generator, seed: int
) -> Iterator[Case]:
    """Fresh cases of each side, and every other time a standard one with fresh numbers while those last."""
    head = sides[-1]
    refused = [refusal.conditions for refusal in head.declaration.refusals]
    spaces = [side.space for side in sides if side is head or side.space.options == head.space.options]
    spaces = [space.narrowed(where) for space in (spaces[-1:] if spaces[0] == spaces[-1] else spaces)]
    streams = [_small_first(generator.cases(space, seed), space, refused) for space in spaces]
    standard = (edited(case, spaces[-1], seed=seed % 1000) for case in standard_cases(spaces[-1], refused))
    turns = itertools.zip_longest((case for case in standard if case and spaces[-1].admits(case)), *streams)
    return filter(None, itertools.chain.from_iterable(turns))


def _small_first(cases: Iterator[Case], space: Space, refused: Sequence[Trigger]) -> Iterator[Case]:
    for number in itertools.count():
        case = None
        for case in itertools.islice(cases, _LOOKS):
            if not (is_too_long_yet(case, number) or any(space.meets(case, one) for one in refused)):
                break
        if case is None:
            return
        yield case
