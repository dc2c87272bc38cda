"""`Finding`: one bug, and the `Pattern` by which its other failures are recognised."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from difftest.case import Case, changed_fields
from difftest.case.conditions import Condition
from difftest.case.space import stored_condition
from difftest.errors import InvalidInput
from difftest.files import check_format
from difftest.findings.annotations import misfit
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

    def to_dict(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "signs": sorted(self.signs)}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Pattern:
        return cls(
            signs=frozenset(Sign(*sign) for sign in document["signs"]),
            triggers=tuple(tuple(map(stored_condition, trigger)) for trigger in document.get("triggers", ())),
            variant=document.get("variant"),
            scope=tuple(map(stored_condition, document.get("scope", ()))),
            data_dependent=document.get("data_dependent", False),
        )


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
        document = {
            "format": FORMAT,
            **vars(self),
            "kind": self.verdict.kind,
            "stage": self.verdict.stage,
            "outputs": self.verdict.outputs,
            "trigger": self.trigger,
            "case": changed_fields(self.case),
            "verdict": self.verdict.to_dict(),
            "pattern": self.pattern.to_dict(),
            "sequence": [changed_fields(case) for case in self.sequence],
            "nearest_passing": self.nearest_passing and changed_fields(self.nearest_passing),
        }
        return dict(json.loads(json.dumps(document)))

    @classmethod
    def from_dict(cls, document: Any) -> Finding:
        document = check_format(document, FORMAT, "A finding")
        try:
            fields = {
                spec.name: document[spec.name] for spec in dataclasses.fields(cls) if spec.name in document
            }
            nearest, rate = document.get("nearest_passing"), document.get("rate")
            fields.update(
                case=Case.from_dict(document["case"]),
                verdict=Verdict.from_dict(document["verdict"]),
                pattern=Pattern.from_dict(document["pattern"]),
                sequence=tuple(map(Case.from_dict, document.get("sequence", ()))),
                nearest_passing=None if nearest is None else Case.from_dict(nearest),
                rate=rate and tuple(rate),
                timings=tuple(map(tuple, document.get("timings", ()))),
                required=tuple(document.get("required", ())),
                within=tuple(document.get("within", ())),
                flags=tuple(document.get("flags", ())),
                changed_versions={
                    name: tuple(pair) for name, pair in document.get("changed_versions", {}).items()
                },
            )
            finding = cls(**fields)
            if name := misfit(finding):
                raise TypeError(f"the key {name} holds a value of the wrong type")
        except InvalidInput:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            problem = f"the key {error} is missing" if isinstance(error, KeyError) else error
            raise InvalidInput(
                f"This is no finding as difftest writes it: {problem}. Export it again."
            ) from None
        return finding


def mint_id(backend: str, case: Case, verdict: Verdict) -> str:
    identity = json.dumps([backend, sorted(signs_of(verdict)), case.to_dict()])
    return hashlib.sha256(identity.encode()).hexdigest()[:8]
