"""The one rule for whether a failure belongs to a bug: it has its symptom, its trigger and its manner.

`Failure` holds a single verdict against a finding. `same_bug` holds two findings against each other.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import cached_property

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.axes import INCIDENTAL
from difftest.case.calls import standing_for
from difftest.case.space import Space
from difftest.findings.finding import ALWAYS, FIXED, FLAKY, SEQUENCE, Finding, Pattern, Trigger
from difftest.findings.manner import (
    GROSSER,
    are_misshapen_apart,
    are_unlike,
    gist,
    gist_of,
    in_another_manner,
    is_grosser,
    lacks_the_manner,
)
from difftest.findings.ways_in import raise_the_same, two_ways_in
from difftest.judging.prediction import Prediction
from difftest.judging.signs import WRONG_NUMBERS, Sign, akin, signs_of, unsteady_kin
from difftest.judging.variants import variants
from difftest.judging.verdict import Verdict


def matching_trigger(pattern: Pattern, case: Case, space: Space) -> Trigger | None:
    return next((trigger for trigger in pattern.triggers if space.meets(case, trigger)), None)


def symptoms_of(finding: Finding) -> frozenset[Sign]:
    """Its signs, and those that may stand for them."""
    return (unsteady_kin if finding.reproduces in (FLAKY, SEQUENCE) else akin)(finding.pattern.signs)


def leaves_out(case: Case, finding: Finding) -> bool:
    """Whether the bug is in the sequence alone, and `case` returns only one step of that."""
    return case.returns == "last" != finding.case.returns and finding.pattern.outputs == {"y"}


class Failure:
    """A judged case, to be held against findings."""

    def __init__(self, case: Case, verdict: Verdict, declaration: Declaration) -> None:
        self.case = case
        self.verdict = verdict
        self.signs = signs_of(verdict)
        self._declaration = declaration
        self._space = declaration.space
        self._readings = (case, *[standing_for(case, verdict.calls[-1])] * (case.later_calls != "alike"))

    @cached_property
    def prediction(self) -> Prediction:
        return Prediction(self.case, self._declaration, self.verdict.calls[-1])

    def expected_of(self, finding: Finding) -> frozenset[Sign]:
        """The signs that this bug would show here anyway, by its symptoms and triggers alone."""
        pattern = finding.pattern
        expected: frozenset[Sign] = frozenset()
        if self._meets(*pattern.triggers):
            expected = (pattern.signs if finding.firm else symptoms_of(finding)) | self._spread(pattern)
        if self._in_scope(pattern):
            predicted = self.prediction.predicted_signs(variants()[str(pattern.variant)])
            # The mistake is not at work where an output that it would spoil is right.
            spared = ({sign.where for sign in predicted} & pattern.outputs) - {*self.verdict.outputs}
            expected |= {sign for sign in predicted if not spared or self.numbers_follow(pattern, sign.where)}
            overflows = (sign for sign in self.signs if sign.kind == "nonfinite")
            expected |= {sign for sign in overflows if self.numbers_follow(pattern, sign.where)}
        return expected & self.signs

    def fed_by(self, finding: Finding) -> frozenset[Sign]:
        """Signs that this bug adds to by feeding a wrong sequence upwards, wherever they begin."""
        feeds = self.case.layers > 1 and Sign("value", "y") in finding.pattern.signs
        return self.signs if feeds and self._meets(*finding.pattern.triggers) else frozenset()

    def in_manner_of(self, finding: Finding, sign: Sign, mixed: Container[Sign] = ()) -> bool:
        """The numbers of a sign in `mixed` are another bug's too, so only their size can tell."""
        pattern, output = finding.pattern, sign.where
        if self.verdict.fault:
            return not self._is_another_error(finding)
        if sign.kind == "shape" and self._in_scope(pattern) and output in self.verdict.actual:
            # The numbers in a wrong shape were not judged, and may be another bug's or mere rounding.
            shape = self.prediction.shape_of(variants()[str(pattern.variant)], output)
            if shape == self.verdict.actual[output].shape:
                return True
        if sign.kind == "shape" and sign not in mixed and self.is_misshapen_apart(finding, [output]):
            return False
        formed = (pattern.exact or pattern.distortion) and bool(self.verdict.actual) and sign not in mixed
        grosser = is_grosser(self.verdict.error_in([output]), pattern.error)
        if (formed or grosser) and self.numbers_follow(pattern, output):
            return True
        return not (formed or grosser)

    def numbers_follow(self, pattern: Pattern, output: str) -> bool:
        """Whether the bug's variant or distortion gives the very numbers of one output."""
        if output not in self.verdict.actual:
            return False
        if variant := variants().get(pattern.variant or ""):
            exactly = self.prediction.reproduces(variant, self.verdict, [output])
            return exactly or self.prediction.may_round_to(variant, self.verdict, output)
        wrong = pattern.distortion and self.prediction.wrong_values(self.verdict, output)
        return bool(pattern.distortion and wrong and pattern.distortion.gives(wrong))

    def reproduced_by(self, pattern: Pattern) -> bool:
        """Whether this bug's variant alone gives every output, which leaves no room for another."""
        outputs = self.case.output_names
        return self._in_scope(pattern) and all(self.numbers_follow(pattern, name) for name in outputs)

    def repeats(self, finding: Finding) -> bool:
        """For a finding's own case, perhaps under another release: whether it fails as it did."""
        if self.verdict.fault:
            return _raises_as(self.verdict, finding.pattern.signs, finding.pattern.message)
        own = self.signs & symptoms_of(finding)
        return any(self.in_manner_of(finding, sign) for sign in own)

    def shows(self, finding: Finding, unexplained: frozenset[Sign]) -> bool:
        """Whether it fails as the finding does, wherever its triggers lie."""
        own, other, pattern = self.verdict.fault, finding.verdict.fault, finding.pattern
        if own and other and own.key_line and other.key_line:
            return bool(self.signs & pattern.signs) and not are_unlike(
                gist(own.key_line), gist(other.key_line)
            )
        if (variant := variants().get(pattern.variant or "")) and self.verdict.actual:
            if not (predicted := self.prediction.predicted_signs(variant)):
                return False  # its mistake changes nothing here
            predicted &= self.signs
            if any(sign.kind == "shape" or self.numbers_follow(pattern, sign.where) for sign in predicted):
                return True
            if not self._meets(*pattern.triggers):
                return False  # neither its numbers nor its place
        signs = unexplained & (symptoms_of(finding) | self._spread(pattern))
        return any(self.in_manner_of(finding, sign) for sign in signs)

    def is_free_of(self, finding: Finding) -> bool:
        """Whether the bug would have shown here and does not, whatever else is wrong."""
        may_hide = any(getattr(self.case, name) != getattr(finding.case, name) for name in INCIDENTAL)
        if may_hide or leaves_out(self.case, finding):
            return False
        pattern = finding.pattern
        named = pattern.outputs & {*self.case.output_names, ""}
        if all(sign.kind in (*WRONG_NUMBERS, "shape") for sign in pattern.signs):
            slighter = (
                is_grosser(pattern.error, self.verdict.error_in(named)) and self.verdict.kind == "value"
            )
            wrong = {sign.where for sign in self.signs}
            wrong -= {name for name in named if self.is_misshapen_apart(finding, [name])}
            return (
                bool(named) and not self.verdict.fault and "" not in wrong and (slighter or not named & wrong)
            )
        return not self.verdict.fault

    def is_misshapen_apart(self, finding: Finding, outputs: Iterable[str]) -> bool:
        """Whether each of `outputs` has a wrong shape of another kind than the finding gives it."""
        apart = [are_misshapen_apart(self.verdict, finding.verdict, name) for name in outputs]
        return bool(apart) and all(apart) and self.case.head == finding.case.head  # a head changes the axes

    def _is_another_error(self, finding: Finding) -> bool:
        own, other = self.verdict.fault, finding.verdict.fault
        elsewhere = own and other and own.location != other.location
        message = finding.pattern.message or (gist_of(finding.verdict) if elsewhere else "")
        return are_unlike(message, gist_of(self.verdict))

    def _in_scope(self, pattern: Pattern) -> bool:
        comparable = self.verdict.kind in ("value", "shape", "nonfinite") and bool(self.verdict.actual)
        return comparable and pattern.variant in variants() and self._meets(pattern.scope)

    def _meets(self, *triggers: Trigger) -> bool:
        return any(self._space.meets(case, trigger) for trigger in triggers for case in self._readings)

    def _spread(self, pattern: Pattern) -> frozenset[Sign]:
        """Outputs that a small case leaves intact, and that the same error reaches in a larger one."""
        reached = set()
        for kind in WRONG_NUMBERS:
            wrong = {sign.where for sign in pattern.signs if sign.kind == kind}
            # A wrong h feeds the next step; and an error near the tolerance passes it in any output first.
            in_recurrence = {"y", "h_n"} <= wrong or (wrong and pattern.data_dependent)
            for mismatch in self.verdict.mismatches:
                in_upper_layer = "y" in wrong and mismatch.place.get("layer", 0) > 0
                in_head = "h_n" in wrong and (mismatch.output, self.case.head) == ("y", "final_states")
                if in_recurrence or in_upper_layer or in_head:
                    reached.add(Sign(kind, mismatch.output))
        return frozenset(reached)


