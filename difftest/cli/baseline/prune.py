"""`difftest baseline prune`."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.baseline.record import record_good_news
from difftest.cli.options import backend_options, baseline_option, json_option
from difftest.errors import DifftestError, InvalidInput

if TYPE_CHECKING:
    from difftest.campaign.recheck import Recheck
    from difftest.campaign.session import Session
    from difftest.findings.entry import Entry
    from difftest.runtime.runner import Runner
    from difftest.settings import Settings


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would go, and leave the file as it is.")
@baseline_option
@backend_options
@json_option
def prune(dry_run: bool, json_path: Path | None, **flags: Any) -> None:
    """Run each entry's own case, and remove the entries that are fixed.

    It also records the cases that have got better. With -b, only that backend's entries are tried.
    Exits 2 if an entry could not be tried.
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

    def record(runner: Runner, tried: list[Recheck]) -> None:
        if not dry_run:
            record_good_news(settings.baseline, runner, tried)

    results, problems = _try_entries(bugs, session, bool(flags["backend"]), record)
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
    bugs: Sequence[Entry], session: Session, only_named: bool, then: Callable[[Runner, list[Recheck]], None]
) -> tuple[dict[str, list[Recheck]], list[str]]:
    """The results by id, and why any entry has none. `then` is called while each backend is warm."""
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
                results.update(tried := {bug.id: recheck_entry(bug, bugs, runner) for bug in own})
                then(runner, [result for ways in tried.values() for result in ways])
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
                ""
                if listing_of(name)
                else " A baseline never names code to run: name its adapter with -b, or its --command."
            )
            problems.append(f"The entries of {name} were not tried.{remedy}")
    return results, problems
