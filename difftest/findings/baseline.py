"""The baseline: a committed list of known bugs. It holds data only, and never names code to run."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomlkit

from difftest.case import Case, changed_fields
from difftest.case.axes import AXES
from difftest.case.conditions import phrase
from difftest.case.grammar import read_conditions
from difftest.case.kinds import known_value, positive_number, whole_number
from difftest.errors import InvalidInput, suggest
from difftest.files import check_format, locked, naming, parse_json, read_text, read_toml, write_text
from difftest.findings.finding import ALWAYS, FLAKY, SEQUENCE, STILL_FAILING, Finding, Pattern, Trigger
from difftest.judging.distortion import KINDS as DISTORTIONS
from difftest.judging.distortion import Distortion
from difftest.judging.signs import Sign
from difftest.judging.variants import variants
from difftest.judging.verdict import UNSUPPORTED, Verdict

FORMAT = 1
BUG, MISSING_FEATURE, DEPRECATED = LABELS = ("bug", "missing feature", "deprecated route")
_NOTES = ("reason", "link", "label", "same-as")  # what people say of an entry
_BY_HAND = (*_NOTES, "excuses")
_HEADER = f"""\
# Known bugs: difftest expects these failures, and still reports any other.
# `difftest baseline add` and `difftest baseline prune` keep this file, and keep your comments.
format = {FORMAT}
"""
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("id", "backend", "title", "reason", "link", "variant", "reproduces", "message"), str),
    **dict.fromkeys(("label", "same-as"), str),
    **dict.fromkeys(("symptoms", "trigger", "other-triggers", "scope", "sequence", "require"), list),
    "excuses": list,
    "case": (dict, str),
    **dict.fromkeys(("rate", "distortion"), list),
    "options": (dict, str),
    "checked-with": dict,
    **dict.fromkeys(("data-dependent", "exact"), bool),
    **dict.fromkeys(("timeout", "error"), (int, float)),
}
_TYPE_NAMES = {str: "text", list: "a list", bool: "true or false", (dict, str): "a table", dict: "a table"}
_KINDS = (
    *("value", "shape", "nonfinite", "state_leak", "overwrite"),
    *("exception", "crash", "timeout", "memory", "flood"),
)


@dataclass(frozen=True)
class KnownBug:
    id: str
    backend: str
    case: Case
    pattern: Pattern
    reproduces: str = ALWAYS
    sequence: tuple[Case, ...] = ()
    reason: str = ""
    link: str = ""
    title: str = ""
    required: tuple[str, ...] = ()  # the --require conditions under which its case is a failure
    timeout: float | None = None  # the limit that a `timeout` bug passed, if it was not the default
    rate: tuple[int, int] | None = None
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the defaults when it was found
    label: str = ""  # one of LABELS, where a report would get it wrong
    same_as: str = ""  # a finding with the same cause, whose report then covers both
    excuses: tuple[Trigger, ...] = ()  # where the bug may show in any way at all

    @property
    def notes(self) -> dict[str, str]:
        return {key: getattr(self, key.replace("-", "_")) for key in _NOTES}

    @classmethod
    def of(cls, finding: Finding, title: str = "", reason: str = "", link: str = "") -> KnownBug:
        if finding.piece:
            raise InvalidInput(
                f"{finding.id} needs a piece of your model, which a baseline never holds. "
                "To keep it from failing a run, use --fail-on new or another --state."
            )
        if not finding.complete or finding.reproduces is None:
            raise InvalidInput(
                f"{finding.id} has no trigger yet, so its other failures could not be recognised. "
                "Run difftest again to finish it."
            )
        identity = (finding.id, finding.backend, finding.case, finding.pattern, finding.reproduces)
        how = (finding.required, finding.timeout, finding.rate, finding.options)
        return cls(*identity, finding.sequence, reason, link, title, *how)

    def as_finding(self, stored: Finding | None = None) -> Finding:
        """The entry, with what a store's account of the same case adds to it."""
        variant = variants().get(self.pattern.variant or "")
        entry = Finding(
            self.id,
            self.backend,
            self.case,
            Verdict(UNSUPPORTED),
            self.pattern,
            minimal=True,
            diagnosis=variant.description if variant else None,
            status=STILL_FAILING,
        )
        pattern = self.pattern
        if stored and stored.complete and stored.case == self.case:
            entry, checked = stored, stored.with_manner().pattern
            pattern = replace(
                pattern,
                error=max(filter(None, (pattern.error, checked.error)), default=None),
                # A trigger that was found to hold under later versions need not be checked again.
                checked_with=checked.checked_with
                if stored.trigger == pattern.triggers[0]
                else pattern.checked_with,
            )
        return replace(
            entry,
            known=True,
            excuses=self.excuses,
            pattern=pattern,
            reproduces=self.reproduces,
            sequence=self.sequence,
            required=self.required,
            flags=("--timeout", f"{self.timeout:g}") if self.timeout else entry.flags,
            rate=entry.rate or self.rate,
            options=self.options or entry.options,
        )


