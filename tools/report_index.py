"""Write reports/README.md from the exported reports, and from the reasons and links of the baseline."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from difftest.export.folder import read_findings
from difftest.export.markdown import escaped
from difftest.export.report import FIXED
from difftest.findings.baseline import read_baseline
from difftest.findings.entry import BUG, DEPRECATED, MISSING_FEATURE, Entry
from difftest.findings.finding import Finding
from difftest.judging.wording import listed
from difftest.reporting.support_matrix import is_silent

ROOT = Path(__file__).parent.parent
INDEX = ROOT / "reports/README.md"
_SILENT = "silent"
_SECTIONS = {
    _SILENT: "Silent wrong results",
    BUG: "Errors",
    MISSING_FEATURE: "Missing features",
    DEPRECATED: "In deprecated routes",
    FIXED: "Fixed in the newest release",
}
_INTRODUCTION = """\
# Bugs found in real converters

<!-- Written by `./dev pages` from these folders and difftest-baseline.toml. -->

**{current} distinct bugs in current releases, {silent} of which give wrong results without an error.**
Not counted are {missing} missing features, {deprecated} faults in deprecated routes, and {fixed} that the
newest release has fixed. These {reports} reports cover {findings} findings, since one cause can reach several
backends or fail in several ways. A bug is silent if any of these ways is, though its title may name an error.

Each folder is as `difftest export --newest` wrote it, with the exact versions and a `repro.py` that exits 1
while the bug is there. `difftest replay reports` tries them all. This project has filed none of them; a link
leads to a related thread upstream. The causes are model-labelled: see the
[method](../docs/benchmarks.md#real-converters)."""


class Report(NamedTuple):
    folder: str
    title: str
    section: str
    findings: list[Finding]


def _read(folder: Path, entries: dict[str, Entry]) -> Report:
    findings, summary = read_findings(folder), json.loads((folder / "finding.json").read_text())["report"]
    names = {finding.id for finding in findings}
    later = (way for entry in entries.values() if entry.same_as in names for way in entry.ways)
    silent = summary["label"] == BUG and any(map(is_silent, (*findings, *later)))
    return Report(folder.name, summary["title"], _SILENT if silent else summary["label"], findings)


def _project(report: Report) -> str:
    blame = report.findings[0].blame
    return blame.project if blame else report.findings[0].backend


def _item(number: int, report: Report, entries: dict[str, Entry]) -> str:
    own = [entries[finding.id] for finding in report.findings if finding.id in entries]
    own += [
        entry for entry in entries.values() if entry not in own and entry.same_as in {one.id for one in own}
    ]
    links = [f"See <{link}>." for link in dict.fromkeys(entry.link for entry in own) if link]
    seen = listed([f"{entry.id} (`{entry.backend}`)" for entry in own])
    heading = f"{number}. **{_project(report)}: [{escaped(report.title)}]({report.folder}/report.md).**"
    return " ".join([heading, own[0].reason, *links, f"Found as {seen}."])


def index() -> str:
    entries = {entry.id: entry for entry in read_baseline(ROOT / "difftest-baseline.toml") if entry.reason}
    reports = [_read(path, entries) for path in sorted(INDEX.parent.iterdir()) if path.is_dir()]
    findings = [finding.id for report in reports for finding in report.findings]
    # A report need not be written again for each further route that meets its bug.
    findings += [
        name for name, entry in entries.items() if name not in findings and entry.same_as in findings
    ]
    if sorted(findings) != sorted(entries):
        unpaired = {
            name for name in (*findings, *entries) if (findings.count(name), name in entries) != (1, True)
        }
        raise SystemExit(f"Give each of these one report, and a baseline entry with a reason: {unpaired}")
    sections = {
        name: sorted((one for one in reports if one.section == name), key=lambda one: _project(one).lower())
        for name in _SECTIONS
    }
    silent, loud, missing, deprecated, fixed = map(len, sections.values())
    counts = {"missing": missing, "deprecated": deprecated, "fixed": fixed, "findings": len(findings)}
    parts = [_INTRODUCTION.format(current=silent + loud, silent=silent, reports=len(reports), **counts)]
    numbered = 0
    for name, members in sections.items():
        items = (_item(number, one, entries) for number, one in enumerate(members, start=numbered + 1))
        if members:
            parts += [f"## {_SECTIONS[name]}", "\n".join(items)]
        numbered += len(members)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    INDEX.write_text(index())
