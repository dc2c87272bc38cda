"""A digest as one HTML page that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2
from markupsafe import Markup

from difftest import __version__
from difftest.backends.adapter import Declaration
from difftest.export.machine import without_folders
from difftest.export.scripts.candidates import surest
from difftest.export.scripts.importing import importing_script
from difftest.findings.facts import facts, printable, replay_command, timing_rows, title, versions_line
from difftest.findings.finding import BACK_AGAIN, FIXED, NEW, Finding, converter_versions
from difftest.judging.verdict import STATUSES
from difftest.judging.wording import evidence
from difftest.reporting.charts import HeatMap, feature_grid, heat_map, trend
from difftest.reporting.digest import FIXED_EARLIER, GROUPS, TREND_STATUSES, Digest, Entry, readable_time
from difftest.reporting.support_matrix import MEANINGS, Support, support_by_feature, tables, tallies_of
from difftest.runtime.target import Limits

_TEMPLATES = Path(__file__).with_name("templates")
_MOST_NIGHTS = 60
_MOST_UNFOLDED = 2
_LOG_CHARACTERS = 20_000


@dataclass(frozen=True)
class _Card:
    entry: Entry
    title: str
    facts: list[tuple[str, str]]
    evidence: str
    heat_maps: list[HeatMap]
    script: str | None
    replay: str
    log: str
    unfolded: bool


def page(digest: Digest, declarations: Mapping[str, Declaration], limits: Limits) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(time=readable_time, versions=versions_line)
    environment.filters["converter_versions"] = lambda versions: versions_line(
        dict(converter_versions(versions))
    )
    cards = [
        _card(entry, declarations, limits, position < _MOST_UNFOLDED and entry.group in (NEW, BACK_AGAIN))
        for position, entry in enumerate(digest.entries)
    ]
    style, script = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))
    text = environment.get_template("report.html").render(
        digest=digest,
        last=digest.nights[-1] if digest.nights else None,
        groups={name: [card for card in cards if card.entry.group == name] for name in GROUPS},
        support_matrix=tables(_support_matrix(digest, declarations)),
        meanings=MEANINGS,
        grid=feature_grid(digest.backends),
        bars=trend(digest.nights[-_MOST_NIGHTS:]),
        statuses=STATUSES,
        trend_statuses=TREND_STATUSES,
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(text)


def _support_matrix(digest: Digest, declarations: Mapping[str, Declaration]) -> dict[str, dict[str, Support]]:
    still_there = [way for entry in digest.entries for way in entry.finding.ways if way.status != FIXED]
    return {
        name: support_by_feature(
            tallies_of(backend.coverage),
            (finding for finding in still_there if finding.backend == name),
            declarations[name].source,
        )
        for name, backend in digest.backends.items()
        if name in declarations
    }


def _card(entry: Entry, declarations: Mapping[str, Declaration], limits: Limits, unfolded: bool) -> _Card:
    finding = entry.finding
    # A year of fixed bugs would otherwise be most of the page.
    brief = entry.group == FIXED_EARLIER or not finding.verdict.failed
    maps = (heat_map(finding.case, mismatch) for mismatch in finding.verdict.mismatches)
    return _Card(
        entry,
        title(finding) if finding.verdict.failed else finding.backend,
        [*facts(finding), *timing_rows(finding), ("failed with", versions_line(finding.verdict.versions))],
        "\n".join(evidence(finding.verdict)),
        [] if brief else list(filter(None, maps)),
        None if brief else _script(finding, declarations.get(finding.backend), limits),
        replay_command(finding, finding.id),
        "" if brief else without_folders(finding.verdict.log[-_LOG_CHARACTERS:]).strip(),
        unfolded,
    )


def _script(finding: Finding, declaration: Declaration | None, limits: Limits) -> str | None:
    """None where only `difftest export` can write it, as when it needs a file of tensors."""
    if finding.attachment:
        return None
    if declaration and (script := surest(finding, declaration, limits)):
        return None if script.files else script.source
    return importing_script(finding, finding.adapter, Path(), limits).source if finding.adapter else None
