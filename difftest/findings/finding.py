"""`Finding`: one bug, and the `Pattern` by which its other failures are recognised."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from difftest.case import Case
from difftest.case.axes import INCIDENTAL
from difftest.case.conditions import Condition
from difftest.case.kinds import known_value
from difftest.case.sources import SOURCES
from difftest.files import check_format
from difftest.findings.documents import document_of, read_document
from difftest.judging.distortion import Distortion
from difftest.judging.signs import Sign, is_of_damaged_memory, signs_of
from difftest.judging.verdict import Verdict

FORMAT = 1
ALWAYS, SEQUENCE, FLAKY = "always", "sequence", "flaky"
NEW, STILL_FAILING, BACK_AGAIN, FIXED = "new", "still failing", "back again", "fixed"
UNREPORTED = "unreported"  # its run was killed while reducing it
UNTRIED = "untried"  # in place of another backend's status, if the time ran out first
Trigger = tuple[Condition, ...]


@dataclass(frozen=True)
class Pattern:
    signs: frozenset[Sign]
    triggers: tuple[Trigger, ...] = ()  # the minimal case's first; none until it has been worked out
    variant: str | None = None  # the variant of the reference that reproduces the wrong numbers
    scope: Trigger = ()  # the part of the trigger that the variant does not account for by itself
    data_dependent: bool = False  # it needs certain numbers, so its trigger is only a rough guide
    # The manner in which it fails. Each is stated only if it held for every case that showed the bug.
    error: float | None = None  # the largest relative error
    exact: bool = False  # the variant gave the very numbers
    distortion: Distortion | None = None
    message: str = ""  # the gist of the exception's
    checked_with: tuple[tuple[str, str], ...] = ()  # the versions under which the trigger was worked out

    @property
    def outputs(self) -> frozenset[str]:
        """The wrong ones; for a fault, a text that names no output."""
        return frozenset(sign.where for sign in self.signs)


@dataclass(frozen=True)
class Blame:
    project: str
    stage: str  # a named stage of the route, or else the backend
    evidence: str = ""
    wrong_model: bool = False  # the stage ends well, and what it made fails later


@dataclass(frozen=True)
class Piece:
    """What a finding needs of a user's model, in words. The numbers are files, which no document holds."""

    source: str
    graph: str = ""  # what fails, where no case shows it
    private: str = ""  # what the files hold that is the user's own
    folder: str = field(default="", compare=False)  # where they would be; set by whoever reads the finding

    def __post_init__(self) -> None:
        known_value("source", self.source, tuple(SOURCES))


