"""`difftest export`."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from difftest.cli.options import backend_options, json_option
from difftest.errors import DifftestError


@click.command()
@click.argument("identifiers", metavar="[ID]...", nargs=-1)
@click.option("--out", metavar="DIR", help="Where each report's folder goes.  [default: reports]")
@backend_options
@json_option
def export(identifiers: tuple[str, ...], json_path: Path | None, **flags: Any) -> None:
    """Write a bug report and a stand-alone script per finding.

    With no id, exports every open finding. Each script is run first. Nothing is filed or sent anywhere.
    """
    from difftest.campaign.setup import limits_of
    from difftest.cli.shared import complain, needs_backend, save_json, session_from
    from difftest.export import folder as exporting
    from difftest.findings.finding import FIXED
    from difftest.findings.store import Store
    from difftest.reporting.console import Terminal

    session, terminal = session_from(flags), Terminal()
    with Store(session.settings.state, create=False) as store:
        findings = [store.finding(name) for name in identifiers] or [
            found for found in store.findings() if found.status != FIXED
        ]
    status, documents = 0, []
    started_with, runner = None, None
    for finding in sorted(findings, key=lambda finding: finding.backend):
        try:
            chosen = session.for_finding(finding, flags["backend"], from_store=True)
            settings = chosen.settings
            if chosen != started_with:
                # Only what it declares is needed, so each backend is started once and closed again.
                with chosen.started(settings.backend[0]) if settings.backend else nullcontext() as runner:
                    started_with = chosen
            if runner and runner.name != finding.backend:
                if identifiers:
                    raise DifftestError(
                        f"{finding.id} belongs to {finding.backend}, not {runner.name}. Change -b."
                    )
                continue
            exported = exporting.export(finding, settings.out, runner, limits_of(settings))
        except DifftestError as error:
            complain(f"{finding.id} was not exported. {error}")
            status = 2
            continue
        trial = exported.trial
        if trial and trial.same_failure:
            terminal.say(f"{exported.folder}  (repro.py was run, and fails as reported)", "green")
        elif trial:
            terminal.say(
                f"{exported.folder}  (repro.py does not fail in the same way: {trial.problem})", "yellow"
            )
            terminal.say("\n".join(f"  {line}" for line in trial.output.splitlines()[-6:]), "dim")
        else:
            terminal.say(f"{exported.folder}  (repro.py was not run. {needs_backend(finding)})", "yellow")
        documents.append(
            {"id": finding.id, "folder": str(exported.folder), "verified": bool(trial and trial.same_failure)}
        )
    if not documents and not status:
        terminal.say("There is no open finding to export.")
    save_json(json_path, {"reports": documents})
    sys.exit(status)
