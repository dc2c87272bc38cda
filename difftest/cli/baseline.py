"""`difftest baseline add` and `difftest baseline prune`."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import backend_options, baseline_option, json_option, settings_from, state_option
from difftest.errors import DifftestError, InvalidInput

if TYPE_CHECKING:
    from difftest.campaign.settings import Settings
    from difftest.findings.baseline import KnownBug
    from difftest.findings.finding import Finding
    from difftest.judging.verdict import Verdict


@click.group()
def baseline() -> None:
    """Keep the committed list of known bugs, which do not fail a run."""


@baseline.command()
@click.argument("subjects", metavar="[ID or DIR]...", nargs=-1)
@click.option("--reason", metavar="TEXT", default="", help="Why it is accepted for now.")
@click.option("--link", metavar="URL", default="", help="Where it is tracked upstream.")
@baseline_option
@state_option
@json_option
def add(subjects: tuple[str, ...], reason: str, link: str, json_path: Path | None, **flags: Any) -> None:
    """Accept findings, or exported reports, as known bugs.

    With no argument, adds every open finding. To change an entry's reason or link, name it again.
    """
    from difftest.cli.output import save_json
    from difftest.findings.baseline import KnownBug, add_to_baseline, read_baseline
    from difftest.findings.facts import printable, title
    from difftest.reporting.console import Terminal

    settings, terminal = settings_from(flags), Terminal()
    present = {bug.id: bug for bug in read_baseline(settings.baseline)}
    bugs = {name: present[name] for name in subjects if name in present}  # these need no store
    others = [subject for subject in subjects if subject not in present]
    for finding in _findings(others, settings) if others or not subjects else ():
        if subjects or finding.id not in present:
            bugs[finding.id] = KnownBug.of(finding, printable(title(finding)).partition(": ")[2])
    if bugs:
        notes: dict[str, Any] = {"reason": printable(reason), "link": printable(link)}
        add_to_baseline(settings.baseline, (dataclasses.replace(bug, **notes) for bug in bugs.values()))
    for bug in bugs.values():
        label = "added" if bug.id not in present else "updated" if reason or link else "already there"
        terminal.say(f"{label}  {bug.id}  {bug.backend}: {bug.title}")
    terminal.say(f"Commit {settings.baseline}." if bugs else "There is no open finding to add.")
    save_json(json_path, {"added": [name for name in bugs if name not in present]})


def _findings(subjects: Sequence[str], settings: Settings) -> Iterator[Finding]:
    from difftest.export.folder import read_exported
    from difftest.findings.finding import FIXED
    from difftest.findings.store import Store

    if not subjects:
        with Store(settings.state, create=False) as store:
            yield from (finding for finding in store.findings() if finding.status != FIXED)
    for subject in subjects:
        if Path(subject).exists() or not subject.isalnum():
            yield read_exported(Path(subject))
            continue
        with Store(settings.state, create=False) as store:
            finding = store.finding(subject)
        if finding.status == FIXED:
            raise InvalidInput(f"{finding.id} passed in the last run. Add only bugs that still fail.")
        yield finding


@baseline.command()
@click.option("--dry-run", is_flag=True, help="Say what would go, and leave the file as it is.")
@baseline_option
@backend_options
@json_option
def prune(dry_run: bool, json_path: Path | None, **flags: Any) -> None:
    """Run each entry's own case, and remove the entries that now pass.

    With -b, only that backend's entries are tried. Exits 2 if an entry could not be tried.
    """
    from difftest.campaign.recheck import same_symptom
    from difftest.cli.output import complain, save_json
    from difftest.findings.baseline import read_baseline, remove_from_baseline
    from difftest.judging.wording import symptom
    from difftest.reporting.console import Terminal

    settings, terminal = settings_from(flags), Terminal()
    if not settings.baseline.exists():
        raise InvalidInput(
            f"There is no {settings.baseline}. Pass --baseline, or run `difftest baseline add`."
        )
    bugs = read_baseline(settings.baseline)
    verdicts, problems = _try_entries(bugs, settings, only_named=bool(flags["backend"]))
    fixed = [name for name, verdict in verdicts.items() if verdict.passed]
    if fixed and not dry_run:
        remove_from_baseline(settings.baseline, fixed)
    for bug in (bug for bug in bugs if bug.id in verdicts):
        verdict, what = verdicts[bug.id], f"{bug.id}  {bug.backend}: {bug.title}"
        if verdict.passed:
            terminal.say(f"fixed, {'would be ' * dry_run}removed  {what}", "green")
        elif not verdict.failed:
            problems.append(
                f"{bug.id} was not judged: {verdict.reason}. If that is for good, delete its entry."
            )
        elif same_symptom(bug.pattern, verdict):
            terminal.say(f"still fails  {what}")
        else:
            terminal.say(f"fails in another way ({symptom(verdict)}), kept  {what}", "yellow")
    if not bugs:
        terminal.say(f"{settings.baseline} has no entries.")
    for problem in problems:
        complain(problem)
    save_json(json_path, {"fixed": fixed, "kept": [bug.id for bug in bugs if bug.id not in fixed]})
    sys.exit(2 if problems else 0)


def _try_entries(
    bugs: Sequence[KnownBug], settings: Settings, only_named: bool
) -> tuple[dict[str, Verdict], list[str]]:
    """The verdicts by id, and why any entry has none."""
    from difftest.backends import BUILT_IN
    from difftest.campaign import launches

    verdicts: dict[str, Verdict] = {}
    problems: list[str] = []

    def attempt(chosen: Settings) -> None:
        try:
            verdicts.update(_try_backend([bug for bug in bugs if bug.id not in verdicts], chosen))
        except DifftestError as error:
            problems.append(str(error))

    names = dict.fromkeys(bug.backend for bug in bugs)
    for spec in settings.backend:
        if spec in names or spec not in BUILT_IN:
            attempt(dataclasses.replace(settings, backend=(spec,)))
    if only_named:
        if bugs and not verdicts and not problems:
            problems.append(f"No entry is of that backend. There are entries of {', '.join(names)}.")
        return verdicts, problems
    for name in names:
        if name in settings.backend or any(bug.backend == name and bug.id in verdicts for bug in bugs):
            continue
        chosen = dataclasses.replace(settings, backend=(name,) if name in BUILT_IN else ())
        chosen = chosen if chosen.backend else launches.recall(chosen, name)
        if chosen.backend:
            attempt(chosen)
        if not any(bug.backend == name and bug.id in verdicts for bug in bugs):
            remedy = (
                "" if name in BUILT_IN else " A baseline never names code to run: name its adapter with -b."
            )
            problems.append(f"The entries of {name} were not tried.{remedy}")
    return verdicts, problems


def _try_backend(bugs: Sequence[KnownBug], settings: Settings) -> dict[str, Verdict]:
    from difftest.campaign.recheck import recheck
    from difftest.cli.session import started

    with started(settings.backend[0], settings) as runner:
        return {bug.id: recheck(bug, runner) for bug in bugs if bug.backend == runner.name}
