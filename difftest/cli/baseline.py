"""`difftest baseline add` and `difftest baseline prune`."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import backend_options, baseline_option, json_option, state_option
from difftest.errors import DifftestError, InvalidInput, suggest

if TYPE_CHECKING:
    from difftest.campaign.recheck import Recheck
    from difftest.campaign.session import Session
    from difftest.findings.entry import Entry
    from difftest.findings.finding import Finding
    from difftest.settings import Settings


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
@click.option(
    "--to", "owner", metavar="ID", help="Add them to this entry, as more ways in which its bug shows."
)
@baseline_option
@state_option
@json_option
def add(
    subjects: tuple[str, ...],
    reason: str,
    link: str,
    label: str | None,
    same_as: str | None,
    owner: str | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Accept findings, or exported reports, as known bugs.

    With no argument, adds every open finding. Name an entry again to change what is said of it, or
    with no flag to bring its case and trigger up to date.
    """
    from difftest.cli.shared import complain, save_json, session_from
    from difftest.findings.baseline import add_to_baseline, read_baseline
    from difftest.findings.facts import printable
    from difftest.reporting.console import Terminal

    settings, terminal = session_from(flags).settings, Terminal()
    present = {bug.id: bug for bug in read_baseline(settings.baseline)}
    for name in filter(None, (same_as, owner)):
        if name not in present:
            raise InvalidInput(
                f"{settings.baseline} has no entry {name!r}. Add that first. {suggest(name, present)}"
            )
    if owner and not subjects:
        raise click.UsageError(f"Name the findings to add, as in: difftest baseline add ID --to {owner}")
    given = {"reason": printable(reason), "link": printable(link), "label": label, "same_as": same_as}
    notes: dict[str, Any] = {name: note for name, note in given.items() if note}
    named = {name: present[name] for name in subjects if name in present and not owner}  # these need no store
    wanted = [subject for subject in subjects if not (subject in named and notes)]
    found, problems = _new_entries(wanted, settings, named, everything=not subjects)
    owners = {way.id: bug.id for bug in present.values() for way in bug.ways}
    bugs = dict(named)
    for new, stored in found:
        name = owner or owners.get(new.id, new.id)
        if not (entry := bugs.get(name) or present.get(name)):
            bugs[name] = new
        elif problem := _why_not(new, entry, owners):
            problems.append(problem)
        elif ways := _news_for(entry, new, stored, asked=bool(subjects)):
            bugs[name] = entry.with_ways_of(dataclasses.replace(new, ways=ways))
        elif subjects:
            bugs[name] = entry
    bugs = {name: dataclasses.replace(bug, **notes) for name, bug in bugs.items()}
    if bugs:
        add_to_baseline(settings.baseline, bugs.values())
    for bug in bugs.values():
        before = present.get(bug.id)
        done = "added" if not before else "already there" if before.tables() == bug.tables() else "updated"
        terminal.say(f"{done}  {bug.id}  {bug.backend}: {bug.title}")
    if bugs or not problems:
        terminal.say(f"Commit {settings.baseline}." if bugs else "There is no open finding to add.")
    for problem in problems:
        complain(problem)
    save_json(json_path, {"added": [name for name in bugs if name not in present]})
    sys.exit(2 if problems else 0)


def _new_entries(
    subjects: Sequence[str], settings: Settings, optional: Container[str], everything: bool
) -> tuple[list[tuple[Entry, bool]], list[str]]:
    """Each with whether it is from the store; and why any subject has none. A bad one spoils no other."""
    from difftest.cli.shared import named_findings
    from difftest.findings.entry import Entry
    from difftest.findings.finding import FIXED

    findings, entries, problems = [], [], []
    for group in [[]] if everything else [[subject] for subject in subjects]:
        try:
            findings += list(named_findings(group, settings))
        except InvalidInput as error:
            if not any(subject in optional for subject in group):
                problems.append(str(error))
    for finding, stored in findings:
        try:
            if stored and finding.status == FIXED:
                raise InvalidInput(f"{finding.id} passed in the last run. Add only bugs that still fail.")
            entries.append((Entry.of(finding), stored))
        except InvalidInput as error:
            problems.append(str(error))
    return entries, problems


