"""What a campaign yields. The last event is always `Finished`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from difftest.backends.adapter import Declaration
from difftest.campaign.result import RunResult
from difftest.case import Case
from difftest.findings.finding import Finding
from difftest.judging.verdict import Verdict
from difftest.runtime.target import Target


@dataclass(frozen=True)
class Started:
    seed: int
    targets: tuple[Target, ...]


@dataclass(frozen=True)
class Ready:
    target: Target
    backend: str
    versions: Mapping[str, str]
    declaration: Declaration


@dataclass(frozen=True)
class Judged:
    backend: str
    case: Case
    verdict: Verdict
    findings: tuple[str, ...] = ()  # the ids of those that its failure is counted to


@dataclass(frozen=True)
class Counted:
    """Cases that were judged on another machine, by status."""

    backend: str
    counts: Mapping[str, int]


@dataclass(frozen=True)
class Reducing:
    """The best account so far of the failure that is being reduced; None once that is over."""

    backend: str
    draft: Finding | None


@dataclass(frozen=True)
class Found:
    """A finding, or a later state of one with the same id."""

    finding: Finding


@dataclass(frozen=True)
class Amended:
    """A stored finding has passed again, which does not change its status."""

    finding: Finding


@dataclass(frozen=True)
class Withdrawn:
    """A finding of an earlier run turned out to be another one; or, if unfinished or accepted, none."""

    id: str
    same_as: str | None = None


@dataclass(frozen=True)
class Overdue:
    """The time is up, but a case has run so long that it may be a hang, and gets its full limit."""

    backend: str
    case: Case
    limit: float


@dataclass(frozen=True)
class Quiet:
    """Nothing has happened for a moment."""


@dataclass(frozen=True)
class Done:
    target: Target
    problem: str | None  # why the backend could not be tested


@dataclass(frozen=True)
class Finished:
    result: RunResult


Event = (
    Started
    | Ready
    | Judged
    | Counted
    | Reducing
    | Found
    | Amended
    | Withdrawn
    | Overdue
    | Quiet
    | Done
    | Finished
)
