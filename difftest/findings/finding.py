"""`Finding`: one way in which a backend fails. Once grouped, it also lists the other ways of its bug."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from difftest.case import Case
from difftest.case.axes import COUNTS, INCIDENTAL
from difftest.case.conditions import Condition
from difftest.case.kinds import known_value
from difftest.case.rules import axes_in
from difftest.case.sources import SOURCES
from difftest.case.space import Space
from difftest.files import check_format
from difftest.findings.documents import document_of, read_document
from difftest.findings.outcome import COSTLY_KINDS, CaseOutcome
from difftest.findings.signature import Signature
from difftest.judging.symptoms import (
    Symptom,
    akin,
    by_any_signal,
    is_of_damaged_memory,
    symptoms_in,
    unsteady_kin,
)
from difftest.judging.verdict import Verdict

FORMAT = 1
ALWAYS, SEQUENCE, FLAKY = "always", "sequence", "flaky"
NEW, STILL_FAILING, BACK_AGAIN, FIXED = "new", "still failing", "back again", "fixed"
UNREPORTED = "unreported"  # its run was killed while reducing it
UNTRIED = "untried"  # in place of another backend's status, if the time ran out first
Trigger = tuple[Condition, ...]
# The JSON form has these together with the signature, under `pattern`.
_BESIDE_THE_SIGNATURE = ("triggers", "scope", "checked_with", "erratic")


@dataclass(frozen=True)
class Blame:
    project: str
    stage: str  # a named stage of the route, or else the backend
    evidence: str = ""
    wrong_model: bool = False  # the stage ends well, and what it made fails later


@dataclass(frozen=True)
class Attachment:
    """What a finding needs of a user's model, in words. The numbers are files, which no document holds."""

    source: str
    graph: str = ""  # what fails, where no case shows it
    private: str = ""  # what the files hold that is the user's own
    folder: str = field(default="", compare=False)  # where they would be; set by whoever reads the finding

    def __post_init__(self) -> None:
        known_value("source", self.source, tuple(SOURCES))


@dataclass(frozen=True)
class Regression:
    """Recorded cases that have got worse. Only the record shows it, so its finding explains no failure."""

    was: CaseOutcome  # of the first
    cases: tuple[Case, ...]
    versions: Mapping[str, str]  # under which they were recorded


