"""`Entry`: one known bug of the baseline, to and from its TOML table."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tomlkit

from difftest.case import Case, changed_fields
from difftest.case.axes import AXES
from difftest.case.conditions import phrase
from difftest.case.grammar import read_conditions
from difftest.case.kinds import known_value, positive_number, whole_number
from difftest.errors import InvalidInput, suggest
from difftest.files import naming, parse_json
from difftest.findings.facts import headline, printable
from difftest.findings.finding import ALWAYS, FLAKY, SEQUENCE, STILL_FAILING, Finding, Trigger
from difftest.findings.signature import Signature
from difftest.judging.distortion import KINDS as DISTORTIONS
from difftest.judging.distortion import Distortion
from difftest.judging.symptoms import Symptom
from difftest.judging.variants import variants
from difftest.judging.verdict import UNSUPPORTED, Verdict

LABELS = ("bug", "missing feature", "deprecated route", "negligible")
BUG, MISSING_FEATURE, DEPRECATED, NEGLIGIBLE = LABELS
UPSTREAM = ("not filed", "filed", "confirmed", "fixed", "rejected")  # what has become of its report
NOTES = ("reason", "link", "label", "same-as", "status")  # what people say of an entry
ENTRY_KEYS = ("backend", "title", *NOTES, "excuses", "also")  # the others are of one way to fail
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("id", "backend", "title", "reason", "link", "variant", "reproduces", "message"), str),
    **dict.fromkeys(("label", "same-as", "status"), str),
    **dict.fromkeys(("symptoms", "trigger", "other-triggers", "scope", "sequence", "require"), list),
    **dict.fromkeys(("excuses", "also"), list),
    "case": (dict, str),
    **dict.fromkeys(("rate", "distortion"), list),
    "options": (dict, str),
    "checked-with": dict,
    **dict.fromkeys(("data-dependent", "exact", "erratic"), bool),
    **dict.fromkeys(("timeout", "error"), (int, float)),
}
_TYPE_NAMES = {str: "text", list: "a list", bool: "true or false", (dict, str): "a table", dict: "a table"}
_KINDS = (
    *("value", "shape", "nonfinite", "state_leak", "overwrite"),
    *("exception", "crash", "timeout", "memory", "flood"),
)


@dataclass(frozen=True)
class Entry:
    ways: tuple[Finding, ...]  # each excuses its own signature inside its own triggers
    title: str = ""
    reason: str = ""
    link: str = ""
    label: str = ""  # one of LABELS, where a report would get it wrong
    same_as: str = ""  # a finding with the same cause, whose report then covers both
    status: str = ""  # one of UPSTREAM; none means the first

    @property
    def id(self) -> str:
        return self.ways[0].id

    @property
    def backend(self) -> str:
        return self.ways[0].backend

    @property
    def notes(self) -> dict[str, str]:
        return {key: getattr(self, key.replace("-", "_")) for key in NOTES}

    @classmethod
    def of(cls, finding: Finding) -> Entry:
        if finding.attachment:
            raise InvalidInput(
                f"{finding.id} needs a piece of your model, which a baseline never holds. "
                "To keep it from failing a run, use --fail-on new or another --state."
            )
        for way in finding.ways:
            if not way.complete:
                raise InvalidInput(
                    f"{way.id} has no trigger yet, so its other failures could not be recognised. "
                    "Run difftest again to finish it."
                )
        return cls(tuple(replace(way, known=True) for way in finding.ways), printable(headline(finding)))

    def with_ways_of(self, other: Entry) -> Entry:
        """Each replaces the way with its id or its case and symptoms, or else is added."""
        ways = {way.id: way for way in self.ways}
        for new in other.ways:
            alike = (old.id for old in self.ways if _case_and_symptoms(old) == _case_and_symptoms(new))
            name = new.id if new.id in ways else next(alike, new.id)
            ways[name] = replace(new, id=name)
        return replace(
            self, ways=tuple(ways.values()), title=other.title if other.id == self.id else self.title
        )

    def with_only(self, ways: Sequence[Finding]) -> Entry:
        """The entry keeps its id, whichever way comes first."""
        return replace(self, ways=(replace(ways[0], id=self.id), *ways[1:]))

    def tables(self) -> list[dict[str, Any]]:
        """Its own, and one for each further way. They lack `excuses`, which only people write."""
        notes = {key: note for key, note in self.notes.items() if note or key in ("reason", "link")}
        first, *others = map(_way_fields, self.ways)
        return [{"id": self.id, "backend": self.backend, "title": self.title, **notes, **first}, *others]


def _case_and_symptoms(way: Finding) -> tuple[Case, frozenset[Symptom]]:
    return way.case, way.signature.symptoms


def table_text(fields: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {_inline(value)}\n" for key, value in fields.items())


def _way_fields(way: Finding) -> dict[str, Any]:
    signature = way.signature
    scope, trigger, *other_triggers = (
        [condition.text("==") for condition in trigger] for trigger in (way.scope, *way.triggers)
    )
    if_any = {
        "other-triggers": other_triggers,
        "variant": signature.variant,
        "scope": scope,
        "data-dependent": signature.data_dependent,
        "erratic": way.erratic,
        "error": signature.error,
        "exact": signature.exact,
        "distortion": list(signature.distortion or ()),
        "message": signature.message,
        "reproduces": way.reproduces != ALWAYS and way.reproduces,
        "sequence": [*map(_case_value, way.sequence)],
        "rate": list(way.rate or ()),
        "options": _table_value(dict(way.options), way.options),
        "checked-with": dict(way.checked_with),
        "require": list(way.required),
        "timeout": way.timeout,
    }
    return {
        "id": way.id,
        "case": _case_value(way.case),
        "symptoms": [": ".join(filter(None, symptom)) for symptom in sorted(signature.symptoms)],
        "trigger": trigger,
        **{key: value for key, value in if_any.items() if value},
    }


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{tomlkit.key(key).as_string()} = {_inline(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    # JSON's escapes are TOML's too, and unlike tomlkit's they stay within TOML 1.0.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _case_value(case: Case) -> dict[str, Any] | str:
    return _table_value(changed_fields(case), case.options)


def _table_value(fields: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any] | str:
    unwritable = (None, math.inf, -math.inf)  # TOML has no null, and spells infinity in its own way
    return json.dumps(fields) if any(value in unwritable for value in options.values()) else fields


def read_entry(table: Mapping[str, Any]) -> Entry:
    first = _read_way(table, table.get("backend"), _TYPES)
    excuses = tuple(_read_trigger([text]) for text in _texts(table.get("excuses", [])))
    for region in excuses:
        if all(condition.holds(Case(), first.options) for condition in region):
            raise InvalidInput(
                f"excuses has {phrase(region)!r}, which would excuse the plainest case. "
                'Name the feature that the bug needs, as in excuses = ["layout = batch_first"].'
            )
    ways = [replace(first, excuses=excuses)]
    types = {key: kind for key, kind in _TYPES.items() if key not in ENTRY_KEYS}
    for other in table.get("also", ()):
        if not isinstance(other, dict):
            raise InvalidInput("Start each other way to fail with the line [[bug.also]].")
        if misplaced := [key for key in other if key in ENTRY_KEYS]:
            raise InvalidInput(
                f"{misplaced[0]} is said of a whole entry. Move it above the first [[bug.also]]."
            )
        with naming(f"its way {other.get('id', len(ways) + 1)}"):
            ways.append(replace(_read_way(other, first.backend, types), part_of=first.id))
    return Entry(
        tuple(ways),
        **{key: table.get(key, "") for key in ("title", "reason", "link")},
        label=known_value("label", table["label"], LABELS) if table.get("label") else "",
        same_as=table.get("same-as", ""),
        status=known_value("status", table["status"], UPSTREAM) if table.get("status") else "",
    )


def _read_way(table: Mapping[str, Any], backend: Any, types: Mapping[str, Any]) -> Finding:
    for key, value in table.items():
        if key not in types:
            raise InvalidInput(f"There is no key {key!r}. {suggest(key, types)}")
        if not isinstance(value, types[key]):
            raise InvalidInput(f"{key} must be {_TYPE_NAMES.get(types[key], 'a number')}, not {value!r}.")
    table = {**table, "backend": backend}
    for key in ("id", "backend", "case", "symptoms", "trigger"):
        if key not in table or (not table[key] and key not in ("case", "trigger")):
            raise InvalidInput(
                f"It has no {key}. Remove the entry, and let `difftest baseline add` write it."
            )
    signature = Signature(
        frozenset(map(_read_symptom, _texts(table["symptoms"]))),
        table.get("message", ""),
        positive_number("error", table["error"]) if "error" in table else None,
        table.get("variant"),
        table.get("exact", False),
        _read_distortion(table["distortion"]) if "distortion" in table else None,
        table.get("data-dependent", False),
    )
    variant, options = variants().get(signature.variant or ""), table.get("options", {})
    timeout = positive_number("timeout", table["timeout"]) if "timeout" in table else None
    return Finding(
        table["id"],
        backend,
        _read_case(table["case"]),
        Verdict(UNSUPPORTED),  # until its case has been run
        signature,
        tuple(map(_read_trigger, (table["trigger"], *table.get("other-triggers", ())))),
        _read_trigger(table.get("scope", [])),
        tuple((name, str(version)) for name, version in table.get("checked-with", {}).items()),
        table.get("erratic", False),
        minimal=True,
        reproduces=known_value("reproduces", table.get("reproduces", ALWAYS), (ALWAYS, SEQUENCE, FLAKY)),
        sequence=tuple(map(_read_case, table.get("sequence", ()))),
        rate=_read_rate(table["rate"]) if "rate" in table else None,
        diagnosis=variant.description if variant else None,
        options=dict(Case(options=parse_json(options) if isinstance(options, str) else options).options),
        flags=("--timeout", f"{timeout:g}") if timeout else (),
        required=_texts(table.get("require", [])),
        known=True,
        status=STILL_FAILING,
    )


def _texts(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InvalidInput(f"{value!r} must be a list of texts in quotes.")
    return tuple(value)


def _read_case(value: Any) -> Case:
    return Case.from_json(value) if isinstance(value, str) else Case.from_dict(value)


def _read_rate(value: list[Any]) -> tuple[int, int]:
    if len(value) != 2:
        raise InvalidInput(f"rate must be the failures and the tries, such as [3, 20], not {value!r}.")
    return whole_number("The failures of rate", value[0], 0), whole_number("The tries of rate", value[1], 1)


def _read_distortion(value: list[Any]) -> Distortion:
    if len(value) != 2 or not isinstance(value[1], (int, float)):
        raise InvalidInput(f'distortion must be like ["offset", 0.5], not {value!r}.')
    return Distortion(known_value("The kind of a distortion", value[0], DISTORTIONS), float(value[1]))


def _read_symptom(text: str) -> Symptom:
    kind, _, where = text.partition(":")
    return Symptom(known_value("The kind of a symptom", kind, _KINDS), where.strip())


def _read_trigger(value: Any) -> Trigger:
    return tuple(condition for text in _texts(value) for condition in read_conditions(text, AXES))