def fail_alike(first: Verdict, second: Verdict) -> bool:
    """`Failure.repeats`, for two verdicts of a case that is no finding's."""
    signs, outputs = signs_of(first), first.outputs
    if second.fault:
        return _raises_as(second, signs, gist_of(first))
    errors = sorted((first.error_in(outputs) or 0, second.error_in(outputs) or 0))
    return bool(akin(signs) & signs_of(second)) and not is_grosser(errors[1], errors[0])


def _raises_as(verdict: Verdict, known: frozenset[Sign], message: str) -> bool:
    """A release may rename the function or reword the message. If both differ, it is another error."""
    own = signs_of(verdict)
    places = ({(kind, *where.split()[:2]) for kind, where in signs} for signs in (own, known))
    return bool(own & akin(known)) or (
        bool(set.intersection(*places)) and not are_unlike(message, gist_of(verdict))
    )


def same_bug(known: Finding, other: Finding, declaration: Declaration) -> bool:
    """Whether `other` is another account of `known`. One that reaches further than `known` is a new bug."""
    if known.piece or other.piece:
        return known.id == other.id and known.piece == other.piece
    first, second = known.pattern, other.pattern
    if (
        known.backend != other.backend
        or in_another_manner(first, second)
        or not _share_symptoms(known, other)
    ):
        return False
    grosser = is_grosser(second.error, first.error) and not (first.variant and second.variant)
    if known.case == other.case:
        refitted = bool(first.distortion and second.distortion) and not grosser
        repeated = Failure(other.case, other.verdict, declaration).repeats(known)
        return not _is_steadier(other, known) and (repeated or refitted or not other.verdict.failed)
    # The trigger of a fixed bug says nothing about a case that fails now.
    if (known.status == FIXED) != (other.status == FIXED):
        return False
    if _lies_within(other, known, declaration):
        failure = Failure(other.case, other.verdict, declaration)
        if other.complete and failure.is_misshapen_apart(known, first.outputs & second.outputs):
            return False
        return not (grosser or (other.complete and _lacks_the_manner(first, other, failure)))
    if not (known.complete and other.complete):
        return raise_the_same(known, other) or _lies_within(known, other, declaration)
    # Two minimal cases may each be near the tolerance by chance, so their errors differ more.
    return not is_grosser(second.error, first.error, GROSSER**2) and two_ways_in(known, other)