def read_baseline(path: Path) -> tuple[KnownBug, ...]:
    """The entries of `path`; none if there is no such file."""
    if not path.exists():
        return ()
    with naming(path):
        document = check_format(read_toml(path), FORMAT, "A baseline")
        entries = document.get("bug", [])
        if stray := sorted(set(document) - {"format", "bug"}):
            raise InvalidInput(f"A baseline has no key {stray[0]!r}. Start each entry with [[bug]].")
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InvalidInput("Start each entry with the line [[bug]].")
        bugs: dict[str, KnownBug] = {}
        for number, entry in enumerate(entries, start=1):
            with naming(f"entry {entry.get('id', number)}"):
                bug = _read_entry(entry)
                if bugs.setdefault(bug.id, bug) is not bug:
                    raise InvalidInput("It appears twice. Keep one.")
    return tuple(bugs.values())


def add_to_baseline(path: Path, bugs: Iterable[KnownBug], renewed: Collection[str] = ()) -> None:
    """Append entries. One that is there takes only new notes, unless it is to be `renewed`."""
    with locked(path):
        document = tomlkit.parse(_editable_text(path))
        entries: dict[str, Any] = {entry["id"]: entry for entry in document.get("bug", [])}
        new = []
        for bug in bugs:
            if (entry := entries.get(bug.id)) is None:
                new.append(_entry_text(bug))
                continue
            entry.update({key: note for key, note in bug.notes.items() if note})
            if bug.id in renewed:
                (fresh,) = tomlkit.parse(_entry_text(bug))["bug"]
                for key in set(entry) - {*fresh, *_BY_HAND}:
                    del entry[key]
                entry.update({key: fresh.item(key) for key in fresh if key not in _NOTES})
        write_text(path, "\n".join([document.as_string().rstrip() + "\n", *new]))


def remove_from_baseline(path: Path, identifiers: Collection[str]) -> None:
    """An entry takes with it the comments inside it and those that touch its first line."""
    with locked(path):
        # Cut as text: to a TOML parser, the comment above one entry belongs to the entry before.
        text = _editable_text(path)
        entries: Any = tomlkit.parse(text).get("bug", [])
        for source in (entry.as_string() for entry in entries if entry["id"] in identifiers):
            body = re.sub(r"(?m)^(?:[ \t]*(?:#.*)?\n)*\Z", "", source).strip()
            above = r"(?m)^(?:[ \t]*#.*\n)*[ \t]*\[\[\s*bug\s*\]\].*\n\s*"
            text, count = re.subn(
                above + re.escape(body) + r"\n(?:[ \t]*#.*\n)*?(?:\n+|\Z|(?=\s*[#\[]))", "", text
            )
            if count != 1:
                raise InvalidInput(
                    f"{path} is laid out in a way that cannot be edited. Remove the entry by hand."
                )
        write_text(path, text.rstrip() + "\n")


def _editable_text(path: Path) -> str:
    read_baseline(path)  # a file that is damaged, or of a newer format, is left as it is
    text = read_text(path).replace("\r\n", "\n").rstrip() if path.exists() else ""
    if text and isinstance(tomlkit.parse(text).get("bug"), tomlkit.items.Array):
        raise InvalidInput(f"{path} has `bug = [...]`. Start each entry with the line [[bug]] instead.")
    return text + "\n" if text else _HEADER


