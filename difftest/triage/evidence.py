"""`Evidence`: which cases near a minimal one show its bug. It proposes and runs them, for `fit_triggers`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any

from difftest.case import Case
from difftest.case.axes import AXES, COUNTS, OF_THE_ROWS, SIZE_NAMES, axes_of
from difftest.case.conditions import is_erratic
from difftest.case.edits import edited
from difftest.case.kinds import Choice, Scale
from difftest.case.rows import TRAITS
from difftest.case.rules import axes_in
from difftest.findings.finding import Finding, Trigger
from difftest.findings.known import KnownBugs, may_hide
from difftest.findings.signature import SLIGHT_ERROR
from difftest.judging.borderline import NEAR_THE_TOLERANCE
from difftest.triage.moves import drawn_towards, has_kinks, may_hide_by_luck, reseeded, widened
from difftest.triage.screening import MOST_VALUES, Change, Screen, larger_sizes
from difftest.triage.subject import Probe
from difftest.triage.trigger import LEAST_PRODUCT, fit_triggers

MOST_TRIGGERS = 4  # more would describe the samples, and no bug
_SWEEP = (2, 3, 4, 7, 8, 16)  # added to a size that the bug needs to be small, to find its rule
_SWEPT_SIZES = 20
_FAR_SWEEP = (32, 64, 128)
_HIDDEN_BY_FLOAT32 = 1e-5  # a relative error


class Effort(Enum):
    """Each is the next resort, if what the one before it saw does not agree."""

    BRISK = auto()  # for a bug that shows whatever the numbers: a pass is taken at its word
    PATIENT = auto()  # a pass must hold on other seeds
    SINGLY = auto()  # and no two axes are varied in one call


class Evidence:
    def __init__(
        self, finding: Finding, probe: Probe, others: KnownBugs, effort: Effort, within: Trigger = ()
    ) -> None:
        """No case is run that is not `within`."""
        self.table: dict[Case, bool] = {finding.case: True}
        self.screened: list[Case] = []
        self._finding, self._case, self._probe, self._space = finding, finding.case, probe, probe.space
        self._others, self._effort, self._within = others, effort, within
        self._fitted: Trigger | None = None

    def triggers(self, most: int = 1) -> tuple[Trigger, ...]:
        return fit_triggers(self._case, self.table, self._space, self._within, most)

    def glance(self, case: Case | None) -> bool | None:
        """Whether one run of `case` shows the bug, clear of the tolerance."""
        if case is None or may_hide(case, self._finding):
            return None
        verdict = self._probe(case)
        if verdict.margin_in(self._finding.signature.outputs) < NEAR_THE_TOLERANCE and case != self._case:
            return None
        return not self._is_only_imprecise(case) and self._others.shows(self._finding, case, verdict)

    def observe(self, case: Case | None) -> bool | None:
        """Enter `case` in the table, unless it cannot tell."""
        if case is None or not self._space.meets(case, self._within):
            return None
        if (shown := self.shows_on_any_seed(case)) is not None:
            self.table[case] = shown
            self._fitted = self._fitted if shown else None
        return shown

    def take_simpler_cases(self) -> None:
        """Only what reduction has run. For a failure that is costly or a matter of luck."""
        for case in (*self._simpler_cases(), *self._smaller_cases()):
            if case in self._probe.verdicts and self.glance(case) is False:
                self.table[case] = False

    def explore(self) -> None:
        """Vary each axis of the minimal case."""
        screen = Screen(self._case, self.glance, self._is_telling, self._space)
        if self._effort != Effort.SINGLY:
            # An error is told by its place and its words, so no other bug passes for it.
            is_distinct = self._finding.verdict.kind == "exception" and bool(self._finding.signature.message)
            if is_distinct:
                screen.take_in(filter(self.glance, list(self._probe.verdicts)))
            self.screened = screen.run(with_controls=not is_distinct).cases
            self.table.update(dict.fromkeys(self.screened, True))
        self._observe_all(self._simpler_cases())
        self._vary_features(screen.cleared)
        self._vary_sizes(screen.cleared)

    def need_what_cannot_be_undone(self) -> None:
        """A published trigger names a feature without which the case is declined, or fails in another way."""
        for case in self._without_each_feature():
            self.table.setdefault(case, False)

    def leaves_open(self, triggers: Sequence[Trigger]) -> bool:
        """Whether they list sizes, or fail to name a feature that the minimal case could not do without."""
        undone = itertools.product(self._without_each_feature(), triggers)
        is_listed = any(is_erratic(condition) for trigger in triggers for condition in trigger)
        return is_listed or any(itertools.starmap(self._space.meets, undone))

    def sweep_listed_sizes(self) -> None:
        """Try each small value of a size that follows no rule."""
        for name in {condition.axis for condition in self.triggers()[0] if is_erratic(condition)}:
            self._resized(name, self._space.values(name)[:_SWEPT_SIZES])

    def learn_from(self, miss: Case) -> None:
        """For a case that the triggers get wrong: find which of its differences is the cause."""
        triggers = self.triggers(MOST_TRIGGERS)

        def is_inside(case: Case) -> bool:
            return any(self._space.meets(case, trigger) for trigger in triggers)

        shown = self.shows_on_any_seed(miss)
        if shown is None or shown == is_inside(miss):
            return
        nearest = drawn_towards(
            miss, self._case, lambda case: is_inside(case) != shown == self.glance(case), self._space
        )
        if nearest.seed != self._case.seed or self.observe(nearest) != shown:
            return  # it was the numbers, which no trigger can name
        self.observe(miss)
        for name in (name for name in SIZE_NAMES if getattr(nearest, name) != getattr(self._case, name)):
            for step in (-1, 1):
                self.observe(edited(nearest, self._space, **{name: getattr(nearest, name) + step}))
        # A failure starts another trigger, whose features are not known yet. A pass may need several
        # features at once, and the failures that lack just one of them must stay inside.
        self._observe_all(
            edited(nearest, self._space, **{axis.name: value})
            for axis in self._space.choices_around(self._case)
            for value in (axis.values if shown else [self._value(axis.name)])
        )

    def shows_on_any_seed(self, case: Case) -> bool | None:
        shown = self.glance(case)
        takes_its_word = self._effort == Effort.BRISK and not may_hide_by_luck(case)
        if shown is not False or takes_its_word or self._needs_no_luck():
            return shown
        others = reseeded(case)
        same_width = (case.input_size, case.hidden_size) == (self._case.input_size, self._case.hidden_size)
        if has_kinks(case) and same_width and (wide := widened(case, self._space)):
            others += [wide, *reseeded(wide, 2)]
        if any(map(self.glance, others)):
            return True
        # The one seed that was free may have missed the kink, while another bug hides this one in the rest.
        is_hidden = any(self._probe(other).failed and self.glance(other) is None for other in others)
        return None if is_hidden and has_kinks(case) else False

    def _is_only_imprecise(self, case: Case) -> bool:
        """Outside the triggers of a gross bug, an error that float32 would hide is another bug's."""
        finding, verdict = self._finding, self._probe(case)
        own, error = (one.error_in(finding.signature.outputs) for one in (finding.verdict, verdict))
        is_gross = own > SLIGHT_ERROR if own else bool(finding.verdict.mismatches)
        is_tiny = verdict.kind == "value" and error is not None and error < _HIDDEN_BY_FLOAT32
        is_outside = bool(finding.triggers) and finding.trigger_met_by(case, self._space) is None
        return is_gross and is_tiny and is_outside

    def _observe_all(self, cases: Iterable[Case | None]) -> None:
        within = [case for case in cases if case and self._space.meets(case, self._within)]
        self._probe.ask_at_once(case for case in within if not may_hide(case, self._finding))
        for case in within:
            self.observe(case)

    def _without_each_feature(self) -> Iterator[Case]:
        cases = (self._with(**{axis.name: axis.default}) for axis in self._space.choice_axes)
        return (case for case in cases if case and case != self._case)

    def _needs_no_luck(self) -> bool:
        return bool(self._finding.verdict.fault)

    def _with(self, **changes: Any) -> Case | None:
        return edited(self._case, self._space, **changes)

    def _value(self, name: str) -> Any:
        return self._space.value(self._case, name)

    def _is_by_chance(self, name: str) -> bool:
        """Where calls must differ, their number and the first one's rows only decide how they do."""
        if self._case.later_calls != "varied":
            return False
        axis = AXES.get(name)
        if isinstance(axis, Choice) and not axis.follows_rows:
            return axis.varies_by_call and self._value(name) == axis.default
        return name in TRAITS or bool(axis and axis.varies_by_call)

    def _simpler_cases(self) -> Iterator[Case]:
        axes = [*self._space.choices_around(self._case), *axes_of(Scale)]
        changes = [
            (axis.name, value)
            for axis in axes
            for value in ([axis.default] if isinstance(axis, Scale) else axis.simpler(self._value(axis.name)))
        ]
        changes += [(name, False) for name in OF_THE_ROWS]
        changes += [
            (name, self._value(name) - 1) for name, axis in COUNTS.items() if self._value(name) > axis.least
        ]
        cases = (self._with(**{name: value}) for name, value in changes if not self._is_by_chance(name))
        return (case for case in cases if case and case != self._case)

    def _smaller_cases(self) -> Iterator[Case]:
        sizes = [name for name in SIZE_NAMES if not self._is_by_chance(name)]
        cases = (
            self._with(**{name: size}) for name in sizes for size in COUNTS[name].simpler(self._value(name))
        )
        return filter(None, cases)

    def _vary_features(self, cleared: Container[Change]) -> None:
        for axis in self._space.choices_around(self._case):
            name, own, shown = axis.name, self._value(axis.name), list[bool]()
            may_stop_early = self._effort != Effort.SINGLY and own == axis.default and not axis.firm
            for value in (one for one in axis.values if one != own and not self._is_by_chance(name)):
                if may_stop_early and len(shown) == MOST_VALUES and all(shown):
                    break
                if (name, value) in cleared:
                    shown.append(True)
                # A value may bring other changes with it. If those undo the bug, a call would tell nothing.
                elif self._keeps_features(other := self._with(**{name: value}), name):
                    shown.append(bool(self.observe(other)))

    def _keeps_features(self, case: Case | None, varied: str) -> bool:
        if self._fitted is None:
            (self._fitted,) = self.triggers()
        features = (one for one in self._fitted if one.axis != varied and not axes_in(one, COUNTS))
        return case is not None and self._space.meets(case, features)

    def _is_telling(self, case: Case) -> bool:
        refusals = self._probe.subject.declaration.refusals
        return (
            self._probe.subject.admits(case)
            and not any(self._space.meets(case, refusal.conditions) for refusal in refusals)
            and set(self._others.triggers_met(case)) <= set(self._others.triggers_met(self._case))
            # Another wrong output would keep a group failing, and say nothing of this one.
            and set(self._finding.verdict.outputs) <= set(case.output_names)
            and not may_hide(case, self._finding)
        )

    def _vary_sizes(self, cleared: Container[Change]) -> None:
        names = [name for name in SIZE_NAMES if not self._is_by_chance(name)]
        larger = {
            name: self._resized(
                name, (size for size in larger_sizes(self._case, name) if (name, size) not in cleared)
            )
            for name in names
        }
        for case in self._smaller_cases():
            if case in self._probe.verdicts:
                self.observe(case)
        volume = math.prod(map(self._value, SIZE_NAMES))
        for name in names:
            size = self._value(name)
            if any(self.table.get(case) is False for case in larger[name]):
                far = [step for step in _FAR_SWEEP if size >= max(128, 2 * step)]
                self._resized(name, (size + step for step in (*_SWEEP, *far, size)))
            elif (
                size > 2
                and volume >= LEAST_PRODUCT
                and self.table.get(self._with(**{name: size - 1}) or self._case) is False
            ):
                self._try_products(name)
        tried: set[Trigger] = set()
        while (trigger := self.triggers()[0]) not in tried:
            tried.add(trigger)
            self._try_relations(trigger)

    def _resized(self, name: str, sizes: Iterable[int]) -> list[Case]:
        cases = [case for size in sizes if (case := self._with(**{name: size}))]
        cases = [case for case in cases if self._keeps_features(case, name)]
        for case in cases:
            self.observe(case)
        return cases

    def _try_products(self, name: str) -> None:
        """Whether doubling another size makes up for halving this one."""
        half = (self._value(name) + 1) // 2
        doubled = {other: 2 * self._value(other) for other in SIZE_NAMES if other != name}
        if self.glance(self._with(**{name: half}, **doubled)) is False:
            return
        for other, size in doubled.items():
            traded, control = (self._with(**{name: own, other: size}) for own in (half, max(1, half // 2)))
            # Without the control, a bug that needs only the other size would pass for this one.
            if self.glance(traded) and self.observe(control) is False:
                self.observe(traded)
                return

    def _try_relations(self, trigger: Trigger) -> None:
        """Try each relation of two sizes at the next sizes, and whether an upper bound may be a relation."""
        named = {name for condition in trigger for name in axes_in(condition, COUNTS)}
        for name, operator, other in (condition for condition in trigger if condition.axis in SIZE_NAMES):
            if other in SIZE_NAMES:
                for size in (self._value(other) + 1, self._value(other) - 1):
                    self.observe(self._with(**{name: size, other: size}))
            elif operator in ("==", "<=") and other == self._value(name):
                self._try_raising_others(name, named)

    def _try_raising_others(self, name: str, named: Container[str]) -> None:
        raised = {other: self._value(other) + 1 for other in SIZE_NAMES}

        def shows_with(other: str) -> bool | None:
            return other != name and self.observe(self._with(**{name: raised[name], other: raised[other]}))

        # The others that the trigger names are the likeliest. One call can rule out all the rest.
        if any(shows_with(other) for other in raised if other in named) or not self.glance(
            self._with(**raised)
        ):
            return
        for other in raised:
            if shows_with(other):
                return
