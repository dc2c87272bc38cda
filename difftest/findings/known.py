"""What a set of findings accounts for in a failure."""

from __future__ import annotations

from collections.abc import Mapping

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.cost import is_large
from difftest.findings.finding import FLAKY, SEQUENCE, Finding, Trigger
from difftest.findings.sameness import Failure, matching_trigger
from difftest.judging.signs import Sign
from difftest.judging.variants import Variant, variants
from difftest.judging.verdict import Verdict


class KnownBugs:
    """A live view of one backend's findings. Only those with a firm trigger explain anything."""

    def __init__(self, findings: Mapping[str, Finding], declaration: Declaration) -> None:
        self._findings = findings
        self._declaration = declaration
        self._last_large: Failure | None = None  # its prediction costs as much as judging it

    def without(self, *identifiers: str) -> KnownBugs:
        others = {name: finding for name, finding in self._findings.items() if name not in identifiers}
        return KnownBugs(others, self._declaration)

    def including(self, finding: Finding) -> KnownBugs:
        return KnownBugs({**self._findings, finding.id: finding}, self._declaration)

    def failure(self, case: Case, verdict: Verdict) -> Failure:
        if not is_large(case):
            return Failure(case, verdict, self._declaration)
        if not (self._last_large and self._last_large.verdict is verdict and self._last_large.case == case):
            self._last_large = Failure(case, verdict, self._declaration)
        return self._last_large

    def triggers_met(self, case: Case) -> list[Trigger]:
        space = self._declaration.space
        triggers = (matching_trigger(finding.pattern, case, space) for finding in self.firm())
        return [*self.excusing(case).values(), *(trigger for trigger in triggers if trigger is not None)]

    def excusing(self, case: Case) -> dict[str, Trigger]:
        """The entries that account for any failure of `case`, each with the conditions that it meets."""
        return {
            finding.id: region
            for finding in list(self._findings.values())  # at once, since the workers' threads ask this
            for region in finding.excuses
            if self._declaration.space.meets(case, region)
        }

    def may_damage_memory(self, case: Case) -> bool:
        """A process that survives a known crash may end on a later case, which would get the blame.

        Where a converter damages memory, so may a bug that spoils a later call.
        """
        if self.excusing(case):
            return True
        found = [one for one in list(self._findings.values()) if one.complete and one.reproduces != SEQUENCE]
        if not any(one.damages_memory for one in found):
            return False
        return any(
            (one.damages_memory or any(sign.kind == "state_leak" for sign in one.pattern.signs))
            and matching_trigger(one.pattern, case, self._declaration.space) is not None
            for one in found
        )

    def explaining(self, case: Case, verdict: Verdict) -> list[Finding]:
        explained = self._explained(self.failure(case, verdict))
        return list({finding.id: finding for finding, signs in explained if signs}.values())

    def unexplained(self, case: Case, verdict: Verdict) -> frozenset[Sign]:
        failure = self.failure(case, verdict)
        return failure.signs.difference(*(signs for _, signs in self._explained(failure)))

    def maybe_by_chance(self, case: Case, verdict: Verdict) -> frozenset[Sign]:
        """The signs that a flaky finding could have left here."""
        failure = self.failure(case, verdict)
        flaky = (one for one in self._findings.values() if one.complete and one.reproduces == FLAKY)
        return frozenset().union(*map(failure.expected_of, flaky))

    def reproducing(self, case: Case, verdict: Verdict) -> list[Variant]:
        """The diagnosed mistakes that give these very numbers."""
        failure = self.failure(case, verdict)
        patterns = (finding.pattern for finding in self.firm())
        return [variants()[str(pattern.variant)] for pattern in patterns if failure.reproduced_by(pattern)]

    def _explained(self, failure: Failure) -> list[tuple[Finding, set[Sign]]]:
        expected = [(finding, failure.expected_of(finding)) for finding in self.firm()]
        touched = [signs | failure.fed_by(finding) for finding, signs in expected]
        mixed = {sign for sign in failure.signs if sum(sign in signs for signs in touched) > 1}
        explained = [
            (finding, {sign for sign in signs if failure.in_manner_of(finding, sign, mixed)})
            for finding, signs in expected
        ]
        rest = set(failure.signs.difference(*(signs for _, signs in explained)))
        return [*explained, *((self._findings[name], rest) for name in self.excusing(failure.case))]

    def firm(self) -> list[Finding]:
        return [finding for finding in self._findings.values() if finding.firm]
