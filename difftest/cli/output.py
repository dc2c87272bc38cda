"""What several commands print or write."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from difftest.case import Case, describe
from difftest.files import write_json
from difftest.findings.facts import versions_line
from difftest.judging.verdict import Verdict
from difftest.judging.wording import evidence, first_difference, symptom
from difftest.reporting.console import Terminal


def notify(message: str) -> None:
    Terminal(stderr=True).say(message, "dim")


def complain(message: str) -> None:
    Terminal(stderr=True).say(f"error: {message}", "bold red")


def save_json(path: Path | None, document: dict[str, Any]) -> None:
    if path:
        write_json(path, {"format": 1, **document})


def show_verdict(terminal: Terminal, backend: str, case: Case, verdict: Verdict, label: str = "") -> None:
    summary = symptom(verdict) if verdict.failed else verdict.reason
    style = "bold red" if verdict.failed else "green" if verdict.passed else "yellow"
    terminal.say(f"{backend}: {label or verdict.status}{': ' if summary else ''}{summary}", style)
    place = first_difference(verdict)
    for line in (
        f"case: {describe(case)}",
        *evidence(verdict),
        *([f"first differs at {place}"] if place else []),
    ):
        terminal.say(f"  {line}")
    terminal.say(f"  versions: {versions_line(verdict.versions)}", "dim")
