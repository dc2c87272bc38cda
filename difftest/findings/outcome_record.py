"""The record of outcomes that lies beside the baseline. It has one line per case, for a code review."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from difftest.case import Case, changed_fields
from difftest.case.kinds import known_value
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.files import check_format, locked, naming, parse_json, read_text, write_text
from difftest.findings.documents import document_of, read_document
from difftest.findings.outcome import REFUSED, UNSTEADY, CaseOutcome
from difftest.judging.verdict import FAILED, PASSED

FORMAT = 1
_REMEDY = "Restore it from version control, or delete it and run `difftest baseline record`"


@dataclass(frozen=True)
class OutcomeRecord:
    """One backend's."""

    versions: Mapping[str, str]
    options: Mapping[str, Any]  # their defaults, which the cases leave out
    outcomes: Mapping[Case, CaseOutcome]

    def for_space(self, space: Space) -> OutcomeRecord:
        """With today's default options. A case is left out if the backend has lost its option's value."""
        then = {name: value for name, value in self.options.items() if name in space.options}
        outcomes = {}
        for case, outcome in self.outcomes.items():
            options = {**then, **case.options}
            if space.offers(options):
                outcomes[space.normalized(replace(case, options=options))] = outcome
        return OutcomeRecord(self.versions, space.option_defaults, outcomes)


@dataclass(frozen=True)
class _Part:
    """A backend's part of the file."""

    versions: dict[str, str]
    options: dict[str, Any]
    cases: list[dict[str, Any]]


@dataclass(frozen=True)
class _File:
    backends: dict[str, _Part]


class OutcomeRecords:
    """Those of all backends. Building the cases takes longer than reading the file, so it waits for `of`."""

    def __init__(self, baseline: Path | None = None) -> None:
        self.path = baseline and record_path(baseline)
        self._parts = _read(self.path) if self.path else {}

    @property
    def backends(self) -> list[str]:
        return list(self._parts)

    def of(self, backend: str) -> OutcomeRecord | None:
        if not (part := self._parts.get(backend)):
            return None
        outcomes = {}
        for number, line in enumerate(part.cases, start=1):
            with naming(f"{self.path}, case {number} of {backend}"):
                outcome = read_document(line, CaseOutcome, _REMEDY)
                known_value("outcome", outcome.outcome, (PASSED, REFUSED, FAILED, UNSTEADY))
                if (case := Case.from_dict(line.get("case"))) in outcomes:
                    raise InvalidInput("This case appears twice. Keep one.")
                outcomes[case] = outcome
        return OutcomeRecord(part.versions, part.options, outcomes)


def record_path(baseline: Path) -> Path:
    return baseline.parent / f"{baseline.name.removesuffix('.toml')}.outcomes.json"


def write_record(baseline: Path, backend: str, record: OutcomeRecord) -> None:
    """Those of other backends stay as they are."""
    if baseline.exists() and not baseline.is_file():
        raise InvalidInput(
            f"A record lies beside the baseline, and {baseline} is no file. Name one with --baseline."
        )
    lines = [
        {"outcome": outcome.outcome, "case": changed_fields(case), **_without_defaults(document_of(outcome))}
        for case, outcome in record.outcomes.items()
    ]
    with locked(path := record_path(baseline)):
        parts = {**_read(path), backend: _Part(dict(record.versions), dict(record.options), lines)}
        backends = ",\n".join(_text(name, parts[name]) for name in sorted(parts))
        write_text(path, f'{{"format": {FORMAT}, "backends": {{\n{backends}\n}}}}\n')


def _read(path: Path) -> dict[str, _Part]:
    if not path.exists():
        return {}
    with naming(path):
        document = check_format(parse_json(read_text(path)), FORMAT, "A record of outcomes")
        return read_document(document, _File, _REMEDY).backends


def _without_defaults(document: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in document.items() if value}
    if "wrong" in kept:
        kept["wrong"] = {name: _without_defaults(output) for name, output in kept["wrong"].items()}
    return kept


def _text(name: str, part: _Part) -> str:
    versions, options = json.dumps(part.versions), json.dumps(part.options)
    cases = ",\n".join(f"  {json.dumps(line)}" for line in part.cases)
    return f'{json.dumps(name)}: {{"versions": {versions}, "options": {options}, "cases": [\n{cases}\n]}}'
