"""`JudgedCase`: a verdict, held against the signature and the triggers of a finding."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property

from difftest.backends.adapter import Declaration
from difftest.case import Case, has_extreme_numbers
from difftest.case.axes import SIZE_NAMES
from difftest.case.calls import standing_for
from difftest.findings.finding import Finding, Trigger
from difftest.findings.signature import GROSSER, Signature, are_misshapen_apart, is_grosser, message_of, says
from difftest.judging.prediction import Prediction
from difftest.judging.symptoms import WRONG_NUMBERS, Symptom, symptoms_in
from difftest.judging.variants import variants
from difftest.judging.verdict import Verdict
from difftest.network.description import output_shapes

_ALONE: Mapping[Symptom, float] = {}


class JudgedCase:
    def __init__(self, case: Case, verdict: Verdict, declaration: Declaration) -> None:
        self.case = case
        self.verdict = verdict
        self.symptoms = symptoms_in(verdict)
        self._declaration = declaration
        self._readings = [case]
        if case.later_calls != "alike":  # the call that fails has rows and sizes of its own
            self._readings.append(standing_for(case, verdict.calls[-1]))

    @cached_property
    def prediction(self) -> Prediction:
        return Prediction(self.case, self._declaration, self.verdict.calls[-1])

    def meets(self, *triggers: Trigger) -> bool:
        space = self._declaration.space
        return any(space.meets(case, trigger) for trigger in triggers for case in self._readings)

    def looks_like(self, finding: Finding, beside: Mapping[Symptom, float] = _ALONE) -> frozenset[Symptom]:
        """The symptoms here that have the finding's signature, wherever its triggers lie.

        `beside` has the size of other bugs' errors in a symptom. They blur how its numbers are wrong.
        """
        if self.is_beyond_the_diagnosis(finding):
            return frozenset()
        own = self.symptoms & (finding.possible_symptoms | self._spread(finding))
        own |= self._predicted(finding)
        return frozenset(one for one in own if self._has_signature(finding, one, beside.get(one, 0)))

    def explained_by(self, finding: Finding, beside: Mapping[Symptom, float] = _ALONE) -> frozenset[Symptom]:
        """Those that also lie where the finding says: in a trigger, or in the scope of its diagnosis."""
        if self.meets(*finding.triggers):
            return self.looks_like(finding, beside)
        predicted = self._predicted(finding)
        return predicted and predicted & self.looks_like(finding, beside)

    def touched_by(self, finding: Finding) -> frozenset[Symptom]:
        """The symptoms that this bug would add to, whether or not it accounts for them."""
        if not self.meets(*finding.triggers):
            return self._predicted(finding)
        if self.case.layers > 1 and Symptom("value", "y") in finding.signature.symptoms:
            return self.symptoms  # a wrong sequence feeds the layers above
        return self.symptoms & (finding.possible_symptoms | self._spread(finding)) | self._predicted(finding)

    def lies_within(self, finding: Finding) -> bool:
        """Whether this bug may be at work here. A rough trigger says little of where that is."""
        regions = [*(finding.triggers_without_sizes if finding.has_rough_sizes else finding.triggers)]
        regions += [finding.scope] if finding.signature.variant else []
        by_its_numbers = finding.signature.data_dependent and has_extreme_numbers(self.case)
        return by_its_numbers or self.meets(*regions, *finding.excuses)

    def is_part_of(self, finding: Finding) -> bool:
        """Whether it lies within this bug, and has a symptom that the bug may cause."""
        kinds = {symptom.kind for symptom in self.symptoms}
        by_its_numbers = finding.signature.data_dependent and not kinds.isdisjoint(finding.signature.kinds)
        is_alike = by_its_numbers or self.touched_by(finding) or self.symptoms & finding.possible_symptoms
        return bool(is_alike) and self.lies_within(finding)

    def is_beyond_the_diagnosis(self, finding: Finding) -> bool:
        """Whether the values are wrong, though the diagnosed mistake changes nothing here."""
        variant = variants().get(finding.signature.variant or "")
        comparable = self.verdict.kind == "value" and bool(self.verdict.actual)
        return bool(variant and comparable and not self.prediction.predicted_symptoms(variant))

    def numbers_follow(self, signature: Signature, output: str, slack: float = 0) -> bool:
        """Whether the signature's variant or distortion gives the very numbers of one output."""
        if output not in self.verdict.actual:
            return False
        if variant := variants().get(signature.variant or ""):
            exactly = self.prediction.reproduces(variant, self.verdict, [output])
            return exactly or self.prediction.may_round_to(variant, self.verdict, output)
        wrong = signature.distortion and self.prediction.wrong_values(self.verdict, output)
        return bool(signature.distortion and wrong and signature.distortion.gives(wrong, slack))

    def is_reproduced_by(self, finding: Finding) -> bool:
        """Whether the diagnosed mistake alone gives every output, which leaves no room for another."""
        outputs = self.case.output_names
        return self._in_scope(finding) and all(self.numbers_follow(finding.signature, one) for one in outputs)

    def is_misshapen_apart(self, finding: Finding, outputs: Collection[str]) -> bool:
        """Whether each of `outputs` has a wrong shape of another kind than the finding gives it."""
        apart = all(are_misshapen_apart(self.verdict, finding.verdict, name) for name in outputs)
        return bool(outputs) and apart and self.case.head == finding.case.head  # a head changes the axes

    def _has_signature(self, finding: Finding, symptom: Symptom, other_error: float) -> bool:
        signature, output, verdict = finding.signature, symptom.where, self.verdict
        if verdict.fault:
            elsewhere = finding.verdict.fault and finding.verdict.fault.location != verdict.fault.location
            return says(verdict, signature.message or (message_of(finding.verdict) if elsewhere else ""))
        if symptom.kind == "shape" and self._in_scope(finding) and output in verdict.actual:
            # The numbers in a wrong shape were not judged, and may be another bug's or mere rounding.
            shape = self.prediction.shape_of(variants()[str(signature.variant)], output)
            if shape == verdict.actual[output].shape:
                return True
        if symptom.kind == "shape" and self._would_have_shown_in(finding, symptom):
            return False
        if symptom.kind == "shape" and not other_error and self.is_misshapen_apart(finding, [output]):
            return False
        if signature.distortion and verdict.actual and is_grosser(signature.error, other_error, GROSSER**2):
            return self.numbers_follow(signature, output, slack=GROSSER * other_error)
        has_a_formula = (signature.exact or signature.distortion) and verdict.actual and not other_error
        if has_a_formula or is_grosser(verdict.error_in([output]), signature.error):
            return self.numbers_follow(signature, output)
        return True

    def _would_have_shown_in(self, finding: Finding, wrong_shape: Symptom) -> bool:
        """A wrong shape may pass for wrong values at other sizes, but not at the same."""
        same_sizes = all(getattr(self.case, name) == getattr(finding.case, name) for name in SIZE_NAMES)
        same_shapes = same_sizes and output_shapes(self.case) == output_shapes(finding.case)
        return (
            same_shapes
            and self.case.layout == finding.case.layout
            and wrong_shape not in finding.signature.symptoms
        )

    def _in_scope(self, finding: Finding) -> bool:
        comparable = self.verdict.kind in ("value", "shape", "nonfinite") and bool(self.verdict.actual)
        return comparable and finding.signature.variant in variants() and self.meets(finding.scope)

    def _predicted(self, finding: Finding) -> frozenset[Symptom]:
        """The symptoms here that the diagnosed mistake would cause."""
        if not self._in_scope(finding):
            return frozenset()
        signature = finding.signature
        predicted = self.prediction.predicted_symptoms(variants()[str(signature.variant)])
        # The mistake is not at work where an output that it would spoil is right.
        spared = ({one.where for one in predicted} & signature.outputs) - {*self.verdict.outputs}
        return frozenset(
            one
            for one in self.symptoms
            if (one in predicted and not spared)
            or ((one in predicted or one.kind == "nonfinite") and self.numbers_follow(signature, one.where))
        )

    def _spread(self, finding: Finding) -> frozenset[Symptom]:
        """Outputs that a small case leaves intact, and that the same error reaches in a larger one."""
        reached = set()
        for kind in WRONG_NUMBERS if finding.triggers else ():
            wrong = {symptom.where for symptom in finding.signature.symptoms if symptom.kind == kind}
            # A wrong h feeds the next step; and an error near the tolerance passes it in any output first.
            in_recurrence = {"y", "h_n"} <= wrong or (wrong and finding.signature.data_dependent)
            for mismatch in self.verdict.mismatches:
                in_upper_layer = "y" in wrong and mismatch.place.get("layer", 0) > 0
                in_head = "h_n" in wrong and (mismatch.output, self.case.head) == ("y", "final_states")
                if in_recurrence or in_upper_layer or in_head:
                    reached.add(Symptom(kind, mismatch.output))
        return frozenset(reached)
