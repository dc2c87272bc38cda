"""`difftest baseline add`."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.baseline.record import record_outcomes
from difftest.cli.options import backend_options, baseline_option, json_option
from difftest.errors import DifftestError, InvalidInput, suggest

if TYPE_CHECKING:
    from difftest.campaign.session import Session
    from difftest.findings.entry import Entry
    from difftest.findings.finding import Finding
    from difftest.settings import Settings


@click.command()
@click.argument("subjects", metavar="[ID or DIR]...", nargs=-1)
@click.option(
    "--reason", metavar="TEXT", default="", help="Its cause, or why it is accepted. Reports quote it."
)
@click.option("--link", metavar="URL", default="", help="Where it is tracked upstream.")
@click.option(
    "--label",
    type=click.Choice(["bug", "missing feature", "deprecated route", "negligible"]),
    help="What its report should call it.",
)
@click.option(
    "--status",
    type=click.Choice(["not filed", "filed", "confirmed", "fixed", "rejected"]),
    help="What has become of its report upstream.",
)
@click.option("--same-as", metavar="ID", help="An entry with the same cause. One report then covers both.")
@click.option(
    "--to", "owner", metavar="ID", help="Add them to this entry, as more ways in which its bug shows."
)
@baseline_option
@backend_options
@json_option
def add(
    subjects: tuple[str, ...],
    reason: str,
    link: str,
    label: str | None,
    status: str | None,
    same_as: str | None,
    owner: str | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Accept findings, or exported reports, as known bugs.

    With no argument, adds every open finding. Name an entry again to change what is said of it, or
    with no flag to bring its case and trigger up to date. It also records the outcomes that they explain.
    """
    from difftest.cli.shared import complain, save_json, session_from
    from difftest.findings.baseline import add_to_baseline, read_baseline
    from difftest.findings.facts import printable
    from difftest.reporting.console import Terminal

    session, terminal = session_from(flags), Terminal()
    settings = session.settings
    present = {bug.id: bug for bug in read_baseline(settings.baseline)}
    for name in filter(None, (same_as, owner)):
        if name not in present:
            raise InvalidInput(
                f"{settings.baseline} has no entry {name!r}. Add that first. {suggest(name, present)}"
            )
    if owner and not subjects:
        raise click.UsageError(f"Name the findings to add, as in: difftest baseline add ID --to {owner}")
    given = {
        "reason": printable(reason),
        "link": printable(link),
        "label": label,
        "status": status,
        "same_as": same_as,
    }
    notes: dict[str, Any] = {name: note for name, note in given.items() if note}
    named = {name: present[name] for name in subjects if name in present and not owner}  # these need no store
    wanted = [subject for subject in subjects if not (subject in named and notes)]
    found, problems = _new_entries(wanted, settings, named, everything=not subjects)
    owners = {way.id: bug.id for bug in present.values() for way in bug.ways}
    bugs = dict(named)
    for new, stored in (pair for pair in found if not pair[0].ways[0].regression):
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
    written = {way.id for bug in bugs.values() for way in bug.ways}
    accepted = [
        (way, stored) for new, stored in found for way in new.ways if way.regression or way.id in written
    ]
    files = [settings.baseline] if bugs else []
    for backend in dict.fromkeys(way.backend for way, _ in accepted):
        own = [(way, stored) for way, stored in accepted if way.backend == backend]
        chosen = session.for_finding(own[0][0], flags["backend"], own[0][1])
        try:
            note = printable(f"{reason} {link}").strip()
            files.append(_record_for([way for way, _ in own], owners, chosen, note))
        except DifftestError as error:
            text = f"The outcomes of {backend} were not recorded. {error}"
            if any(way.regression for way, _ in own):  # only the record can accept it
                problems.append(text)
            else:
                terminal.say(f"{text} `difftest baseline record -b BACKEND` records them.", "yellow")
    if files or not problems:
        names = " and ".join(map(str, dict.fromkeys(files)))
        terminal.say(f"Commit {names}." if files else "There is no open finding to add.")
    for problem in problems:
        complain(problem)
    save_json(json_path, {"added": [name for name in bugs if name not in present]})
    sys.exit(2 if problems else 0)


def _record_for(ways: list[Finding], present: Container[str], session: Session, note: str) -> Path:
    """Of the cases that have changed, it accepts those of the regressions and of the ways that are new."""
    from difftest.cli.shared import needs_backend

    if not session.settings.backend:
        raise needs_backend(ways[0])
    changed = {case for way in ways if way.regression for case in way.regression.cases}
    entered = [way for way in ways if not way.regression]
    new = [way for way in entered if way.id not in present]
    return record_outcomes(
        session,
        session.settings.backend[0],
        lambda judged, change: judged.case in changed or any(map(judged.is_part_of, new)),
        only=(ways[0].backend, entered),
        notes=dict.fromkeys(changed, note),
    )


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
