"""`RefusalResult`: what a run learnt of the cases that a backend refuses for one reason."""

from __future__ import annotations

from dataclasses import dataclass, replace

from difftest.case import Case, describe
from difftest.case.conditions import phrase
from difftest.findings.finding import Trigger


@dataclass(frozen=True)
class RefusalResult:
    reason: str
    case: Case  # the simplest that was seen
    triggers: tuple[Trigger, ...] = ()  # none, if they were not worked out
    declared: bool = False  # in `declines`
    cases: int = 0  # generated ones
    probes: int = 0
    # Of the probes, where the declaration refuses them and the converter does not:
    right: int = 0
    wrong: int = 0
    wrong_case: Case | None = None
    symptom: str = ""

    def joined(self, other: RefusalResult) -> RefusalResult:
        """With another run's result for the same reason."""
        sums = {
            name: getattr(self, name) + getattr(other, name) for name in ("cases", "probes", "right", "wrong")
        }
        triggers = tuple(dict.fromkeys((*self.triggers, *other.triggers)))
        return replace(self if self.wrong else other, triggers=triggers, **sums)

    @property
    def conditions(self) -> str:
        if not self.triggers:
            return f"cases such as {describe(self.case)}"
        return "when " + "; or ".join(map(phrase, self.triggers)) if all(self.triggers) else "every case"

    @property
    def lines(self) -> list[str]:
        amount = f"{self.cases} case{'s' if self.cases != 1 else ''}"
        amount = ", ".join(["declared"] * self.declared + [amount] * bool(self.cases or not self.declared))
        lines = [f"{self.conditions}: {' '.join(self.reason.split()).rstrip('.')} ({amount})."]
        if self.wrong_case:
            lines.append(
                f"The converter accepts such cases and gets them wrong ({self.wrong} of {self.probes} "
                f"probes): {self.symptom} for {describe(self.wrong_case)}. "
                "Remove that entry of `declines` to get a finding."
            )
        elif self.right and self.right == self.probes:
            lines.append(
                f"The converter takes such cases, and passed every probe ({self.probes}). "
                "Narrow that entry of `declines`, so that they are tested."
            )
        return lines
