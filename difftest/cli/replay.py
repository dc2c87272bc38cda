"""`difftest replay`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from difftest.cli.options import backend_options, json_option
from difftest.errors import DifftestError, InvalidInput


@click.command()
@click.argument("subjects", metavar="[ID or DIR]...", nargs=-1)
@backend_options
@json_option
def replay(subjects: tuple[str, ...], json_path: Path | None, **flags: Any) -> None:
    """Do findings, or exported reports, still fail?

    With no argument, replays every open finding of the state folder.
    """
    from difftest.campaign.recheck import recheck
    from difftest.case import changed_fields
    from difftest.cli.shared import (
        complain,
        named_ways,
        needs_backend,
        save_json,
        session_from,
        show_verdict,
    )
    from difftest.findings.documents import document_of
    from difftest.reporting.console import Terminal

    session, terminal = session_from(flags), Terminal()
    status, documents = 0, []
    for finding, from_store in named_ways(subjects, session.settings):
        try:
            chosen = session.for_finding(finding, flags["backend"], from_store)
            if not chosen.settings.backend:
                raise needs_backend(finding)
            with chosen.started(chosen.settings.backend[0]) as runner:
                if not subjects and runner.name != finding.backend:
                    continue
                result = recheck(finding, runner)
        except DifftestError as error:
            complain(str(error))
            status = 2
            continue
        finding, verdict = result.finding, result.verdict
        label = "still fails" if result.shows else "fails in another way"
        label = label if verdict.failed else "passes now" if verdict.passed else verdict.status
        case = None if finding.attachment and finding.attachment.graph else finding.case
        show_verdict(terminal, f"{finding.id}  {runner.name}", case, verdict, label)
        documents.append(
            {
                "id": finding.id,
                "backend": runner.name,
                "case": changed_fields(finding.case),
                **document_of(verdict),
            }
        )
        status = max(status, verdict.exit_status)
    save_json(json_path, {"verdicts": documents})
    if not documents and not status:
        raise InvalidInput(
            f"There is no open finding to replay in {session.settings.state}. "
            "Name an id or a report's folder."
        )
    sys.exit(status)