@dataclass(frozen=True)
class Finding:
    id: str
    backend: str
    case: Case
    verdict: Verdict
    pattern: Pattern
    minimal: bool = False  # whether reduction ran to its end
    reproduces: str | None = None  # in a fresh process; None if time ran out before that was tried
    sequence: tuple[Case, ...] = ()  # what the process must have run before
    rate: tuple[int, int] | None = None  # failures and tries, of a flaky finding
    passes: int = 0  # of its case since it last failed, while they are too few to call it fixed
    diagnosis: str | None = None
    blame: Blame | None = None  # until it is exported, only that of a fault in the route's first stage
    nearest_passing: Case | None = None
    timings: tuple[tuple[str, int, float | None], ...] = ()  # axis, value, seconds or None past the limit
    failures: int = 0  # generated cases that it explains
    shrink_calls: int = 0
    trigger_calls: int = 0  # for everything after reduction: confirmation, trigger and diagnosis
    other_backends: Mapping[str, str] = field(default_factory=dict)  # each one's status on `case`
    within: tuple[str, ...] = ()  # the findings whose triggers `case` meets too
    padding: str = "zeros"
    options: Mapping[str, Any] = field(default_factory=dict)  # the defaults, which `case` leaves out
    # How it was run, to be shown to people. Nothing is ever started from these.
    adapter: str = ""
    flags: tuple[str, ...] = ()
    import_paths: tuple[str, ...] = ()  # the project's own folders that came before what is installed
    required: tuple[str, ...] = ()  # the --require conditions under which it counts as a failure
    note: str = ""
    known: bool = False  # it is in the baseline
    status: str = NEW  # against earlier runs
    changed_versions: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # then, and now
    passed_with: Mapping[str, str] = field(default_factory=dict)  # once fixed: the versions of the last pass
    piece: Piece | None = None  # with one, `case` alone does not fail, and the finding explains no other
    excuses: tuple[Trigger, ...] = ()  # where its baseline entry accounts for any failure; never stored

    def __post_init__(self) -> None:
        # Where two bugs meet in one case, each finding shows its own outputs.
        own = self.verdict.limited_to(self.pattern.outputs)
        object.__setattr__(self, "verdict", own)

    @property
    def trigger(self) -> Trigger | None:
        return self.pattern.triggers[0] if self.pattern.triggers else None

    @property
    def has_rough_trigger(self) -> bool:
        """Whether a case may meet its trigger, and still pass for want of the right numbers or calls."""
        return self.pattern.data_dependent or self.case.later_calls == "varied"

    @property
    def damages_memory(self) -> bool:
        """What lies near the damage then decides whether a case fails, so one pass says little."""
        return any(map(is_of_damaged_memory, self.pattern.signs))

    @property
    def sure_conditions(self) -> Trigger:
        """Of a bug that needs certain numbers, the sizes may only have supplied those."""
        loose = self.pattern.data_dependent
        return tuple(one for one in self.trigger or () if not loose or one.axis in INCIDENTAL)

    @property
    def timeout(self) -> float | None:
        """The time limit that it passed, if that was not the default."""
        flags = dict(zip(self.flags[::2], self.flags[1::2], strict=False))
        return float(flags["--timeout"]) if "--timeout" in flags else None

    @property
    def complete(self) -> bool:
        return self.trigger is not None and self.reproduces is not None and self.status != UNREPORTED

    @property
    def firm(self) -> bool:
        """Whether its trigger can be relied on. An exception names its place even if it comes and goes."""
        raises = self.complete and any(sign.kind == "exception" for sign in self.pattern.signs)
        return not self.piece and (self.reproduces == ALWAYS or raises)

    def with_files_in(self, folder: Path) -> Finding:
        return replace(self, piece=replace(self.piece, folder=str(folder))) if self.piece else self

    def with_manner(self) -> Finding:
        """With the size of error and the versions of its own case, where its pattern lacks them."""
        pattern = self.pattern
        error = pattern.error or (
            self.verdict.error_in(pattern.outputs) if self.reproduces == ALWAYS else None
        )
        versions = pattern.checked_with or converter_versions(self.verdict.versions)
        return replace(self, pattern=replace(pattern, error=error, checked_with=versions))

    def changes_to(self, versions: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """What differs from when it was last run. A library that only one side imported is no change."""
        before = self.passed_with or self.verdict.versions
        return {name: (before[name], now) for name, now in versions.items() if before.get(name, now) != now}

    def to_dict(self) -> dict[str, Any]:
        """The JSON form. `kind`, `stage`, `outputs` and `trigger` are repeated at the top for readers."""
        document = document_of(self)
        del document["excuses"]
        if piece := document.pop("piece"):
            document["piece"] = {key: value for key, value in piece.items() if key != "folder"}
        repeated = {key: document["verdict"][key] for key in ("kind", "stage", "outputs")}
        trigger = next(iter(document["pattern"]["triggers"]), None)
        return {"format": FORMAT, **document, **repeated, "trigger": trigger}

    @classmethod
    def from_dict(cls, document: Any) -> Finding:
        return read_document(check_format(document, FORMAT, "A finding"), cls)


def converter_versions(versions: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Without those that differ between any two machines."""
    return tuple(pair for pair in versions.items() if pair[0] not in ("python", "numpy"))


def mint_id(backend: str, case: Case, verdict: Verdict) -> str:
    identity = json.dumps([backend, sorted(signs_of(verdict)), case.to_dict()])
    return hashlib.sha256(identity.encode()).hexdigest()[:8]
