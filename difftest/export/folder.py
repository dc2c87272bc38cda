"""A report's folder: `report.md`, `repro.py` and its data, `case.json`, `finding.json` and `log.txt`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from difftest.errors import InvalidInput
from difftest.export.issue import LOG_FILE, issue_text
from difftest.export.report import Report
from difftest.export.scripts.from_onnx import GRAPH_FILE
from difftest.export.scripts.of_command import EXPECTED
from difftest.export.scripts.program import DATA_FILE
from difftest.export.scripts.wrapping import Script
from difftest.files import naming, parse_json, read_text, write_bytes, write_json, write_text
from difftest.findings.finding import Finding
from difftest.findings.migrations import read_finding
from difftest.programs.command import INPUTS
from difftest.runtime.attachments import FILE_NAMES


def folder_of(finding: Finding, out: Path) -> Path:
    return out / re.sub(r"[^\w.+-]", "_", f"{finding.backend}-{finding.id}")


def read_findings(path: Path) -> list[Finding]:
    """Those of an exported folder, or of its `finding.json`: its own, and then those joined to it."""
    path = path / "finding.json" if path.is_dir() else path
    with naming(path):
        lead = read_finding(document := parse_json(read_text(path)))
        if not isinstance(joined := document.get("joined", []), list):
            raise InvalidInput("joined must be a list of findings. Export it again.")
        return [lead.with_files_in(path.parent), *map(read_finding, joined)]


def read_exported(path: Path) -> Finding:
    return read_findings(path)[0]


def write_script(script: Script, folder: Path) -> None:
    write_text(folder / "repro.py", script.source)
    for name, content in script.files.items():
        write_bytes(folder / name, content)


def summary_of(report: Report) -> Mapping[str, Any]:
    counts = (
        {name: value for name, value in vars(report.triggers).items() if name != "triggers"}
        if report.triggers
        else None
    )
    return {
        "title": report.title,
        "label": report.label,
        "verified": report.verified,
        "silent": report.is_silent,
        "reach": {"by": report.reach.by, "exporters": report.reach.exporters},
        "trigger_test": counts,
        "stated_rule": report.rule
        and {
            "conditions": list(map(str, report.rule.conditions)),
            "inside": report.rule.check.inside,
            "failing": report.rule.check.failing,
        },
        "workaround": report.workaround and report.workaround.names,
        "newest_fails": report.newest.fails,
        "history": report.history and report.history._asdict(),
    }


def write_finding(findings: Sequence[Finding], summary: Mapping[str, Any], folder: Path) -> None:
    lead, *joined = (finding.to_dict() for finding in findings)
    write_json(folder / "finding.json", {**lead, "report": summary, "joined": joined})


def write_report(report: Report, folder: Path) -> None:
    lead = report.cause.lead
    write_script(report.script, folder)
    if not lead.attachment:  # whose case alone would pass
        write_json(folder / "case.json", lead.case.to_dict())
    write_finding(report.cause.findings, summary_of(report), folder)
    write_text(folder / "report.md", issue_text(report, os.path.relpath(folder)))
    arrays = (f"{side}/{path.name}" for side in (INPUTS, EXPECTED) for path in folder.glob(f"{side}/*.npy"))
    of_an_earlier_export = {DATA_FILE, GRAPH_FILE, LOG_FILE, *FILE_NAMES, *arrays} - {*report.script.files}
    for name in of_an_earlier_export:
        (folder / name).unlink(missing_ok=True)
    if (log := report.output or lead.verdict.log).strip():
        write_text(folder / LOG_FILE, log)
