"""What several commands read, print or write. They import it only when they run."""

from __future__ import annotations

import contextlib
import shlex
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from difftest.backends.specs import flags_for
from difftest.campaign.result import RunResult
from difftest.campaign.session import Session
from difftest.case import Case
from difftest.errors import InvalidInput
from difftest.export.folder import read_findings
from difftest.files import write_json
from difftest.findings.facts import versions_line
from difftest.findings.finding import FIXED, Finding
from difftest.findings.grouping import grouped
from difftest.findings.store import Store
from difftest.judging.verdict import Verdict
from difftest.judging.wording import account, symptom
from difftest.reporting.campaign_view import CampaignView
from difftest.reporting.console import Flags, Terminal, style_of
from difftest.reporting.display import Display
from difftest.runtime.progress import Progress
from difftest.runtime.target import Target
from difftest.settings import Settings, load_settings


def session_from(flags: dict[str, Any], shows_progress: bool = True) -> Session:
    """Its progress is shown until the command ends."""
    settings = load_settings().with_flags({name: flags[name] for name in flags if name != "verbose"})
    context = click.get_current_context()
    context.obj = display = Display(Progress(), bool(flags.get("verbose")))
    context.call_on_close(display.close)
    if shows_progress:
        display.start()
    return Session(settings, notify, display.progress)


def run_campaign(session: Session, specs: Sequence[str | Target], **plan_fields: Any) -> RunResult:
    """With live progress. Ctrl-C and SIGTERM end it with a result."""
    max_cases = None if plan_fields.get("given_cases") else session.settings.max_cases
    view = CampaignView(click.get_current_context().obj, max_cases, session.settings.max_time)
    with contextlib.closing(session.run(specs, (signal.SIGINT, signal.SIGTERM), **plan_fields)) as events:
        return view.follow(events)


def named_findings(subjects: Sequence[str], settings: Settings) -> Iterator[tuple[Finding, bool]]:
    """By id or report folder, or else every open one. Each comes with whether it is from the store."""
    if not subjects:
        with Store(settings.state, create=False) as store:
            yield from ((finding, True) for finding in store.findings() if finding.status != FIXED)
    for subject, path in zip(subjects, map(Path, subjects), strict=True):
        if path.exists() or not subject.isalnum():
            inside = [] if (path / "finding.json").exists() else sorted(path.glob("*/finding.json"))
            for report in inside or [path]:
                yield from ((found, False) for found in grouped(read_findings(report)))
        else:
            with Store(settings.state, create=False) as store:
                yield store.finding(subject), True


def named_ways(subjects: Sequence[str], settings: Settings) -> list[tuple[Finding, bool]]:
    """The same, with each way to fail by itself."""
    return [(way, stored) for finding, stored in named_findings(subjects, settings) for way in finding.ways]


def notify(message: str) -> None:
    Terminal(stderr=True).say(message, "dim")


def complain(message: str) -> None:
    Terminal(stderr=True).say(f"error: {message}", "bold red")


def check_apart(json_path: Path | None, *others: str | Path | None) -> None:
    """A result replaces whatever is at its path."""
    if json_path and json_path.resolve() in (Path(one).resolve() for one in others if one):
        raise InvalidInput(f"--json would replace {json_path}, which the command needs. Choose another path.")


def save_json(path: Path | None, document: dict[str, Any]) -> None:
    if path:
        write_json(path, {"format": 1, **document})


def show_verdict(
    terminal: Terminal, backend: str, case: Case | None, verdict: Verdict, label: str = ""
) -> None:
    summary = symptom(verdict) if verdict.failed else verdict.reason
    terminal.say(f"{backend}: {label or verdict.status}{': ' if summary else ''}{summary}", style_of(verdict))
    for line in account(case, verdict):
        terminal.say(f"  {line}")
    terminal.say(f"  versions: {versions_line(verdict.versions)}", "dim")


def show_errors(result: RunResult) -> None:
    for backend in result.backends.values():
        if backend.error:
            complain(backend.error)
    if result.error:
        complain(result.error)


def path_flags(settings: Settings) -> Flags:
    return Flags(
        [] if settings.state == Settings.state else ["--state", str(settings.state)],
        [] if settings.baseline == Settings.baseline else ["--baseline", str(settings.baseline)],
    )


def record_commands(specs: Sequence[str], result: RunResult, settings: Settings) -> dict[str, str]:
    """For each backend of a project that keeps a baseline or a record."""
    usual = load_settings()
    flags = [*path_flags(settings).baseline, *(["--env", settings.env] if settings.env != usual.env else [])]
    flags += [
        word for request in settings.overlays if request not in usual.overlays for word in ("--with", request)
    ]
    return {
        name: shlex.join(["difftest", "baseline", "record", *flags_for(spec), *map(str, flags)])
        for spec, (name, backend) in zip(specs, result.backends.items(), strict=False)
        if settings.baseline.is_file() or backend.recorded
    }


def needs_backend(finding: Finding) -> InvalidInput:
    return InvalidInput(
        f"{finding.id} is a finding of {finding.backend}, which is not built in, and a report or store never "
        f"names code to run. Name the adapter with -b, or the program with --command; "
        f"it was found with {shlex.join(flags_for(finding.adapter))}"
    )
