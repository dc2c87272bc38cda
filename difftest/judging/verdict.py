"""`Verdict`: how one case went on one backend."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from difftest.case import Case
from difftest.case.calls import FIRST_CALL
from difftest.case.hashed import Arrays
from difftest.worker.outcome import Fault, Outcome

PASSED, FAILED, UNSUPPORTED, INCONCLUSIVE = STATUSES = ("passed", "failed", "unsupported", "inconclusive")


@dataclass(frozen=True)
class Mismatch:
    """One output that is wrong."""

    output: str  # empty if the number of outputs is wrong, so that none can be named
    kind: str  # shape, nonfinite or value
    detail: str
    expected: str  # a short excerpt, as text
    actual: str
    place: dict[str, Any] = field(default_factory=dict)  # where it first differs: layer, direction, row, step
    error: float | None = None
    tolerance: float | None = None
    # `shape`, time-major; and `errors`, the worst of each block of positions, with None for NaN or infinity.
    error_map: dict[str, Any] = field(default_factory=dict, repr=False)
    relative_error: float | None = None  # comparable between cases: see `Expectation.relative`

    @property
    def is_of_dtype(self) -> bool:
        return "dtype" in self.detail

    @property
    def shapes(self) -> list[list[int]]:
        """The actual and the expected one, if they differ. A stored verdict has them only as text."""
        found = re.fullmatch(r"has shape (.*) instead of (.*)", self.detail)
        return [list(map(int, re.findall(r"\d+", shape))) for shape in found.groups()] if found else []


def gravest_kind(mismatches: Iterable[Mismatch]) -> str:
    return min((mismatch.kind for mismatch in mismatches), key=("shape", "nonfinite", "value").index)


@dataclass(frozen=True)
class Verdict:
    status: str
    kind: str | None = None
    stage: str | None = None
    reason: str = ""  # why it is unsupported or inconclusive
    mismatches: tuple[Mismatch, ...] = ()
    also_wrong: tuple[str, ...] = ()  # outputs left out of `mismatches`, as another finding's
    fault: Fault | None = None
    calls: tuple[str, ...] = (FIRST_CALL,)  # the sets of inputs that show a failure; the last one fails
    versions: Mapping[str, str] = field(default_factory=dict)
    route: tuple[str, ...] = field(default=(), compare=False)  # the named stages that the case got through
    failed_in: str | None = field(default=None, compare=False)  # the one in which the fault arose
    seconds: float = field(default=0.0, compare=False)
    log: str = field(default="", compare=False, repr=False)
    history: tuple[Case, ...] = field(default=(), compare=False, repr=False)  # the process's earlier cases
    actual: Arrays = field(
        default_factory=dict, compare=False, repr=False
    )  # of the last of `calls`; never stored

    @property
    def passed(self) -> bool:
        return self.status == PASSED

    @property
    def failed(self) -> bool:
        return self.status == FAILED

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the wrong outputs."""
        return tuple(mismatch.output for mismatch in self.mismatches if mismatch.output)

    @property
    def exit_status(self) -> int:
        return 0 if self.passed else 1 if self.failed else 2

    def with_details_of(self, outcome: Outcome) -> Verdict:
        """Those of the run that was judged."""
        return dataclasses.replace(
            self,
            failed_in=outcome.unended[-1] if self.fault and outcome.unended else None,
            seconds=outcome.seconds,
            log=outcome.log,
            versions=outcome.versions,
            route=tuple(outcome.route),
        )

    def error_in(self, outputs: Container[str]) -> float | None:
        """The worst relative error of these outputs; None unless one holds finite, wrong values."""
        errors = (wrong.relative_error or wrong.error for wrong in self.mismatches if wrong.output in outputs)
        return max(filter(None, errors), default=None)

    def margin_in(self, outputs: Container[str]) -> float:
        """How many tolerances the worst of these outputs is off. Infinite, unless each has such a measure."""
        wrong = (one for one in self.mismatches if one.output in outputs)
        margins = (one.error / one.tolerance if one.error and one.tolerance else math.inf for one in wrong)
        return max(margins, default=math.inf)

    def limited_to(self, outputs: Container[str]) -> Verdict:
        """This verdict with only these outputs' mismatches, if it has any."""
        own = tuple(mismatch for mismatch in self.mismatches if mismatch.output in outputs)
        if len(own) in (0, len(self.mismatches)):
            return self
        others = tuple(name for name in self.outputs if name not in outputs)
        kind = self.kind if self.kind == "state_leak" else gravest_kind(own)
        return dataclasses.replace(self, kind=kind, mismatches=own, also_wrong=(*self.also_wrong, *others))
