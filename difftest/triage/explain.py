"""What a reduced finding's neighbours say: its trigger, nearest passing case, timings and diagnosis."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice

from difftest.case import Case, has_extreme_numbers
from difftest.case.axes import AXES, COUNTS, SIZE_NAMES
from difftest.case.conditions import Condition
from difftest.case.cost import is_large, nominal_seconds
from difftest.case.edits import edited
from difftest.case.kinds import Choice
from difftest.case.rules import axes_in
from difftest.findings.finding import ALWAYS, Finding, Pattern, Trigger, converter_versions
from difftest.findings.known import KnownBugs
from difftest.findings.manner import JUMP, are_unlike, gist_of, is_grosser, largest_like
from difftest.findings.sameness import Failure, leaves_out
from difftest.judging.distortion import Distortion, WrongValues, fitted
from difftest.judging.prediction import Prediction
from difftest.judging.signs import Sign, akin, signs_of
from difftest.judging.variants import Variant, variants
from difftest.judging.verdict import Verdict
from difftest.triage.diagnose import diagnose
from difftest.triage.moves import has_kinks, may_hide_by_luck, widened
from difftest.triage.precision import lowered_precision
from difftest.triage.screening import Screen
from difftest.triage.subject import Probe
from difftest.triage.trigger import find_trigger, undoings

COSTLY_KINDS = ("timeout", "memory", "flood")
# Tiny cases hide faults by chance, so a pass counts only if it holds on this many more seeds.
_OTHER_SEEDS = 2
_SEEDS_TO_TELL_LUCK = 4
# Under a clip, or on one side of an activation's kink, about every second seed hides a fault.
_OTHER_SEEDS_WITH_KINKS = 8
_MOST_UNDOINGS = 12  # of one condition, for a variant's scope
_SHAPE_AXES = (*COUNTS, *(name for name, axis in AXES.items() if isinstance(axis, Choice) and axis.shapes))


def reseeded(case: Case, count: int | None = None) -> list[Case]:
    count = count or (_OTHER_SEEDS_WITH_KINKS if has_kinks(case) else _OTHER_SEEDS)
    return [dataclasses.replace(case, seed=seed) for seed in range(count + 1) if seed != case.seed][:count]


class Effort(Enum):
    """Each is the next resort, if what the one before it saw does not agree."""

    BRISK = auto()  # for a bug that shows whatever the numbers: a pass is taken at its word
    PATIENT = auto()  # a pass must hold on other seeds
    SINGLY = auto()  # and no two axes are varied in one call


def explanations(
    finding: Finding, probe: Probe, known: KnownBugs, steady: bool, effort: Effort
) -> Iterator[Finding]:
    """`finding`, each time with more known of it. `steady` says that any worker shows it every time."""
    neighbours = _Neighbours(finding, probe, known, effort)
    data_dependent = steady and effort != Effort.BRISK and neighbours.needs_luck()
    explore = steady and not data_dependent and finding.verdict.kind not in COSTLY_KINDS
    trigger = (
        neighbours.explored()
        if explore
        else find_trigger(finding.case, neighbours.passed_before, probe.space, False)
    )
    pattern = Pattern(
        neighbours.signs_seen(),
        (trigger,),
        data_dependent=data_dependent,
        error=neighbours.largest_error(trigger) if finding.reproduces == ALWAYS else finding.pattern.error,
        message=neighbours.common_gist(trigger),
        checked_with=converter_versions(finding.verdict.versions),
    )
    finding = dataclasses.replace(
        finding, pattern=pattern, nearest_passing=neighbours.nearest_passing(trigger)
    )
    if finding.verdict.kind == "timeout":
        yield finding  # each timing may take the whole limit
        finding = dataclasses.replace(finding, timings=tuple(neighbours.timings(trigger)))
    numeric = finding.reproduces == ALWAYS and not finding.verdict.fault
    yield _diagnosed(finding, neighbours, probe, known, explore) if numeric else finding


def _diagnosed(
    finding: Finding, neighbours: _Neighbours, probe: Probe, known: KnownBugs, explore: bool
) -> Finding:
    """`finding`, with what can be said of how its numbers are wrong."""
    pattern, trigger = finding.pattern, finding.pattern.triggers[0]
    variant = diagnose(finding.case, trigger, pattern.outputs, probe, known.triggers_met, neighbours.screened)
    if variant and explore and neighbours.narrow_to(variant):
        trigger = neighbours.explored()
        pattern = dataclasses.replace(pattern, triggers=(trigger,))
        finding = dataclasses.replace(finding, nearest_passing=neighbours.nearest_passing(trigger))
    seen = [(known.failure(case, probe(case)), name) for case, name in neighbours.wrong_outputs(trigger)]
    if variant:
        pattern = dataclasses.replace(pattern, variant=variant.name, scope=neighbours.scope(trigger, variant))
        exact = all(failure.numbers_follow(pattern, name) for failure, name in seen)
        return dataclasses.replace(
            finding, pattern=dataclasses.replace(pattern, exact=exact), diagnosis=variant.description
        )
    values = [failure.prediction.wrong_values(failure.verdict, name) for failure, name in seen]
    if len(finite := [one for one in values if one]) == len(values) and not pattern.data_dependent:
        distortion = fitted(finite) or _own_distortion(finding.case, seen, probe, known)
        pattern = dataclasses.replace(pattern, distortion=distortion)
    diagnosis = lowered_precision(finding, finite if len(finite) == len(values) else [], probe)
    return dataclasses.replace(finding, pattern=pattern, diagnosis=diagnosis)


def _own_distortion(
    case: Case, seen: list[tuple[Failure, str]], probe: Probe, known: KnownBugs
) -> Distortion | None:
    """That of `case`, if those that do not follow it follow one of another kind: that is a second bug."""

    def values(cases: Iterable[Case]) -> list[WrongValues]:
        failures = (known.failure(other, probe(other)) for other in cases if probe(other).kind == "value")
        wrong = (one.prediction.wrong_values(one.verdict, name) for one in failures for name in outputs)
        return [one for one in wrong if one]

    outputs = sorted({name for _, name in seen})
    if not (own := fitted(values([case, *reseeded(case)]))):
        return None
    odd = [failure.case for failure, _ in seen if not all(map(own.gives, values([failure.case])))]
    odd = sorted((one for one in odd if not is_large(one) or is_large(case)), key=nominal_seconds)
    other = fitted(values([*odd, *reseeded(odd[0])])) if odd else None
    return own if other and other.kind != own.kind else None


def retraced(finding: Finding, probe: Probe, others: KnownBugs) -> Finding:
    """`finding`, with its first trigger worked out again. It may narrow, and never widens."""
    before, space = finding.pattern.triggers[0], probe.space
    neighbours = _Neighbours(finding, probe, others, Effort.SINGLY, remembered=True)
    if variant := variants().get(finding.pattern.variant or ""):
        neighbours.narrow_to(variant)
    trigger = find_trigger(
        finding.case,
        lambda case: neighbours.shows(case) if not case or space.meets(case, before) else False,
        space,
    )
    named = {name for condition in trigger for name in (condition.axis, *axes_in(condition, space.axes))}
    trigger += tuple(old for old in before if not named & {old.axis, *axes_in(old, space.axes)})
    pattern = dataclasses.replace(finding.pattern, checked_with=converter_versions(finding.verdict.versions))
    if set(trigger) == set(before):
        return dataclasses.replace(finding, pattern=pattern)
    scope = neighbours.scope(trigger, variant) if variant else ()
    pattern = dataclasses.replace(pattern, triggers=(trigger, *pattern.triggers[1:]), scope=scope)
    return dataclasses.replace(finding, pattern=pattern, nearest_passing=neighbours.nearest_passing(trigger))


class _Neighbours:
    def __init__(
        self, finding: Finding, probe: Probe, known: KnownBugs, effort: Effort, remembered: bool = False
    ) -> None:
        """A `remembered` bug has a manner already, and a failure in another manner is not its own."""
        self._finding, self._remembered = finding, remembered
        self._case, self._verdict, self._signs = finding.case, finding.verdict, finding.pattern.signs
        self._probe = probe
        self._space = probe.space
        self._known = known
        self._effort = effort
        self._variant: Variant | None = None
        self.screened: list[Case] = []

    def explored(self) -> Trigger:
        screen = Screen(self._case, self._shows_at_a_glance, self._is_telling, self._space)
        if self._effort != Effort.SINGLY:
            self.screened = screen.run().cases
        return find_trigger(self._case, self.shows, self._space, cleared=screen.cleared)

    def narrow_to(self, variant: Variant) -> bool:
        """Leave to other bugs the wrong values that `variant` cannot cause. Returns whether any were seen."""
        taken = list(filter(self._has_bug, list(self._probe.verdicts)))
        self._variant = variant if self._verdict.kind == "value" else None
        return any(map(self._is_beyond_variant, taken))

    def needs_luck(self) -> bool:
        if self._verdict.fault:
            return False
        if has_extreme_numbers(self._case):
            return True
        if has_kinks(self._case):
            return not any(map(self._has_bug, reseeded(self._case)))
        others = reseeded(self._case, _SEEDS_TO_TELL_LUCK)
        return any(self._is_free(case) for case in others)

    def shows(self, case: Case | None) -> bool | None:
        """Whether `case` has this bug; None if it cannot tell."""
        seen = self._shows_at_a_glance(case)
        if case is None or seen is not False or (self._effort == Effort.BRISK and not may_hide_by_luck(case)):
            return seen
        others = reseeded(case)
        same_width = (case.input_size, case.hidden_size) == (self._case.input_size, self._case.hidden_size)
        if has_kinks(case) and same_width and (wide := widened(case, self._space)):
            others += [wide, *reseeded(wide, _OTHER_SEEDS)]
        if self._verdict.fault:
            return False
        if any(map(self._has_bug, others)):
            return True
        # The one seed that was free may have missed the kink, while another bug hides this one in the rest.
        hidden = has_kinks(case) and not all(
            self._is_free(other) for other in others if self._probe(other).failed
        )
        return None if hidden else False

    def passed_before(self, case: Case | None) -> bool | None:
        """Like `shows`, from what reduction has tried. Other seeds would blur a borderline case."""
        return False if case in self._probe.verdicts and self._probe(case).passed else None

    def signs_seen(self) -> frozenset[Sign]:
        """The minimal case's signs, and those that the same outputs showed at other sizes."""
        signs, space = self._signs, self._space
        fixed = [name for name in space.axes if name not in _SHAPE_AXES]
        for other, verdict in self._probe.verdicts.items():
            resized = all(space.value(other, name) == space.value(self._case, name) for name in fixed)
            if resized or other in self.screened:
                signs |= signs_of(verdict) & akin(self._signs)
        return signs

    def wrong_outputs(self, trigger: Trigger) -> list[tuple[Case, str]]:
        """Each output in which the bug has shown, with its case."""
        return [
            (case, sign.where)
            for case, verdict in self._probe.verdicts.items()
            if verdict.failed and self._space.meets(case, trigger)
            for sign in akin(self._signs) & self._known.unexplained(case, verdict)
        ]

    def largest_error(self, trigger: Trigger) -> float | None:
        errors = [
            (case, self._probe(case).error_in([name]) or 0) for case, name in self.wrong_outputs(trigger)
        ]
        alike = {self._case, *reseeded(self._case, _SEEDS_TO_TELL_LUCK)}
        own = max([self._finding.pattern.error or 0, *(error for case, error in errors if case in alike)])
        return largest_like(own, (error for _, error in errors)) or None

    def common_gist(self, trigger: Trigger) -> str:
        own, others = gist_of(self._verdict), (self._probe(case) for case, _ in self.wrong_outputs(trigger))
        return "" if any(are_unlike(own, gist_of(other)) for other in others) else own

    def nearest_passing(self, trigger: Trigger) -> Case | None:
        # Taking something away says more than putting something else in.
        ordered = sorted(trigger, key=lambda condition: self._space.meets(Case(), [condition]))
        undone = (other for condition in ordered for other in undoings(self._case, condition, self._space))
        return next((other for other in undone if self.passed_before(other) is False), None)

    def timings(self, trigger: Trigger) -> Iterator[tuple[str, int, float | None]]:
        for name in (condition.axis for condition in trigger if condition.axis in SIZE_NAMES):
            top = getattr(self._case, name)
            sizes = range(1, top + 1) if top <= 8 else sorted({1, top // 8, top // 4, top // 2, top - 1, top})
            for size in sizes:
                verdict = self._probe(edited(self._case, self._space, **{name: size}))
                if verdict.passed or verdict.failed:
                    yield name, size, None if verdict.kind == "timeout" else round(verdict.seconds, 2)

    def scope(self, trigger: Trigger, variant: Variant) -> Trigger:
        """`trigger`, less the conditions without which `variant` equals the reference anyway."""
        declaration = self._probe.subject.declaration

        def matters(condition: Condition) -> bool:
            others = list(islice(undoings(self._case, condition, self._space), _MOST_UNDOINGS))
            # Whether the variant shows in one tiny case with a kink is a matter of luck.
            wide = (widened(other, self._space) for other in others if has_kinks(other))
            tried = [*others[:1], *filter(None, wide)]
            return not others or any(
                Prediction(other, declaration).predicted_signs(variant) for other in tried
            )

        return tuple(filter(matters, trigger))

    def _shows_at_a_glance(self, case: Case | None) -> bool | None:
        outputs = set(self._verdict.outputs)
        if case is None or (outputs and not outputs & set(case.output_names)):
            return None
        if self._has_bug(case):
            return True
        return None if leaves_out(case, self._finding) or not self._is_free(case) else False

    def _is_telling(self, case: Case) -> bool:
        refusals = self._probe.subject.declaration.refusals
        return (
            self._probe.subject.admits(case)
            and not any(self._space.meets(case, refusal.conditions) for refusal in refusals)
            and set(self._known.triggers_met(case)) <= set(self._known.triggers_met(self._case))
            # Another wrong output would keep a group failing, and say nothing of this one.
            and set(self._verdict.outputs) <= set(case.output_names)
            and not leaves_out(case, self._finding)
        )

    def _is_beyond_variant(self, case: Case) -> bool:
        verdict = self._probe(case)
        if not (self._variant and verdict.kind == "value"):
            return False
        return not self._known.failure(case, verdict).prediction.predicted_signs(self._variant)

    def _has_bug(self, case: Case) -> bool:
        verdict = self._probe(case)
        if self._is_beyond_variant(case):
            return False
        signs = akin(self._signs) & self._known.unexplained(case, verdict)
        if self._remembered:
            failure = self._known.failure(case, verdict)
            return any(failure.in_manner_of(self._finding, sign) for sign in signs)
        return bool(signs)

    def _is_free(self, case: Case) -> bool:
        verdict = self._probe(case)
        return (
            verdict.passed
            or self._is_beyond_variant(case)
            or bool(verdict.mismatches and not self._has_bug(case) and self._is_in_view(case, verdict))
        )

    def _is_in_view(self, case: Case, verdict: Verdict) -> bool:
        """Whether this bug would have shown in a case that has other wrong outputs."""
        own = self._verdict
        if own.outputs and not verdict.outputs:  # their number is wrong, so none was judged
            return False
        if own.fault or not set(own.outputs) & set(verdict.outputs):
            return True
        if own.kind == "shape" and verdict.kind != "shape":
            return True
        failure, outputs = self._known.failure(case, verdict), set(own.outputs) & set(verdict.outputs)
        if failure.is_misshapen_apart(self._finding, outputs):
            return True
        if verdict.kind == "value" and is_grosser(own.error_in(outputs), verdict.error_in(outputs), JUMP):
            return True
        drowned = is_grosser(verdict.error_in(outputs), own.error_in(outputs), JUMP)
        for pattern in (finding.pattern for finding in self._known.explaining(case, verdict) if not drowned):
            passes_on = pattern.distortion and pattern.distortion.kind != "constant"
            alike = any(
                self._known.failure(self._case, own).numbers_follow(pattern, name) for name in outputs
            )
            if passes_on and not alike and all(failure.numbers_follow(pattern, name) for name in outputs):
                return True
        if not (mistakes := self._known.reproducing(case, verdict)):
            return False
        # A known mistake that gives all the numbers leaves no room for this bug, unless the two are alike.
        prediction = Prediction(self._case, self._probe.subject.declaration, own.calls[-1])
        return any(not prediction.reproduces(mistake, own, own.outputs) for mistake in mistakes)
