"""Write docs/converters.md from the baseline and the counts of the hunt.

State folders that are named as arguments are first added to those counts.
"""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from difftest.backends.catalogue import BUILT_IN, starting_from
from difftest.case.sources import SOURCES
from difftest.export.folder import read_findings
from difftest.export.markdown import escaped, table_of_markup
from difftest.findings.baseline import read_baseline
from difftest.findings.facts import versions_line
from difftest.findings.finding import FIXED, Finding, converter_versions
from difftest.findings.store import Store
from difftest.judging.verdict import FAILED, PASSED
from difftest.reporting.support_matrix import (
    ERROR,
    HIDDEN,
    MEANINGS,
    REFUSED,
    RIGHT,
    UNTESTED,
    WRONG,
    Support,
    support_by_feature,
    tables,
    tallies_of,
)

ROOT = Path(__file__).parent.parent
PAGE, COUNTS = ROOT / "docs/converters.md", ROOT / "docs/converters.json"
BASELINE = ROOT / "difftest-baseline.toml"
REPORTS = sorted(ROOT.glob("reports/*/finding.json"))
_OF_THE_SUMMARY = (
    "For each route, these are the features that it gets wrong without an error, and counts of the others."
)
_INTRODUCTION = """\
# Who gets what right

<!-- Written by `./dev pages` from docs/converters.json, the reports and difftest-baseline.toml. -->

Each row is one route through a converter, and each column a feature of a recurrent network. The counts are of
generated [cases](cases.md), judged against a float64 reference on the CPU.

{meanings}

- *Right* is no proof. It is as strong as its count, and "9 of 12" means that three failed through a bug
  in another column.
- A bug stands under each feature that it needs, and its link says when it happens. One that needs none of
  these stands under the kinds of layer that it affects. The count beside a bug is of the cases that failed,
  for any reason. Runs steer around known bugs, so it is no measure of how often one strikes.
- Only bugs of the baseline are shown, and [the search](benchmarks.md#real-converters) still finds more.
- A cell is empty where the model's format has no such feature.
- [Backends by feature](features.md) has what each route claims, and why it declines a case."""
Rows = Mapping[str, Mapping[str, Support]]


def add_runs(counts: dict[str, Any], state: Path) -> None:
    """Each run counts once. One with other versions than a backend's counts replaces them."""
    with Store(state, create=False) as store:
        history = store.history()
    accepted = {entry.id for entry in read_baseline(BASELINE)} | {*history.aliases}
    findings = (record.finding for record in history.records.values())
    unexplained = {one.backend for one in findings if one.status != FIXED and one.id not in accepted}
    for name in sorted(unexplained):
        print(f"Left out {name}: it has findings that are not in the baseline. Add them, and run this again.")
    for run in history.runs.values():
        for name, result in run.backends.items():
            if name in unexplained or name not in BUILT_IN or not (run.fuzzed and result["coverage"]):
                continue
            versions = dict(converter_versions(result["versions"]))
            if counts.get(name, {}).get("versions") != versions:
                counts[name] = {"versions": versions, "runs": [], "judged": 0, "features": {}}
            if run.id[:8] not in (own := counts[name])["runs"]:
                own["runs"].append(run.id[:8])
                own["judged"] += result[PASSED] + result[FAILED]
                for feature, cases in tallies_of(result["coverage"]).items():
                    own["features"][feature] = dict(cases + Counter(own["features"].get(feature, {})))


def rows_of(counts: Mapping[str, Any]) -> Rows:
    tested = {(lead := read_findings(path)[0]).id: lead for path in REPORTS}  # export has tested its trigger
    known = [tested.get(way.id) or way for entry in read_baseline(BASELINE) for way in entry.ways]
    return {
        name: support_by_feature(
            counts.get(name, {}).get("features", {}), (one for one in known if one.backend == name), source
        )
        for source in SOURCES
        for name in starting_from(source)
    }


def page(rows: Rows, counts: Mapping[str, Any]) -> str:
    folders = {one.id: path.parent.name for path in REPORTS for one in read_findings(path)}
    folders = {
        entry.id: folder
        for entry in read_baseline(BASELINE)
        if (folder := folders.get(entry.id) or folders.get(entry.same_as))
    }
    parts = [
        _INTRODUCTION.format(
            meanings=table_of_markup(
                ["a cell says", "when"], ([escaped(word), text] for word, text in MEANINGS.items())
            )
        )
    ]
    parts += ["## In short", _OF_THE_SUMMARY, _summary(rows)]
    for title, features, cells in tables(rows):
        lines = (
            [f"`{name}`", *(_cell(one, folders) if one else "" for one in row)] for name, row in cells.items()
        )
        parts += [f"## {title}", table_of_markup(["backend", *features], lines)]
    versions = (
        [
            f"`{name}`",
            BUILT_IN[name].route,
            versions_line(own.get("versions", {})),
            f"{own.get('judged', 0):,}",
        ]
        for name in rows
        for own in [counts.get(name, {})]
    )
    parts += ["## Versions", table_of_markup(["backend", "route", "versions", "cases judged"], versions)]
    return "\n\n".join(parts) + "\n"


def _summary(rows: Rows) -> str:
    def line(name: str, row: Mapping[str, Support]) -> list[str]:
        words = Counter(support.word for support in row.values())
        wrong = ", ".join(feature for feature, support in row.items() if support.word == WRONG)
        others = ([RIGHT], [f"{WRONG}*"], [ERROR, f"{ERROR}*"], [REFUSED], [UNTESTED, HIDDEN])
        return [f"`{name}`", wrong, *(str(sum(words[one] for one in group) or "") for group in others)]

    headings = [
        "route",
        "silently wrong",
        "right",
        "wrong in some combinations",
        "errors",
        "refused",
        "untested",
    ]
    return table_of_markup(headings, (line(name, row) for name, row in rows.items()))


def _cell(support: Support, folders: Mapping[str, str]) -> str:
    def link(finding: Finding) -> str:
        return (
            f"../reports/{folders[finding.id]}/report.md" if finding.id in folders else f"../{BASELINE.name}"
        )

    links = {link(finding): finding.id[:4] for finding in support.findings}
    state = escaped(support.word) if support.combined or not support.findings else f"**{support.word}**"
    return " ".join(
        filter(None, [state, support.count_text, *(f"[{text}]({to})" for to, text in links.items())])
    )


def main(states: list[str]) -> None:
    counts = json.loads(COUNTS.read_text())
    for state in states:
        add_runs(counts, Path(state))
    lines = (f"{json.dumps(name)}: {json.dumps(counts[name])}" for name in sorted(counts))
    COUNTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    rows = rows_of(counts)
    PAGE.write_text(page(rows, counts))


if __name__ == "__main__":
    main(sys.argv[1:])