def _entry_text(bug: KnownBug) -> str:
    pattern = bug.pattern
    scope, trigger, *other_triggers = (
        [condition.text("==") for condition in trigger] for trigger in (pattern.scope, *pattern.triggers)
    )
    always = {
        **{name: getattr(bug, name) for name in ("id", "backend", "title", "reason", "link")},
        "case": _case_value(bug.case),
        "symptoms": [": ".join(filter(None, sign)) for sign in sorted(pattern.signs)],
        "trigger": trigger,
    }
    if_any = {
        "label": bug.label,
        "same-as": bug.same_as,
        "other-triggers": other_triggers,
        "variant": pattern.variant,
        "scope": scope,
        "data-dependent": pattern.data_dependent,
        "error": pattern.error,
        "exact": pattern.exact,
        "distortion": list(pattern.distortion or ()),
        "message": pattern.message,
        "reproduces": bug.reproduces != ALWAYS and bug.reproduces,
        "sequence": [*map(_case_value, bug.sequence)],
        "rate": list(bug.rate or ()),
        "options": _table_value(dict(bug.options), bug.options),
        "checked-with": dict(pattern.checked_with),
        "require": list(bug.required),
        "timeout": bug.timeout,
    }
    fields = {**always, **{key: value for key, value in if_any.items() if value}}
    return "[[bug]]\n" + "".join(f"{key} = {_inline(value)}\n" for key, value in fields.items())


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


def _read_entry(entry: Mapping[str, Any]) -> KnownBug:
    for key, value in entry.items():
        if key not in _TYPES:
            raise InvalidInput(f"There is no key {key!r}. {suggest(key, _TYPES)}")
        if not isinstance(value, _TYPES[key]):
            raise InvalidInput(f"{key} must be {_TYPE_NAMES.get(_TYPES[key], 'a number')}, not {value!r}.")
    for key in ("id", "backend", "case", "symptoms", "trigger"):
        if key not in entry or (not entry[key] and key not in ("case", "trigger")):
            raise InvalidInput(
                f"It has no {key}. Remove the entry, and let `difftest baseline add` write it."
            )
    pattern = Pattern(
        frozenset(map(_read_sign, _texts(entry["symptoms"]))),
        tuple(map(_read_trigger, (entry["trigger"], *entry.get("other-triggers", ())))),
        entry.get("variant"),
        _read_trigger(entry.get("scope", [])),
        entry.get("data-dependent", False),
        positive_number("error", entry["error"]) if "error" in entry else None,
        entry.get("exact", False),
        _read_distortion(entry["distortion"]) if "distortion" in entry else None,
        entry.get("message", ""),
        tuple((name, str(version)) for name, version in entry.get("checked-with", {}).items()),
    )
    options = entry.get("options", {})
    bug = KnownBug(
        entry["id"],
        entry["backend"],
        _read_case(entry["case"]),
        pattern,
        known_value("reproduces", entry.get("reproduces", ALWAYS), (ALWAYS, SEQUENCE, FLAKY)),
        tuple(map(_read_case, entry.get("sequence", ()))),
        **{key: entry.get(key, "") for key in ("reason", "link", "title")},
        label=known_value("label", entry["label"], LABELS) if entry.get("label") else "",
        same_as=entry.get("same-as", ""),
        required=_texts(entry.get("require", [])),
        timeout=positive_number("timeout", entry["timeout"]) if "timeout" in entry else None,
        rate=_read_rate(entry["rate"]) if "rate" in entry else None,
        options=dict(Case(options=parse_json(options) if isinstance(options, str) else options).options),
        excuses=tuple(_read_trigger([text]) for text in _texts(entry.get("excuses", []))),
    )
    _check_excuses(bug)
    return bug


def _check_excuses(bug: KnownBug) -> None:
    for region in bug.excuses:
        if all(condition.holds(Case(), bug.options) for condition in region):
            raise InvalidInput(
                f"excuses has {phrase(region)!r}, which would excuse the plainest case. "
                'Name the feature that the bug needs, as in excuses = ["layout = batch_first"].'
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


def _read_sign(text: str) -> Sign:
    kind, _, where = text.partition(":")
    return Sign(known_value("The kind of a symptom", kind, _KINDS), where.strip())


def _read_trigger(value: Any) -> Trigger:
    return tuple(condition for text in _texts(value) for condition in read_conditions(text, AXES))
