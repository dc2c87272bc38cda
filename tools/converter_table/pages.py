"""The two pages as Markdown, and both as one HTML page."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from difftest.backends.catalogue import BUILT_IN, starting_from
from difftest.case.sources import SOURCES
from difftest.export.markdown import escaped, table_of_markup
from difftest.findings.entry import MISSING_FEATURE
from difftest.findings.facts import versions_line
from difftest.findings.finding import Finding
from difftest.judging.verdict import FAILED, PASSED
from difftest.judging.wording import listed
from difftest.reporting.support_matrix import MEANINGS, Support, Tallies, support_by_feature, tables
from tools.converter_table.cells import CRASHES, REFUSED, WORKS, Cell
from tools.converter_table.models import FROM_ONNX, FROM_THE_FRAMEWORK, MODELS, NamedModel, Runtime
from tools.report_index import Report

_EXPORTERS = {
    "dynamo": "`torch.onnx.export`",
    "torchscript": "`torch.onnx.export(dynamo=False)`",
    "tf2onnx": "Keras's `model.export`",
}
_DETAIL_WIDTH = 80
_FIRST_STAGES = ("torch.export", "torch.onnx.export", "torch.onnx.export(dynamo=True)")


def _filled(template: str, **parts: str) -> str:
    return Path(__file__).with_name("templates").joinpath(template).read_text().format(**parts)


def models_page(columns: Mapping[str, Any], reports: Sequence[Report]) -> str:
    def table(runtimes: Sequence[Runtime]) -> str:
        headings = [_heading(one.name, columns[one.name]) for one in runtimes]
        rows = (
            [model.name, *(_cell(model, columns[one.name], reports) for one in runtimes)] for model in MODELS
        )
        return table_of_markup(["model", *headings], rows)

    models = ([model.name, model.description, _EXPORTERS[model.exporter]] for model in MODELS)
    return _filled(
        "models.txt",
        from_onnx=table(FROM_ONNX),
        from_the_framework=table(FROM_THE_FRAMEWORK),
        models=table_of_markup(["model", "what it is", "its ONNX file comes from"], models),
    )


def _heading(name: str, column: Mapping[str, Any]) -> str:
    versions = column["versions"]
    version = versions_line(versions) if len(versions) > 1 else "".join(versions.values())
    return "<br>".join([name, escaped(version), column["date"]])


def _cell(model: NamedModel, column: Mapping[str, Any], reports: Sequence[Report]) -> str:
    if model.name not in column["cells"]:
        return ""
    cell = Cell(**column["cells"][model.name])
    report = next((one for one in reports if cell.entry in (entry.id for entry in one.entries)), None)
    is_lacking = report and report.summary["label"] == MISSING_FEATURE and cell.word == CRASHES
    word = REFUSED if is_lacking else cell.word
    text = (
        f"{word}, due to {escaped(cell.at_fault)}"
        if cell.at_fault
        else word
        if word == WORKS
        else f"**{word}**"
    )
    if cell.detail:
        text += f": {escaped(textwrap.shorten(cell.detail, _DETAIL_WIDTH, placeholder=' ...'))}"
    text += f" ([report](../reports/{report.folder}/report.md))" if report else ""
    return text + (f"<br>Workaround: {cell.workaround}" if cell.workaround else "")


def conformance_page(measured: Mapping[str, Any], reports: Sequence[Report]) -> str:
    folders = {way.id: report.folder for report in reports for entry in report.entries for way in entry.ways}
    names = [(name, source) for source in SOURCES for name in starting_from(source) if name in measured]
    bugs = {name: _own_bugs(name, reports) for name, _ in names}
    rows = {name: _row(measured[name]["features"], bugs[name], source) for name, source in names}

    def links(findings: Sequence[Finding]) -> list[str]:
        own = dict.fromkeys(folders[one.id] for one in findings)
        return [f"[{folder[-8:-4]}](../reports/{folder}/report.md)" for folder in own]

    def cell(support: Support | None) -> str:
        if not support:
            return ""
        word = f"**{support.word}**" if support.findings and not support.combined else escaped(support.word)
        passed = support.cases.get(PASSED)
        count = f"({passed} right)" if support.findings and passed else support.count_text
        return " ".join(filter(None, [word, count, *links(support.findings)]))

    def last_row(name: str) -> list[str]:
        placed = {folders[one.id] for support in rows[name].values() for one in support.findings}
        others = links([one for one in bugs[name] if folders[one.id] not in placed])
        own = measured[name]
        return [
            f"`{name}`",
            BUILT_IN[name].route,
            versions_line(own["versions"]),
            str(own["cases"]),
            " ".join(others),
        ]

    parts = []
    for title, features, cells in tables(rows):
        lines = ([f"`{name}`", *map(cell, row)] for name, row in cells.items())
        parts += [f"## {title}", table_of_markup(["backend", *features], lines)]
    headings = ["backend", "route", "versions", "standard cases", "bugs that need other features"]
    parts += ["## Routes", table_of_markup(headings, map(last_row, rows))]
    if missing := [f"`{name}`" for name in BUILT_IN if name not in measured]:
        parts.append(f"The outcomes of {listed(missing)} are not recorded, so they have no row.")
    meanings = table_of_markup(
        ["a cell says", "when"], ([escaped(word), text] for word, text in MEANINGS.items())
    )
    return _filled("conformance.txt", meanings=meanings, tables="\n\n".join(parts))


def _row(tallies: Tallies, bugs: Sequence[Finding], source: str) -> dict[str, Support]:
    """A trigger's sizes are not counted as features, so the standard cases say whether a bug needs more."""
    row, unmarked = (support_by_feature(tallies, own, source) for own in (bugs, ()))
    for feature, support in row.items():
        if support.findings and support.cases.get(PASSED):
            is_borne_out = support.combined or support.cases.get(FAILED)
            row[feature] = support._replace(combined=True) if is_borne_out else unmarked[feature]
    return row


def _own_bugs(backend: str, reports: Sequence[Report]) -> list[Finding]:
    """With the tested trigger, where the report has the finding."""
    bugs = []
    for report in reports:
        lead, tested = report.findings[0], {one.id: one for one in report.findings}
        is_earlier = lead.blame and (lead.blame.wrong_model or lead.verdict.failed_in in _FIRST_STAGES)
        if lead.backend == backend or not is_earlier:
            ways = (way for entry in report.entries for way in entry.ways if way.backend == backend)
            bugs += [tested.get(way.id, way) for way in ways]
    return bugs


def html_page(*pages: str) -> str:
    body = MarkdownIt("commonmark").enable("table").render("\n".join(pages))
    body = re.sub(
        r"<td>((?:<strong>)?(works|right|wrong|crashes|error)\b(?!, due ))", r'<td class="\2">\1', body
    )
    theme = files("difftest.reporting").joinpath("templates/report.css").read_text().partition("\nfooter")[0]
    return _filled("page.html", theme=theme, body=body)
