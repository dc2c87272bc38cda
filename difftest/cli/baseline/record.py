"""`difftest baseline record`, and the recording that `add` and `prune` do."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import backend_options, baseline_option, json_option, named_backends
from difftest.errors import DifftestError, InvalidInput

if TYPE_CHECKING:
    from difftest.campaign.outcomes.recording import Accepts, Recorded
    from difftest.campaign.recheck import Recheck
    from difftest.campaign.session import Session
    from difftest.case import Case
    from difftest.findings.finding import Finding
    from difftest.findings.matching import JudgedCase
    from difftest.findings.outcome import Change
    from difftest.runtime.runner import Runner


@click.command()
@click.option("--workers", metavar="N", help="Cases to run at once.  [default: from cores and memory]")
@baseline_option
@backend_options
@json_option
def record(json_path: Path | None, **flags: Any) -> None:
    """Record what a backend does on the standard cases and inside each known trigger.

    A later run fails if one of them has got worse. Run this again to accept every change.
    """
    from difftest.cli.shared import complain, save_json, session_from
    from difftest.reporting.console import Terminal

    session, recorded = session_from(flags), []
    for spec in (specs := named_backends(session.settings)):
        try:
            path = record_outcomes(session, spec, lambda judged, change: True)
            recorded.append(spec)
        except DifftestError as error:
            complain(str(error))
    if recorded:
        Terminal().say(f"Commit {path}.")
    save_json(json_path, {"recorded": recorded})
    sys.exit(0 if len(recorded) == len(specs) else 2)


def record_outcomes(
    session: Session,
    spec: str,
    accepts: Accepts,
    only: tuple[str, Sequence[Finding]] | None = None,
    notes: Mapping[Case, str] | None = None,
) -> Path:
    """`only` names the backend that is meant, and the ways whose cases are added to a record that exists."""
    from difftest.campaign.outcomes.recording import cases_to_record, recorded, with_notes
    from difftest.cli.shared import notify
    from difftest.findings.baseline import read_baseline
    from difftest.findings.outcome_record import OutcomeRecords, record_path
    from difftest.runtime.machine import default_workers

    baseline = session.settings.baseline
    bugs, records = read_baseline(baseline), OutcomeRecords(baseline)
    with session.changed(require=()).started(spec, session.settings.workers or default_workers()) as runner:
        if only and runner.name != only[0]:
            raise InvalidInput(f"{spec} is the backend {runner.name}. Change -b.")
        old, ways = (
            records.of(runner.name),
            [way for bug in bugs if bug.backend == runner.name for way in bug.ways],
        )
        notify(f"Recording the outcomes of {runner.name}")
        cases = cases_to_record(runner, only[1] if only and old else ways, with_standard=not (only and old))
        _save(baseline, runner.name, with_notes(recorded(old, cases, accepts, runner, ways), notes or {}))
    return record_path(baseline)


def record_good_news(baseline: Path, runner: Runner, tried: Sequence[Recheck]) -> None:
    """Where a fixed bug hid a known one, the case now fails in another way, and that is good news too."""
    from difftest.campaign.outcomes.recording import recorded
    from difftest.findings.known import KnownBugs
    from difftest.findings.outcome_record import OutcomeRecords

    if not (old := OutcomeRecords(baseline).of(runner.name)):
        return
    gone = [result.finding for result in tried if result.is_gone]
    left = [result.finding for result in tried if not result.is_gone]
    known = KnownBugs({way.id: way for way in left}, runner.declaration)

    def accepts(judged: JudgedCase, change: Change) -> bool:
        was_hidden = change == change.CHANGED and any(map(judged.lies_within, gone))
        return (was_hidden or not change.is_regression) and not known.unexplained(judged.case, judged.verdict)

    if (result := recorded(old, (), accepts, runner.as_declared(), left)).accepted:
        _save(baseline, runner.name, result)


def _save(baseline: Path, backend: str, result: Recorded) -> None:
    from difftest.findings.outcome_record import write_record
    from difftest.reporting.console import Terminal

    write_record(baseline, backend, result.record)
    news = [f"{result.added} new"] * bool(result.added)
    news += [f"{count} {change.value}" for change, count in result.accepted.items()]
    Terminal().say(
        f"recorded  {backend}: {len(result.record.outcomes)} cases, {', '.join(news) or 'as before'}"
    )
