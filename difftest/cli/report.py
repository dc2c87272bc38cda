"""`difftest report` and `difftest merge`: the commands that work on stores and run no backend."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import click

from difftest.cli.options import Decorator, json_option, state_option


def _file_option(name: str, what: str) -> Decorator:
    path = click.Path(path_type=Path, dir_okay=False)
    return click.option(f"--{name}", f"{name}_path", metavar="FILE", type=path, help=what)


@click.command()
@_file_option("html", "Write one page that works offline.")
@_file_option("junit", "Write JUnit XML.")
@_file_option("markdown", "Write a summary for a CI job's page.")
@json_option
@state_option
def report(
    html_path: Path | None,
    junit_path: Path | None,
    markdown_path: Path | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Sum up the stored runs, with what is new first.

    Exits 0 whatever they found.
    """
    from difftest.campaign.setup import limits_of
    from difftest.cli.shared import save_json, session_from
    from difftest.files import write_text
    from difftest.findings.facts import title
    from difftest.findings.store import Store
    from difftest.reporting.console import Terminal
    from difftest.reporting.digest import FIXED_EARLIER, digest_of
    from difftest.reporting.junit import junit
    from difftest.reporting.page import page
    from difftest.reporting.summary import summary

    settings, terminal = session_from(flags).settings, Terminal()
    with Store(settings.state, create=False) as store:
        history = store.history()
    digest = digest_of(history)
    terminal.say(f"{_count(len(history.runs), 'run')}: {digest.headline}", "bold")
    for entry in digest.entries:
        if entry.group != FIXED_EARLIER:
            terminal.say(f"{entry.group:16}{entry.finding.id}  {title(entry.finding)}")
    for name, problem in digest.problems.items():
        terminal.say(f"{'not tested':16}{name}: {problem}", "yellow")
    for path, render in (
        (html_path, lambda: page(digest, history.declarations, limits_of(settings))),
        (junit_path, lambda: junit(digest)),
        (markdown_path, lambda: summary(digest)),
    ):
        if path:
            write_text(path, render())
            terminal.say(f"Wrote {path}", "dim")
    save_json(json_path, digest.to_dict())


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@json_option
@state_option
def merge(folders: tuple[Path, ...], json_path: Path | None, **flags: Any) -> None:
    """Join the state folders of separate jobs into this one, with one finding per bug.

    Name all the jobs of a night in one command. Merging a folder again changes nothing.
    """
    from difftest.cli.shared import save_json, session_from
    from difftest.findings import merge as merging
    from difftest.findings.facts import title
    from difftest.findings.store import FILE_NAME, Store
    from difftest.reporting.console import Terminal
    from difftest.reporting.digest import digest_of

    settings, terminal = session_from(flags).settings, Terminal()
    with contextlib.ExitStack() as stack:
        paths = dict.fromkeys(folder.parent if folder.name == FILE_NAME else folder for folder in folders)
        sources = [stack.enter_context(Store(path, create=False)) for path in paths]
        store = stack.enter_context(Store(settings.state))
        merged = merging.merge(store, sources)
        digest = digest_of(store.history())
    for finding in merged.findings:
        terminal.say(f"{finding.status:16}{finding.id}  {title(finding)}")
    terminal.say(f"Added {_count(merged.runs, 'run')} to {settings.state}: {digest.headline}.", "bold")
    save_json(json_path, {"added_runs": merged.runs, **digest.to_dict()})


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' if number != 1 else ''}"
