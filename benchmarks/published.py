"""The real bugs that the last release published, and which of them a finding shows."""

from __future__ import annotations

import functools
from typing import Any

import tomlkit

from benchmarks.releases import released_file
from difftest.case import Case
from difftest.case.axes import AXES
from difftest.case.grammar import read_conditions

# The baseline lists these apart, though one change upstream would mend each group.
_ONE_CAUSE = (
    ("e48755cd", "0d82c992", "479db4fe"),
    ("de317302", "812af519", "c0bf254a", "39d3ca8e"),
    ("4cbc9b91", "2d79409f"),
)

Document = dict[str, Any]


@functools.cache
def entries() -> dict[str, Document]:
    """Those of its baseline, by id."""
    baseline = tomlkit.parse(released_file("difftest-baseline.toml")).unwrap()
    return {entry["id"]: entry for entry in baseline["bug"]}


def causes_of(backend: str) -> set[str]:
    return {cause_of(entry) for entry in entries().values() if entry["backend"] == backend}


def cause_shown(finding: Document) -> str | None:
    """That of the entry with its id; or else of the narrowest with its symptom, or that excuses its case."""
    case, symptoms = Case.from_dict(finding["case"]), finding["pattern"]["signs"]

    def conditions_met(texts: list[str]) -> int:
        conditions = [one for text in texts for one in read_conditions(text, AXES)]
        return len(conditions) if all(one.holds(case, finding["options"]) for one in conditions) else 0

    def likeness(entry: Document) -> tuple[bool, int, int]:
        alike = any(": ".join(filter(None, symptom)) in entry["symptoms"] for symptom in symptoms)
        triggers = [entry["trigger"], *entry.get("other-triggers", [])] if alike else []
        excuses = [[text] for text in entry.get("excuses", [])]
        most = (max(map(conditions_met, regions), default=0) for regions in (triggers, excuses))
        return entry["id"] == finding["id"], next(most), next(most)

    own = (entry for entry in entries().values() if entry["backend"] == finding["backend"])
    return cause_of(entry) if any(likeness(entry := max(own, key=likeness))) else None


def cause_of(entry: Document) -> str:
    if "same-as" in entry:
        return cause_of(entries()[entry["same-as"]])
    return next((group[0] for group in _ONE_CAUSE if entry["id"] in group), str(entry["id"]))
