"""`Verdict`: how one case went on one backend."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from difftest.case import Case
from difftest.data import FIRST_CALL, Arrays
from difftest.worker.outcome import Fault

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


@dataclass(frozen=True)
class Verdict:
    status: str
    kind: str | None = None
    stage: str | None = None
    reason: str = ""  # why it is unsupported or inconclusive
    mismatches: tuple[Mismatch, ...] = ()
    fault: Fault | None = None
    calls: tuple[str, ...] = (FIRST_CALL,)  # the sets of inputs that show a failure; the last one fails
    versions: Mapping[str, str] = field(default_factory=dict)
    seconds: float = field(default=0.0, compare=False)
    log: str = field(default="", compare=False, repr=False)
    history: tuple[Case, ...] = field(default=(), compare=False, repr=False)  # the process's earlier cases
    actual: Arrays = field(
        default_factory=dict, compare=False, repr=False
    )  # of the failing call; never stored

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

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "kind": self.kind,
            "stage": self.stage,
            "outputs": list(self.outputs),
            "reason": self.reason,
            "mismatches": [dataclasses.asdict(mismatch) for mismatch in self.mismatches],
            "fault": self.fault and dataclasses.asdict(self.fault),
            "calls": list(self.calls),
            "versions": dict(self.versions),
        }

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Verdict:
        return cls(
            status=document["status"],
            kind=document["kind"],
            stage=document["stage"],
            reason=document["reason"],
            mismatches=tuple(Mismatch(**mismatch) for mismatch in document["mismatches"]),
            fault=document["fault"] and Fault(**document["fault"]),
            calls=tuple(document["calls"]),
            versions=document["versions"],
        )
