"""`difftest export`."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import backend_options, baseline_option, json_option
from difftest.errors import DifftestError

if TYPE_CHECKING:
    from difftest.campaign.session import Session
    from difftest.export.report import Report
    from difftest.findings.entry import Entry
    from difftest.findings.finding import Finding
    from difftest.reporting.console import Terminal
    from difftest.runtime.runner import Runner


@click.command()
@click.argument("identifiers", metavar="[ID or DIR]...", nargs=-1)
@click.option("--out", metavar="DIR", help="Where each report's folder goes.  [default: reports]")
@click.option(
    "--newest", is_flag=True, help="Also try the project's newest release, which may be downloaded."
)
@click.option(
    "--bisect",
    "bisects",
    is_flag=True,
    help="Also look for the release that brought the bug, which downloads some.",
)
@click.option(
    "--include-numbers",
    is_flag=True,
    help="Attach the numbers of your own model that a finding needs. They are left out otherwise.",
)
@click.option("--max-time", metavar="TIME", help="The limit for testing each trigger.  [default: 15m]")
@click.option("--workers", metavar="N", help="Cases to run at once.  [default: from cores and memory]")
@baseline_option
@backend_options
@json_option
def export(
    identifiers: tuple[str, ...],
    newest: bool,
    bisects: bool,
    include_numbers: bool,
    max_time: str | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Write one bug report and script per cause, for the project at fault.

    With no argument, exports every open finding. Each script and trigger is tested first. Nothing is filed.
    """
    from difftest.campaign.setup import limits_of
    from difftest.cli.shared import complain, named_ways, notify, save_json, session_from
    from difftest.export import exporter
    from difftest.export.causes import causes_of
    from difftest.export.exported_graphs import ExportedGraphs
    from difftest.export.folder import folder_of, summary_of
    from difftest.findings.baseline import read_baseline
    from difftest.findings.documents import document_of
    from difftest.reporting.console import Terminal
    from difftest.settings import Settings

    session, terminal = session_from(flags), Terminal()
    settings = session.settings
    trigger_seconds = Settings().with_flags({"max_time": max_time}).max_time  # the project's is for runs
    baseline = read_baseline(settings.baseline)
    named = {found.id: (found, stored) for found, stored in named_ways(identifiers, settings)}
    for found in _reported_with(named, settings.out) if identifiers else ():
        with contextlib.suppress(DifftestError):  # the store's account is newer, where there is one
            named.setdefault(found.id, named_ways([found.id], settings)[0])
        named.setdefault(found.id, (found, False))
    status, findings, documents, labels = 0, [], [], Counter[str]()
    limits = limits_of(settings)
    with (
        contextlib.closing(_Backends(session, flags["backend"])) as backends,
        ExportedGraphs(limits) as graphs,
    ):
        for number, (finding, stored) in enumerate(
            sorted(named.values(), key=lambda pair: pair[0].backend), 1
        ):
            session.progress.begin("finding what is at fault", f"{finding.id}, {number} of {len(named)}")
            try:
                runner = backends.of(finding, stored)
                if runner and runner.name != finding.backend:
                    if finding.id.startswith(identifiers):
                        raise DifftestError(
                            f"{finding.id} belongs to {finding.backend}, not {runner.name}. Change -b."
                        )
                else:
                    findings.append(exporter.examined(_as_accepted(finding, baseline), runner))
            except DifftestError as error:
                complain(f"{finding.id} was not exported. {error}")
                status = 2
        known = [*(way for entry in baseline for way in entry.ways), *findings]
        with contextlib.suppress(DifftestError):  # there may be no store
            known[:0] = (found for found, _ in named_ways((), settings))
        causes = sorted(causes_of(findings, baseline), key=lambda cause: cause.lead.backend)
        writer = exporter.Exporter(
            settings.out, limits, known, graphs, notify, newest, bisects, trigger_seconds, include_numbers
        )
        for number, cause in enumerate(causes, 1):
            session.progress.begin("writing reports", f"{cause.lead.id}, {number} of {len(causes)}")
            try:
                runner = backends.of(cause.lead, named[cause.lead.id][1])
                folder, report = writer.export(cause, runner)
            except DifftestError as error:
                complain(f"{cause.lead.id} was not exported. {error}")
                status = 2
                continue
            _show(terminal, folder, report)
            _share_triggers(report, [found for found, stored in named.values() if stored], session, terminal)
            for old in (folder_of(one, settings.out) for one in cause.findings[1:]):
                if old.exists():
                    terminal.say(f"  It replaces {old}, which you can delete.", "yellow")
            labels[report.label] += 1
            documents += [
                {
                    "id": one.id,
                    "folder": str(folder),
                    "blame": document_of(report.blame),
                    **summary_of(report),
                    "withheld": report.withholds,
                }
                for one in cause.findings
            ]
    session.progress.begin("")
    if labels:
        terminal.say(
            "Reports: " + ", ".join(f"{count} {label}" for label, count in labels.most_common()) + "."
        )
    elif not status:
        terminal.say("There is no open finding to export.")
    save_json(json_path, {"reports": documents})
    sys.exit(status)


