"""`Finding`: one bug, and the `Pattern` by which its other failures are recognised."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from difftest.case import Case
from difftest.case.conditions import Condition
from difftest.files import check_format
from difftest.findings.documents import document_of, read_document
from difftest.judging.signs import Sign, signs_of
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
    diagnosis: str | None = None
    nearest_passing: Case | None = None
    timings: tuple[tuple[str, int, float | None], ...] = ()  # axis, value, seconds or None past the limit
    failures: int = 0  # generated cases that it explains
    shrink_calls: int = 0
    trigger_calls: int = 0  # for everything after reduction: confirmation, trigger and diagnosis
    other_backends: Mapping[str, str] = field(default_factory=dict)  # each one's status on `case`
    within: tuple[str, ...] = ()  # the findings whose triggers `case` meets too
    padding: str = "zeros"
    # How it was run, to be shown to people. Nothing is ever started from these.
    adapter: str = ""
    flags: tuple[str, ...] = ()
    required: tuple[str, ...] = ()  # the --require conditions under which it counts as a failure
    note: str = ""
    known: bool = False  # it is in the baseline
    status: str = NEW  # against earlier runs
    changed_versions: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # then, and now
    passed_with: Mapping[str, str] = field(default_factory=dict)  # once fixed: the versions of the last pass

    def __post_init__(self) -> None:
        # Where two bugs meet in one case, each finding shows its own outputs.
        own = self.verdict.limited_to({sign.where for sign in self.pattern.signs})
        object.__setattr__(self, "verdict", own)

    @property
    def trigger(self) -> Trigger | None:
        return self.pattern.triggers[0] if self.pattern.triggers else None

    @property
    def timeout(self) -> float | None:
        """The time limit that it passed, if that was not the default."""
        flags = dict(zip(self.flags[::2], self.flags[1::2], strict=False))
        return float(flags["--timeout"]) if "--timeout" in flags else None

    @property
    def complete(self) -> bool:
        return self.trigger is not None and self.reproduces is not None

    def changes_to(self, versions: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """What differs from when it was last run. A library that only one side imported is no change."""
        before = self.passed_with or self.verdict.versions
        return {name: (before[name], now) for name, now in versions.items() if before.get(name, now) != now}

    def to_dict(self) -> dict[str, Any]:
        """The JSON form. `kind`, `stage`, `outputs` and `trigger` are repeated at the top for readers."""
        document = document_of(self)
        repeated = {key: document["verdict"][key] for key in ("kind", "stage", "outputs")}
        trigger = next(iter(document["pattern"]["triggers"]), None)
        return {"format": FORMAT, **document, **repeated, "trigger": trigger}

    @classmethod
    def from_dict(cls, document: Any) -> Finding:
        return read_document(check_format(document, FORMAT, "A finding"), cls)


def mint_id(backend: str, case: Case, verdict: Verdict) -> str:
    identity = json.dumps([backend, sorted(signs_of(verdict)), case.to_dict()])
    return hashlib.sha256(identity.encode()).hexdigest()[:8]