def has_spread(narrow: Finding, wide: Finding, declaration: Declaration) -> bool:
    """Whether `wide` is the bug of `narrow`, in the same manner, where that did not reach."""
    both = narrow.complete and wide.complete and narrow.case != wide.case
    alike = not (
        lacks_the_manner(narrow.pattern, wide.pattern) or is_grosser(wide.pattern.error, narrow.pattern.error)
    )
    return both and alike and same_bug(wide, narrow, declaration)


def _lacks_the_manner(known: Pattern, other: Finding, failure: Failure) -> bool:
    """A third bug may have blurred the manner of `other`, so the numbers of its own case count too."""
    outputs = other.pattern.outputs
    follows = not other.verdict.fault and all(failure.numbers_follow(known, name) for name in outputs)
    return lacks_the_manner(known, other.pattern) and not follows


def _share_symptoms(first: Finding, second: Finding) -> bool:
    if first.pattern.data_dependent and second.pattern.data_dependent:  # any output may be hit first
        return {sign.kind for sign in first.pattern.signs} == {sign.kind for sign in second.pattern.signs}
    return bool(symptoms_of(first) & symptoms_of(second))


def _is_steadier(finding: Finding, than: Finding) -> bool:
    """A failure that comes nearly always may be taken for a steady one, but a rare one cannot."""
    if than.damages_memory:
        return False
    rare = than.reproduces == FLAKY and than.rate is not None and 2 * than.rate[0] <= than.rate[1]
    return (rare or than.reproduces == SEQUENCE) and finding.reproduces == ALWAYS


def _lies_within(special: Finding, general: Finding, declaration: Declaration) -> bool:
    if not (general.firm or (general.complete and special.reproduces in (general.reproduces, None))):
        return False
    failure = Failure(special.case, special.verdict, declaration)
    own, expected = special.pattern.signs & failure.signs, failure.expected_of(general)
    if matching_trigger(general.pattern, special.case, declaration.space) is not None:
        expected |= symptoms_of(general)
    same_error = not special.verdict.fault or all(failure.in_manner_of(general, sign) for sign in own)
    return bool(own) and own <= expected and same_error
