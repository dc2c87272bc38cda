"""Write reports/README.md from the exported reports, and from what the baseline says of them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from difftest.export.folder import read_findings
from difftest.export.markdown import escaped, table_of_markup
from difftest.export.reach import EXPORTER, FRAMEWORK
from difftest.export.report import FIXED
from difftest.findings.baseline import read_baseline
from difftest.findings.entry import BUG, DEPRECATED, MISSING_FEATURE, NEGLIGIBLE, UPSTREAM, Entry
from difftest.findings.facts import is_unusual
from difftest.findings.finding import Finding
from difftest.judging.wording import listed

ROOT = Path(__file__).parent.parent
INDEX, BASELINE = ROOT / "reports/README.md", ROOT / "difftest-baseline.toml"
NOT_FILED = UPSTREAM[0]
_FIRST, _MOST_OF_A_PROJECT = 10, 2
_UNCOUNTED = {
    MISSING_FEATURE: "Missing features",
    DEPRECATED: "In deprecated routes",
    NEGLIGIBLE: "Too small to matter",
    FIXED: "Fixed in the newest release",
}
_INTRODUCTION = """\
# Bugs found in real converters

<!-- Written by `./dev pages` from these folders and difftest-baseline.toml. -->

**{causes} causes of bugs in current releases, {silent} of them silent. An ordinary exporter or framework call
reaches {reached}, and {both} of those are silent.** A bug is silent if it gives wrong numbers, with no error
and no warning about it.

**{upstream}** A related thread is someone else's. Which findings share a cause is
model-labelled: see the [method](../docs/benchmarks.md#real-converters).

Each folder is as [`difftest export`](../docs/reports.md) wrote it, with the exact versions and a `repro.py`
that exits 1 while the bug is there. `difftest replay reports` tries them all. {tested} of the {reports}
reports have a tested trigger. After filing one, run `difftest baseline add ID --status filed --link URL`, and
then `./dev pages`."""
_TO_FILE = """\
## The ten to file first

An ordinary call reaches each of these, and no related thread is known. Silent bugs come first, and among
those the ones that need the fewest unusual features. No project has more than two."""


class Report(NamedTuple):
    folder: str
    summary: dict[str, Any]
    findings: list[Finding]
    entries: list[Entry]

    @property
    def project(self) -> str:
        lead = self.findings[0]
        return lead.blame.project if lead.blame else lead.backend

    @property
    def status(self) -> str:
        return next((entry.status for entry in self.entries if entry.status), NOT_FILED)

    @property
    def links(self) -> list[str]:
        return list(dict.fromkeys(entry.link for entry in self.entries if entry.link))

    @property
    def is_reached(self) -> bool:
        return self.summary["reach"]["by"] in (FRAMEWORK, EXPORTER)

    @property
    def rank(self) -> tuple[bool, bool, int, str]:
        lead = self.findings[0]
        unusual = sum(is_unusual(condition, lead) for condition in lead.trigger or ())
        return not self.is_reached, not self.summary["silent"], unusual, self.folder

    @property
    def heading(self) -> str:
        return f"[{escaped(self.summary['title'])}]({self.folder}/report.md)"


def read_reports() -> list[Report]:
    """Each entry of the baseline that has a reason must belong to exactly one."""
    baseline, reports = read_baseline(BASELINE), []
    for path in sorted(ROOT.glob("reports/*/finding.json")):
        findings = read_findings(path)
        names = {finding.id for finding in findings}
        # A report need not be written again for each further route that meets its bug.
        entries = [entry for entry in baseline if {entry.id, entry.same_as} & names]
        reports.append(Report(path.parent.name, json.loads(path.read_text())["report"], findings, entries))
    counts = Counter(entry.id for report in reports for entry in report.entries)
    if unpaired := [entry.id for entry in baseline if entry.reason and counts[entry.id] != 1]:
        raise SystemExit(f"Give each of these entries of the baseline one report: {listed(unpaired)}")
    return reports


def _to_file(bugs: Sequence[Report]) -> list[Report]:
    chosen: list[Report] = []
    for report in sorted(bugs, key=lambda one: one.rank):
        is_open = report.is_reached and report.status == NOT_FILED and not report.links
        if is_open and sum(one.project == report.project for one in chosen) < _MOST_OF_A_PROJECT:
            chosen.append(report)
    return chosen[:_FIRST]


def _table(reports: Sequence[Report]) -> str:
    def row(report: Report) -> list[str]:
        links = [f"[{'related' if report.status == NOT_FILED else 'thread'}]({one})" for one in report.links]
        silent = "yes" if report.summary["silent"] else ""
        return [report.project, report.heading, silent, ", ".join([report.status, *links])]

    ordered = sorted(reports, key=lambda one: (not one.summary["silent"], one.project.lower(), one.folder))
    return table_of_markup(["project", "report", "silent", "status"], map(row, ordered))


def _upstream(reports: Sequence[Report]) -> str:
    counts = Counter(report.status for report in reports)
    if counts.keys() == {NOT_FILED}:
        return "This project has filed none of these reports, and no maintainer has confirmed one."
    return f"Of these reports, {listed([f'{counts[name]} are {name}' for name in UPSTREAM if counts[name]])}."


def index() -> str:
    reports = read_reports()
    bugs = [report for report in reports if report.summary["label"] == BUG]
    reached, silent = [one for one in bugs if one.is_reached], [one for one in bugs if one.summary["silent"]]
    introduction = _INTRODUCTION.format(
        causes=len(bugs),
        silent=len(silent),
        reached=len(reached),
        both=sum(one.is_reached for one in silent),
        upstream=_upstream(reports),
        tested=sum(bool(report.summary["trigger_test"]) for report in reports),
        reports=len(reports),
    )
    first = (f"{number}. {one.project}: {one.heading}" for number, one in enumerate(_to_file(bugs), start=1))
    parts = [introduction, _TO_FILE, "\n".join(first)]
    parts += ["## Reached by an exporter or a framework call", _table(reached)]
    parts += ["## Seen only with a hand-built graph", _table([one for one in bugs if not one.is_reached])]
    parts += ["## Not counted"]
    for label, heading in _UNCOUNTED.items():
        if members := [report for report in reports if report.summary["label"] == label]:
            parts += [f"### {heading}", _table(members)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    INDEX.write_text(index())