def _news_for(entry: Entry, new: Entry, stored: bool, asked: bool) -> tuple[Finding, ...]:
    """A report may be older than the entry. Unasked, the entry follows only a case that has moved."""
    cases = {way.id: way.case for way in entry.ways}
    return tuple(
        way for way in new.ways if way.id not in cases or (stored and (asked or way.case != cases[way.id]))
    )


def _why_not(new: Entry, entry: Entry, owners: Mapping[str, str]) -> str | None:
    if new.backend != entry.backend:
        return (
            f"{new.id} is of {new.backend}, and {entry.id} of {entry.backend}. Use --same-as instead of --to."
        )
    for way in new.ways:
        if owners.get(way.id, entry.id) != entry.id:
            return (
                f"{way.id} is already in the entry {owners[way.id]}. Delete it there first, or use --same-as."
            )
    return None


@baseline.command()
@click.option("--dry-run", is_flag=True, help="Say what would go, and leave the file as it is.")
@baseline_option
@backend_options
@json_option
def prune(dry_run: bool, json_path: Path | None, **flags: Any) -> None:
    """Run each entry's own case, and remove the entries that are fixed.

    With -b, only that backend's entries are tried. Exits 2 if an entry could not be tried.
    """
    from difftest.cli.shared import complain, save_json, session_from
    from difftest.findings.baseline import add_to_baseline, read_baseline, remove_from_baseline
    from difftest.reporting.console import Terminal

    session, terminal = session_from(flags), Terminal()
    settings = session.settings
    if not settings.baseline.exists():
        raise InvalidInput(
            f"There is no {settings.baseline}. Pass --baseline, or run `difftest baseline add`."
        )
    bugs = read_baseline(settings.baseline)
    results, problems = _try_entries(bugs, session, only_named=bool(flags["backend"]))
    fixed, shortened = [], []
    for bug in (bug for bug in bugs if bug.id in results):
        left = [way for way, result in zip(bug.ways, results[bug.id], strict=True) if not result.is_gone]
        if not left:
            fixed.append(bug.id)
        elif len(left) < len(bug.ways):
            shortened.append(bug.with_only(left))
        for result in results[bug.id]:
            if result.verdict.passed or result.verdict.failed:
                terminal.say(*_pruning_line(bug, result, dry_run))
            else:
                reason = result.verdict.reason
                problems.append(
                    f"{result.finding.id} was not judged: {reason}. If that is for good, delete its entry."
                )
    if shortened and not dry_run:
        add_to_baseline(settings.baseline, shortened)
    if fixed and not dry_run:
        remove_from_baseline(settings.baseline, fixed)
    if not bugs:
        terminal.say(f"{settings.baseline} has no entries.")
    for problem in problems:
        complain(problem)
    save_json(json_path, {"fixed": fixed, "kept": [bug.id for bug in bugs if bug.id not in fixed]})
    sys.exit(2 if problems else 0)


def _pruning_line(bug: Entry, result: Recheck, dry_run: bool) -> tuple[str, str]:
    """With its style."""
    from difftest.case import describe
    from difftest.judging.wording import symptom

    way = f" (its way with {describe(result.finding.case)})" if bug.ways[1:] else ""
    what = f"{bug.id}  {bug.backend}: {bug.title}{way}"
    if result.remainder:
        return f"partly fixed ({describe(result.remainder)} still fails), kept  {what}", "yellow"
    if result.is_gone:
        return f"fixed, {'would be removed' if dry_run else 'removed'}  {what}", "green"
    if result.shows:
        return f"still fails  {what}", ""
    return f"fails in another way ({symptom(result.verdict)}), kept  {what}", "yellow"


def _try_entries(
    bugs: Sequence[Entry], session: Session, only_named: bool
) -> tuple[dict[str, list[Recheck]], list[str]]:
    """The results by id, and why any entry has none."""
    from difftest.backends.catalogue import listing_of
    from difftest.campaign.recheck import recheck_entry
    from difftest.runtime import launches

    settings = session.settings
    results: dict[str, list[Recheck]] = {}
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
