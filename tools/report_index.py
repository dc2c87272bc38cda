"""Write reports/README.md from the exported reports and the baseline.

Which findings share a cause is read off the converters' source, and recorded by giving their baseline
entries the same `reason`. Its first sentence is the headline, and "Fixed in ..." marks a bug that a newer
release than the pinned one has lost.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from difftest.export.folder import read_exported
from difftest.export.markdown import escaped
from difftest.findings.baseline import KnownBug, read_baseline
from difftest.findings.facts import title
from difftest.findings.finding import Finding

ROOT = Path(__file__).parent.parent
INDEX = ROOT / "reports/README.md"
_SILENT, _LOUD, _PAST = "Silent wrong results", "Errors", "Not in current releases"
_INTRODUCTION = """\
# Bugs found in real converters

<!-- Written by `./dev pages` from these folders and difftest-baseline.toml. -->

**{current} distinct bugs in current releases, {silent} of which give wrong results without an error.**
Another {past} have been fixed since the release that was tested, or are in converters that are no longer
developed. Together they show as {findings} findings, since one cause can reach several backends or fail in
several ways.

Each folder is as `difftest export` wrote it, with the exact versions and a `repro.py` that exits 1 while the
bug is there. `difftest replay reports` tries them all. This project has filed none of them; a link leads to
a related thread upstream. The causes are model-labelled: see the
[method](../docs/benchmarks.md#real-converters)."""


class Report(NamedTuple):
    folder: str
    finding: Finding
    entry: KnownBug


def _section(reports: list[Report]) -> str:
    if "Fixed in " in reports[0].entry.reason or all("--env" in report.finding.flags for report in reports):
        return _PAST
    return _LOUD if all(report.finding.verdict.fault for report in reports) else _SILENT


def _by_cause() -> list[list[Report]]:
    exported = {path.name: read_exported(path) for path in sorted(INDEX.parent.iterdir()) if path.is_dir()}
    folders = {finding.id: name for name, finding in exported.items()}
    entries = read_baseline(ROOT / "difftest-baseline.toml")
    if unpaired := {entry.id for entry in entries if entry.reason} ^ set(folders):
        raise SystemExit(f"Give each of these a report, and a baseline entry with a reason: {unpaired}")
    causes: dict[str, list[Report]] = {}
    for entry in entries:
        folder = folders[entry.id]
        causes.setdefault(entry.reason, []).append(Report(folder, exported[folder], entry))
    return [causes[reason] for reason in sorted(causes, key=str.lower)]


def _item(number: int, reports: list[Report]) -> str:
    headline, _, detail = reports[0].entry.reason.partition(". ")
    links = [f"See <{link}>." for link in dict.fromkeys(report.entry.link for report in reports) if link]
    lines = [" ".join(filter(None, [f"{number}. **{headline.rstrip('.')}.**", detail, *links]))]
    for report in sorted(reports, key=lambda report: (bool(report.finding.verdict.fault), report.folder)):
        lines.append(f"    - [{escaped(title(report.finding))}]({report.folder}/report.md)")
    return "\n".join(lines)


def index() -> str:
    causes = _by_cause()
    sections = {
        name: [reports for reports in causes if _section(reports) == name] for name in (_SILENT, _LOUD, _PAST)
    }
    silent, loud, past = map(len, sections.values())
    findings = sum(map(len, causes))
    parts = [_INTRODUCTION.format(current=silent + loud, silent=silent, past=past, findings=findings)]
    listed = 0
    for name, members in sections.items():
        items = (_item(number, reports) for number, reports in enumerate(members, start=listed + 1))
        parts += [f"## {name}", "\n".join(items)]
        listed += len(members)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    INDEX.write_text(index())