class _Backends:
    """One at a time, since each takes gigabytes."""

    def __init__(self, session: Session, named: Sequence[str]) -> None:
        self._session, self._named = session, named
        self._stack = contextlib.ExitStack()
        self._started: tuple[Session, Runner | None] | None = None

    def of(self, finding: Finding, from_store: bool) -> Runner | None:
        """None for a user's own backend that has not been named."""
        from difftest.export.trigger_check import can_be_tried
        from difftest.runtime.machine import default_workers

        chosen = self._session.for_finding(finding, self._named, from_store)
        if not self._started or self._started[0] != chosen:
            self.close()
            specs, workers = chosen.settings.backend, chosen.settings.workers or default_workers()
            runner = self._stack.enter_context(chosen.started(specs[0], workers)) if specs else None
            self._started = chosen, runner
            if runner and can_be_tried(finding):
                runner.pool.start_workers(runner.account)
        return self._started[1]

    def close(self) -> None:
        self._started = None
        self._stack.close()


def _as_accepted(finding: Finding, baseline: Sequence[Entry]) -> Finding:
    """With the case and the triggers of its entry, which people may have corrected since it was stored."""
    if not (own := next((way for entry in baseline for way in entry.ways if way.id == finding.id), None)):
        return finding
    if own.case != finding.case:
        finding = dataclasses.replace(finding, case=own.case, options=own.options, nearest_passing=None)
    return dataclasses.replace(finding, triggers=own.triggers, scope=own.scope)


def _share_triggers(report: Report, stored: list[Finding], session: Session, terminal: Terminal) -> None:
    """Later runs, and `baseline add`, go by what the test has shown."""
    tested = {way.id: way for way in report.cause.findings} if report.triggers else {}
    for way in stored:
        if (fitted := tested.get(way.id)) and fitted.triggers != way.triggers:
            with session.store() as store:
                store.amend(dataclasses.replace(way, triggers=fitted.triggers, scope=fitted.scope))
            if way.known:
                name = way.part_of or way.id
                terminal.say(
                    f"  `difftest baseline add {name}` gives its entry the tested trigger.", "yellow"
                )


def _reported_with(named: Container[str], out: Path) -> list[Finding]:
    """The findings that share a report in `out` with one of these, so that it is rewritten whole."""
    from difftest.export.folder import read_findings

    shared = []
    for path in sorted(out.glob("*/finding.json")):
        with contextlib.suppress(DifftestError):  # a damaged report is no reason not to write others
            findings = read_findings(path)
            shared += findings * any(finding.id in named for finding in findings)
    return shared


def _show(terminal: Terminal, folder: Path, report: Report) -> None:
    from difftest.cli.shared import needs_backend
    from difftest.export.trigger_check import can_be_tried

    ran, (lead, *joined) = report.script_run, report.cause.findings
    private = lead.attachment.private if lead.attachment else ""
    if report.withholds:
        left_out = f"it leaves out {private or 'files that are not here'}, so repro.py cannot run"
        terminal.say(f"{folder}  ({left_out}. --include-numbers adds them)", "yellow")
    elif report.verified:
        terminal.say(f"{folder}  (repro.py was run, and fails as reported)", "green")
    elif ran:
        terminal.say(f"{folder}  (repro.py does not fail in the same way: {ran.problem})", "yellow")
        terminal.say("\n".join(f"  {line}" for line in ran.output.splitlines()[-6:]), "dim")
    else:
        terminal.say(f"{folder}  (repro.py was not run. {needs_backend(lead)})", "yellow")
    terminal.say(f"  {report.label} for {report.blame.project}: {report.title}")
    if report.script.shell_line:
        terminal.say(f"  To run it by hand: {report.script.shell_line}")
    if private and not report.withholds:
        terminal.say(f"  It holds {private}.", "yellow")
    if joined:
        terminal.say(f"  It covers {', '.join(f'{one.id} ({one.backend})' for one in joined)} too.", "dim")
    if report.ran_out_of_time:
        terminal.say("  The time ran out before its trigger was confirmed. Raise --max-time.", "yellow")
    elif report.verified and can_be_tried(lead) and not report.triggers:
        terminal.say(
            "  No trigger could be confirmed on fresh cases. The report says how often it fails.", "yellow"
        )
