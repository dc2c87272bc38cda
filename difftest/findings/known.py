"""`KnownBugs`: what a backend's findings account for, and whether a case shows one bug beside them."""

from __future__ import annotations

import math
from collections.abc import Mapping

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.axes import AXES, INCIDENTAL
from difftest.findings.finding import FLAKY, SEQUENCE, Finding, Trigger
from difftest.findings.matching import JudgedCase
from difftest.findings.signature import JUMP, is_grosser
from difftest.judging.symptoms import WRONG_NUMBERS, Symptom
from difftest.judging.verdict import Verdict

_OF_OUTPUTS = (*WRONG_NUMBERS, "shape")


class KnownBugs:
    """A live view of one backend's findings. Only those with a firm trigger explain anything."""

    def __init__(self, findings: Mapping[str, Finding], declaration: Declaration) -> None:
        self._findings = findings
        self._declaration = declaration
        self._space = declaration.space
        self._last: JudgedCase | None = None  # its prediction costs as much as judging it

    def without(self, *identifiers: str) -> KnownBugs:
        others = {key: finding for key, finding in self._findings.items() if finding.id not in identifiers}
        return KnownBugs(others, self._declaration)

    def on(self, declaration: Declaration) -> KnownBugs:
        return KnownBugs(self._findings, declaration)

    def including(self, finding: Finding) -> KnownBugs:
        return KnownBugs({**self._findings, finding.id: finding}, self._declaration)

    def judged(self, case: Case, verdict: Verdict) -> JudgedCase:
        last = self._last  # another thread may replace it
        if not (last and last.verdict is verdict and last.case == case):
            last = self._last = JudgedCase(case, verdict, self._declaration)
        return last

    def shows(self, finding: Finding, case: Case, verdict: Verdict) -> bool | None:
        """Whether `case` has the bug of `finding`, which must not be among the known ones.

        It has, if a symptom bears that signature and no known bug accounts for it. It has not, if the bug
        would have been seen. Otherwise the case cannot tell, and the answer is None.
        """
        judged = self.judged(case, verdict)
        if verdict.failed and (own := judged.looks_like(finding)) and own & self.unexplained(case, verdict):
            return True
        return False if self._would_be_seen(finding, judged) else None

    def explaining(self, case: Case, verdict: Verdict) -> list[Finding]:
        explained = self._explained(self.judged(case, verdict))
        return list({finding.id: finding for finding, symptoms in explained if symptoms}.values())

    def unexplained(self, case: Case, verdict: Verdict) -> frozenset[Symptom]:
        judged = self.judged(case, verdict)
        return judged.symptoms.difference(*(symptoms for _, symptoms in self._explained(judged)))

    def maybe_by_chance(self, case: Case, verdict: Verdict) -> frozenset[Symptom]:
        """The symptoms that a flaky finding could have left here."""
        judged = self.judged(case, verdict)
        flaky = (one for one in self._findings.values() if one.complete and one.reproduces == FLAKY)
        inside = (one.possible_symptoms for one in flaky if judged.meets(*one.triggers))
        return judged.symptoms & frozenset().union(*inside)

    def firm(self) -> list[Finding]:
        return [finding for finding in self._findings.values() if finding.firm]

    def triggers_met(self, case: Case) -> list[Trigger]:
        triggers = (finding.trigger_met_by(case, self._space) for finding in self.firm())
        return [*self.excusing(case).values(), *(trigger for trigger in triggers if trigger is not None)]

    def excusing(self, case: Case) -> dict[str, Trigger]:
        """The entries that account for any failure of `case`, each with the conditions that it meets."""
        return {
            finding.id: region
            for finding in list(self._findings.values())  # at once, since the workers' threads ask this
            for region in finding.excuses
            if self._space.meets(case, region)
        }

    def may_fail_by_history(self, case: Case) -> bool:
        """Whether `case` has the features that a bug needs which comes only after earlier cases."""
        by_history = (finding for finding in self.firm() if finding.reproduces == SEQUENCE)
        return any(finding.trigger_met_by(case, self._space) for finding in by_history)

    def may_damage_memory(self, case: Case) -> bool:
        """A process that survives a known crash may end on a later case, which would get the blame.

        Where a converter damages memory, so may a bug that spoils a later call.
        """
        if self.excusing(case):
            return True
        found = [one for one in list(self._findings.values()) if one.complete and one.reproduces != SEQUENCE]
        suspects = (one for one in found if one.damages_memory or "state_leak" in one.signature.kinds)
        return any(one.damages_memory for one in found) and any(
            one.trigger_met_by(case, self._space) is not None for one in suspects
        )

    def _explained(self, judged: JudgedCase) -> list[tuple[Finding, frozenset[Symptom]]]:
        touched = [(other, judged.touched_by(other)) for other in self.firm()]

        def beside(finding: Finding) -> dict[Symptom, float]:
            errors: dict[Symptom, float] = {}
            for other, symptoms in touched:
                for symptom in symptoms if other.id != finding.id else ():
                    errors[symptom] = max(errors.get(symptom, 0), other.signature.error or math.inf)
            return errors

        explained = [(finding, judged.explained_by(finding, beside(finding))) for finding in self.firm()]
        rest = judged.symptoms.difference(*(symptoms for _, symptoms in explained))
        return [*explained, *((self._findings[name], rest) for name in self.excusing(judged.case))]

    def _would_be_seen(self, finding: Finding, judged: JudgedCase) -> bool:
        verdict, kinds = judged.verdict, finding.signature.kinds
        if not (verdict.passed or verdict.mismatches) or may_hide(judged.case, finding):
            return False
        if verdict.passed or judged.is_beyond_the_diagnosis(finding) or kinds.isdisjoint(_OF_OUTPUTS):
            return True
        outputs = finding.signature.outputs & {mismatch.output for mismatch in verdict.mismatches}
        if not verdict.outputs:  # their number is wrong, so none was judged
            return False
        if not outputs or (kinds == {"shape"} and verdict.kind != "shape"):
            return True
        own_error, error = finding.verdict.error_in(outputs), verdict.error_in(outputs)
        is_slighter = verdict.kind == "value" and is_grosser(own_error, error, JUMP)
        if is_slighter or judged.is_misshapen_apart(finding, outputs):
            return True
        return self._leaves_no_room(finding, judged, outputs, drowned=is_grosser(error, own_error, JUMP))

    def _leaves_no_room(
        self, finding: Finding, judged: JudgedCase, outputs: frozenset[str], drowned: bool
    ) -> bool:
        """Whether a known bug gives the very numbers here, and does not give those of `finding` too."""
        own = JudgedCase(finding.case, finding.verdict, self._declaration)
        for other in self.firm():
            signature = other.signature
            passes_errors_on = signature.distortion and signature.distortion.kind != "constant"
            if passes_errors_on and not drowned and judged.meets(*other.triggers):
                gives_them = all(judged.numbers_follow(signature, name) for name in outputs)
            else:
                gives_them = judged.is_reproduced_by(other)
            if gives_them and not all(own.numbers_follow(signature, name) for name in outputs):
                return True
        return False


def may_hide(case: Case, finding: Finding) -> bool:
    """Whether `case` leaves out what the bug spoils, or has unusual data or calls that it does not need."""
    outputs = finding.signature.outputs & {*finding.case.output_names}
    only_one_step = case.returns == "last" != finding.case.returns and outputs == {"y"}
    unusual = any(
        getattr(case, name) != AXES[name].default == getattr(finding.case, name) for name in INCIDENTAL
    )
    return unusual or only_one_step or bool(outputs and not outputs & {*case.output_names})