@dataclass(frozen=True)
class Finding:
    id: str
    backend: str
    case: Case
    verdict: Verdict
    signature: Signature
    triggers: tuple[Trigger, ...] = ()  # the minimal case's first; none until it has been worked out
    scope: Trigger = ()  # the part of the trigger that the diagnosis does not account for by itself
    checked_with: tuple[tuple[str, str], ...] = ()  # the versions under which the trigger was worked out
    erratic: bool = False  # sizes that it does not need turn it into other symptoms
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
    attachment: Attachment | None = None  # with one, `case` alone passes, and it explains no other failure
    regression: Regression | None = None
    excuses: tuple[Trigger, ...] = ()  # where its baseline entry accounts for any failure; never stored
    resembles: str = ""  # the id of an entry of the baseline
    part_of: str = ""  # the id of the finding under which it is shown
    other_ways: tuple[Finding, ...] = ()  # once grouped, the findings that are part of this one

    def __post_init__(self) -> None:
        # Where two bugs meet in one case, each finding shows its own outputs.
        own = self.verdict.limited_to(self.signature.outputs)
        object.__setattr__(self, "verdict", own)

    @property
    def trigger(self) -> Trigger | None:
        return self.triggers[0] if self.triggers else None

    @property
    def ways(self) -> tuple[Finding, ...]:
        return (replace(self, other_ways=()), *self.other_ways)

    @property
    def possible_symptoms(self) -> frozenset[Symptom]:
        """Until it has a trigger, it is not known which symptoms the bug has at other sizes."""
        if self.reproduces in (FLAKY, SEQUENCE):
            return unsteady_kin(self.signature.symptoms)
        return (by_any_signal if self.triggers else akin)(self.signature.symptoms)

    def trigger_met_by(self, case: Case, space: Space) -> Trigger | None:
        return next((trigger for trigger in self.triggers if space.meets(case, trigger)), None)

    @property
    def is_costly(self) -> bool:
        return not self.signature.kinds.isdisjoint(COSTLY_KINDS)

    @property
    def has_rough_sizes(self) -> bool:
        """Whether sizes only make it likelier, or add up to a limit, so that any other mix of them may do."""
        return self.reproduces != ALWAYS or self.is_costly or self.case.later_calls == "varied"

    @property
    def triggers_without_sizes(self) -> tuple[Trigger, ...]:
        return tuple(tuple(one for one in trigger if not axes_in(one, COUNTS)) for trigger in self.triggers)

    @property
    def has_rough_trigger(self) -> bool:
        """Whether a case may meet its trigger, and still pass for want of the right numbers or calls."""
        return self.signature.data_dependent or self.case.later_calls == "varied"

    @property
    def damages_memory(self) -> bool:
        """What lies near the damage then decides whether a case fails, so one pass says little."""
        return any(map(is_of_damaged_memory, self.signature.symptoms))

    @property
    def sure_conditions(self) -> Trigger:
        """Of a bug that needs certain numbers, the sizes may only have supplied those."""
        loose = self.signature.data_dependent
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
        is_steady = self.reproduces == ALWAYS or "exception" in self.signature.kinds
        return self.complete and is_steady and not (self.attachment or self.regression)

    def with_files_in(self, folder: Path) -> Finding:
        return (
            replace(self, attachment=replace(self.attachment, folder=str(folder)))
            if self.attachment
            else self
        )

    def changes_to(self, versions: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """What differs from when it was last run. A library that only one side imported is no change."""
        before = self.passed_with or self.verdict.versions
        return {name: (before[name], now) for name, now in versions.items() if before.get(name, now) != now}

    def to_dict(self) -> dict[str, Any]:
        """The JSON form. `kind`, `stage`, `outputs` and `trigger` are repeated at the top for readers."""
        document = document_of(replace(self, other_ways=()))
        del document["excuses"]
        if not self.regression:
            del document["regression"]
        if attachment := document.pop("attachment"):
            document["piece"] = {key: value for key, value in attachment.items() if key != "folder"}
        pattern = document.pop("signature") | {key: document.pop(key) for key in _BESIDE_THE_SIGNATURE}
        pattern["signs"] = pattern.pop("symptoms")
        return {
            "format": FORMAT,
            **document,
            "pattern": pattern,
            **{key: document["verdict"][key] for key in ("kind", "stage", "outputs")},
            "trigger": next(iter(pattern["triggers"]), None),
            "other_ways": [way.to_dict() for way in self.other_ways],
        }

    @classmethod
    def from_dict(cls, document: Any) -> Finding:
        fields = dict(check_format(document, FORMAT, "A finding"))
        parts = read_document(fields, _Parts)
        fields |= {key: parts.pattern[key] for key in _BESIDE_THE_SIGNATURE if key in parts.pattern}
        signature = {**parts.pattern, "symptoms": parts.pattern.get("signs")}
        fields |= {"signature": signature, "attachment": fields.get("piece"), "other_ways": []}
        return replace(read_document(fields, cls), other_ways=tuple(map(cls.from_dict, parts.other_ways)))


@dataclass(frozen=True)
class _Parts:
    """Those of the JSON form that are laid out unlike the fields."""

    pattern: dict[str, Any]
    other_ways: tuple[Any, ...] = ()


def converter_versions(versions: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Without those that differ between any two machines."""
    return tuple(pair for pair in versions.items() if pair[0] not in ("python", "numpy"))


def mint_id(backend: str, case: Case, verdict: Verdict) -> str:
    identity = json.dumps([backend, sorted(symptoms_in(verdict)), case.to_dict()])
    return hashlib.sha256(identity.encode()).hexdigest()[:8]
