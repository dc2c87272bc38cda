"""`difftest replay`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import backend_options, json_option, settings_from
from difftest.errors import DifftestError, InvalidInput

if TYPE_CHECKING:
    from difftest.campaign.settings import Settings
    from difftest.findings.finding import Finding


@click.command()
@click.argument("subjects", metavar="[ID or DIR]...", nargs=-1)
@backend_options
@json_option
def replay(subjects: tuple[str, ...], json_path: Path | None, **flags: Any) -> None:
    """Do findings, or exported reports, still fail?

    With no argument, replays every open finding of the state folder.
    """
    from difftest.campaign.recheck import recheck, same_symptom
    from difftest.case import changed_fields
    from difftest.cli.output import complain, save_json, show_verdict
    from difftest.cli.session import needs_backend, settings_for, started
    from difftest.reporting.console import Terminal

    settings, terminal = settings_from(flags), Terminal()
    status, documents = 0, []
    for finding, from_store in _findings(subjects, settings):
        try:
            chosen = settings_for(finding, settings, flags["backend"], from_store)
            if not chosen.backend:
                raise needs_backend(finding)
            with started(chosen.backend[0], chosen) as runner:
                if not subjects and runner.name != finding.backend:
                    continue
                verdict = recheck(finding, runner)
        except DifftestError as error:
            complain(str(error))
            status = 2
            continue
        label = "still fails" if same_symptom(finding.pattern, verdict) else "fails in another way"
        label = label if verdict.failed else "passes now" if verdict.passed else verdict.status
        show_verdict(terminal, f"{finding.id}  {runner.name}", finding.case, verdict, label)
        documents.append(
            {
                "id": finding.id,
                "backend": runner.name,
                "case": changed_fields(finding.case),
                **verdict.to_dict(),
            }
        )
        status = max(status, 0 if verdict.passed else 1 if verdict.failed else 2)
    save_json(json_path, {"verdicts": documents})
    if not documents and not status:
        raise InvalidInput(
            f"There is no open finding to replay in {settings.state}. Name an id or a report's folder."
        )
    sys.exit(status)


def _findings(subjects: tuple[str, ...], settings: Settings) -> list[tuple[Finding, bool]]:
    """Each finding, and whether it comes from the store."""
    from difftest.export.folder import read_exported
    from difftest.findings.finding import FIXED
    from difftest.findings.store import Store

    if not subjects:
        with Store(settings.state, create=False) as store:
            return [(finding, True) for finding in store.findings() if finding.status != FIXED]
    findings = []
    for subject in subjects:
        path = Path(subject)
        if path.exists() or not subject.isalnum():
            reports = (
                sorted(path.glob("*/finding.json"))
                if path.is_dir() and not (path / "finding.json").exists()
                else []
            )
            findings += [(read_exported(report), False) for report in reports or [path]]
        else:
            with Store(settings.state, create=False) as store:
                findings.append((store.finding(subject), True))
    return findings
