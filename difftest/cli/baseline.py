"""`difftest baseline add` and `difftest baseline prune`."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import backend_options, baseline_option, json_option, state_option
from difftest.errors import DifftestError, InvalidInput, suggest

if TYPE_CHECKING:
    from difftest.campaign.recheck import Recheck
    from difftest.campaign.session import Session
    from difftest.campaign.settings import Settings
    from difftest.findings.baseline import KnownBug


@click.group()
def baseline() -> None:
    """Keep the committed list of known bugs, which do not fail a run."""


@baseline.command()
@click.argument("subjects", metavar="[ID or DIR]...", nargs=-1)
@click.option(
    "--reason", metavar="TEXT", default="", help="Its cause, or why it is accepted. Reports quote it."
)
@click.option("--link", metavar="URL", default="", help="Where it is tracked upstream.")
@click.option(
    "--label",
    type=click.Choice(["bug", "missing feature", "deprecated route"]),
    help="What its report should call it.",
)
@click.option("--same-as", metavar="ID", help="An entry with the same cause. One report then covers both.")
@baseline_option
@state_option
@json_option
def add(
    subjects: tuple[str, ...],
    reason: str,
    link: str,
    label: str | None,
    same_as: str | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Accept findings, or exported reports, as known bugs.

    With no argument, adds every open finding. Name an entry again to change what is said of it, or
    with no flag to bring its case and trigger up to date.
    """
    from difftest.cli.shared import complain, named_findings, save_json, session_from
    from difftest.findings.baseline import KnownBug, add_to_baseline, read_baseline
    from difftest.findings.facts import printable, title
    from difftest.findings.finding import FIXED, Finding
    from difftest.reporting.console import Terminal

    settings, terminal = session_from(flags).settings, Terminal()
    present = {bug.id: bug for bug in read_baseline(settings.baseline)}
    if same_as and same_as not in present:
        raise InvalidInput(
            f"{settings.baseline} has no entry {same_as!r}. Add that first. {suggest(same_as, present)}"
        )
    given = {"reason": printable(reason), "link": printable(link), "label": label, "same_as": same_as}
    notes: dict[str, Any] = {name: note or "" for name, note in given.items()}
    noted = any(notes.values())
    bugs = {name: present[name] for name in subjects if name in present}  # these need no store
    findings: list[tuple[Finding, bool]] = []
    problems, renewed = [], set()
    wanted = [subject for subject in subjects if not (subject in present and noted)]
    for group in [[subject] for subject in wanted] if subjects else [[]]:  # a bad one spoils no other
        try:
            findings += named_findings(group, settings)
        except InvalidInput as error:
            problems += [str(error)] * (not present.keys() & group)
    for finding, stored in findings:
        try:
            if stored and finding.status == FIXED:
                raise InvalidInput(f"{finding.id} passed in the last run. Add only bugs that still fail.")
            bug = KnownBug.of(finding, printable(title(finding)).partition(": ")[2])
        except InvalidInput as error:
            problems.append(str(error))
            continue
        entry = present.get(bug.id)
        if entry and stored and (entry.case != bug.case or (subjects and entry.pattern != bug.pattern)):
            renewed.add(bug.id)
        if subjects or not entry or bug.id in renewed:
            bugs[bug.id] = bug
    if bugs:
        add_to_baseline(
            settings.baseline, (dataclasses.replace(bug, **notes) for bug in bugs.values()), renewed
        )
    for bug in bugs.values():
        changed = noted or bug.id in renewed
        done = "added" if bug.id not in present else "updated" if changed else "already there"
        terminal.say(f"{done}  {bug.id}  {bug.backend}: {bug.title}")
    if bugs or not problems:
        terminal.say(f"Commit {settings.baseline}." if bugs else "There is no open finding to add.")
    for problem in problems:
        complain(problem)
    save_json(json_path, {"added": [name for name in bugs if name not in present]})
    sys.exit(2 if problems else 0)


@baseline.command()
@click.option("--dry-run", is_flag=True, help="Say what would go, and leave the file as it is.")
@baseline_option
@backend_options
@json_option
def prune(dry_run: bool, json_path: Path | None, **flags: Any) -> None:
    """Run each entry's own case, and remove the entries that are fixed.

    With -b, only that backend's entries are tried. Exits 2 if an entry could not be tried.
    """
    from difftest.case import describe
    from difftest.cli.shared import complain, save_json, session_from
    from difftest.findings.baseline import read_baseline, remove_from_baseline
    from difftest.judging.wording import symptom
    from difftest.reporting.console import Terminal

    session, terminal = session_from(flags), Terminal()
    settings = session.settings
    if not settings.baseline.exists():
        raise InvalidInput(
            f"There is no {settings.baseline}. Pass --baseline, or run `difftest baseline add`."
        )
    bugs = read_baseline(settings.baseline)
    results, problems = _try_entries(bugs, session, only_named=bool(flags["backend"]))
    fixed = [name for name, result in results.items() if result.verdict.passed and not result.remainder]
    if fixed and not dry_run:
        remove_from_baseline(settings.baseline, fixed)
    for bug in (bug for bug in bugs if bug.id in results):
        result, what = results[bug.id], f"{bug.id}  {bug.backend}: {bug.title}"
        verdict = result.verdict
        if result.remainder:
            terminal.say(f"partly fixed ({describe(result.remainder)} still fails), kept  {what}", "yellow")
        elif verdict.passed:
            terminal.say(f"fixed, {'would be ' * dry_run}removed  {what}", "green")
        elif not verdict.failed:
            problems.append(
                f"{bug.id} was not judged: {verdict.reason}. If that is for good, delete its entry."
            )
        elif result.shows:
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
    bugs: Sequence[KnownBug], session: Session, only_named: bool
) -> tuple[dict[str, Recheck], list[str]]:
    """The results by id, and why any entry has none."""
    from difftest.backends.catalogue import listing_of
    from difftest.campaign import launches
    from difftest.campaign.recheck import recheck_entry

    settings = session.settings
    results: dict[str, Recheck] = {}
    problems: list[str] = []

    def attempt(chosen: Settings) -> None:
        try:
            with dataclasses.replace(session, settings=chosen).started(chosen.backend[0]) as runner:
                own = (bug for bug in bugs if bug.backend == runner.name and bug.id not in results)
                results.update({bug.id: recheck_entry(bug, bugs, runner) for bug in own})
        except DifftestError as error:
            problems.append(str(error))

    names = dict.fromkeys(bug.backend for bug in bugs)
    for spec in settings.backend:
        if spec in names or not listing_of(spec):
            chosen = dataclasses.replace(settings, backend=(spec,))
            paths = (launches.recall(chosen, name).import_paths for name in names)
            attempt(dataclasses.replace(chosen, import_paths=next(filter(None, paths), ())))
    if only_named:
        if bugs and not results and not problems:
            problems.append(f"No entry is of that backend. There are entries of {', '.join(names)}.")
        return results, problems
    for name in names:
        if name in settings.backend or any(bug.backend == name and bug.id in results for bug in bugs):
            continue
        chosen = dataclasses.replace(settings, backend=(name,) if listing_of(name) else ())
        chosen = chosen if chosen.backend else launches.recall(chosen, name)
        if chosen.backend:
            attempt(chosen)
        if not any(bug.backend == name and bug.id in results for bug in bugs):
            remedy = (
                "" if listing_of(name) else " A baseline never names code to run: name its adapter with -b."
            )
            problems.append(f"The entries of {name} were not tried.{remedy}")
    return results, problems
