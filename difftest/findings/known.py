"""What the bugs found so far account for in another failure."""

from __future__ import annotations

from collections.abc import Mapping

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.space import Space
from difftest.findings.finding import ALWAYS, Finding, Pattern, Trigger
from difftest.judging.prediction import Prediction
from difftest.judging.signs import Sign, signs_of
from difftest.judging.variants import Variant, variants
from difftest.judging.verdict import Verdict


def matching_trigger(pattern: Pattern, case: Case, space: Space) -> Trigger | None:
    return next((trigger for trigger in pattern.triggers if space.meets(case, trigger)), None)


class Failure:
    """A failed verdict, to be held against patterns."""

    def __init__(self, case: Case, verdict: Verdict, declaration: Declaration, space: Space) -> None:
        self.case = case
        self.verdict = verdict
        self.signs = signs_of(verdict)
        self._declaration = declaration
        self._space = space
        self._prediction: Prediction | None = None

    @property
    def prediction(self) -> Prediction:
        self._prediction = self._prediction or Prediction(
            self.case, self._declaration, self.verdict.calls[-1]
        )
        return self._prediction

    def covered_by(self, pattern: Pattern) -> frozenset[Sign]:
        """The signs that this bug would show here anyway. Another bug may still hide behind them."""
        covered: frozenset[Sign] = frozenset()
        if matching_trigger(pattern, self.case, self._space) is not None:
            covered = pattern.signs | self._spread(pattern)
        if self._in_scope(pattern):
            covered |= self.prediction.predicted_signs(variants()[str(pattern.variant)])
        return covered & self.signs

    def reproduced_by(self, pattern: Pattern) -> bool:
        """Whether this bug alone gives these very numbers, which leaves no room for another."""
        return self._in_scope(pattern) and self.prediction.reproduces(
            variants()[str(pattern.variant)], self.verdict, self.case.output_names
        )

    def _in_scope(self, pattern: Pattern) -> bool:
        comparable = self.verdict.kind in ("value", "shape") and bool(self.verdict.actual)
        return comparable and pattern.variant in variants() and self._space.meets(self.case, pattern.scope)

    def _spread(self, pattern: Pattern) -> frozenset[Sign]:
        """Outputs that a small case leaves intact, and that the same error reaches in a larger one."""
        reached = set()
        for kind in ("value", "nonfinite", "state_leak"):
            wrong = {sign.where for sign in pattern.signs if sign.kind == kind}
            # A wrong h feeds the next step; and an error near the tolerance passes it in any output first.
            in_recurrence = {"y", "h_n"} <= wrong or (wrong and pattern.data_dependent)
            for mismatch in self.verdict.mismatches:
                in_upper_layer = "y" in wrong and mismatch.place.get("layer", 0) > 0
                if in_recurrence or in_upper_layer:
                    reached.add(Sign(kind, mismatch.output))
        return frozenset(reached)


class KnownBugs:
    """A live view of the findings whose triggers can be relied on."""

    def __init__(self, findings: Mapping[str, Finding], declaration: Declaration, space: Space) -> None:
        self._findings = findings
        self._declaration = declaration
        self._space = space

    def triggers_met(self, case: Case) -> list[Trigger]:
        triggers = (matching_trigger(finding.pattern, case, self._space) for finding in self._firm())
        return [trigger for trigger in triggers if trigger is not None]

    def explaining(self, case: Case, verdict: Verdict) -> list[Finding]:
        failure = self._failure(case, verdict)
        return [finding for finding in self._firm() if failure.covered_by(finding.pattern)]

    def unexplained(self, case: Case, verdict: Verdict) -> frozenset[Sign]:
        failure = self._failure(case, verdict)
        return failure.signs.difference(*(failure.covered_by(finding.pattern) for finding in self._firm()))

    def reproducing(self, case: Case, verdict: Verdict) -> list[Variant]:
        """The diagnosed mistakes that give these very numbers."""
        failure = self._failure(case, verdict)
        patterns = (finding.pattern for finding in self._firm())
        return [variants()[str(pattern.variant)] for pattern in patterns if failure.reproduced_by(pattern)]

    def _firm(self) -> list[Finding]:
        # An exception names its place even if it comes and goes.
        return [
            finding
            for finding in self._findings.values()
            if finding.reproduces == ALWAYS or finding.verdict.kind == "exception"
        ]

    def _failure(self, case: Case, verdict: Verdict) -> Failure:
        return Failure(case, verdict, self._declaration, self._space)
