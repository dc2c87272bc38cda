"""`difftest diff`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import backend_options, json_option, named_backends
from difftest.cli.run import DEFAULT_SECONDS, max_time_option

if TYPE_CHECKING:
    from difftest.campaign.outcomes.diff import Difference


@click.command()
@click.option(
    "--base",
    metavar="NAME==VERSION|NAME@PATH",
    multiple=True,
    help="The release or checkout to compare with.",
)
@click.option("--base-command", metavar="TEXT", help="The program to compare with, written as for --command.")
@click.option("--max-cases", metavar="N", help="Cases per backend. Lifts the default time limit.")
@max_time_option
@click.option("--seed", metavar="N", help="Repeat an earlier comparison.  [default: a new one each time]")
@click.option("--workers", metavar="N", help="With 1, the two sides take turns.  [default: 2]")
@click.option("--where", metavar="CONDITION", multiple=True, help="Compare only such cases.")
@click.option(
    "--markdown",
    "markdown_path",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Also write a summary for a pull request.",
)
@backend_options
@json_option
def diff(
    base: tuple[str, ...],
    base_command: str | None,
    markdown_path: Path | None,
    json_path: Path | None,
    **flags: Any,
) -> None:
    """Show what a branch or a release changes, on the same fresh cases.

    Compares what is installed, or what --with names, with --base; or --command with --base-command. Exits 1
    if a case is broken, is newly refused, or fails in another way.
    """
    from difftest.backends.specs import Command
    from difftest.campaign.outcomes.sides import compare_releases
    from difftest.cli.shared import complain, notify, save_json, session_from
    from difftest.files import write_text
    from difftest.findings.outcome import Change
    from difftest.reporting import differences
    from difftest.reporting.console import Terminal

    session, terminal = session_from(flags), Terminal()
    specs, settings = named_backends(session.settings), session.settings
    if not (base or base_command):
        raise click.UsageError(
            "Say what to compare with: --base for a package, or --base-command for a program."
        )
    if base_command and specs[1:]:
        raise click.UsageError("--base-command stands for one backend. Name only that one.")
    program = None if base_command is None else Command.parse(base_command)
    lenient = settings.max_time is None and settings.max_cases is None
    session = session.changed(
        seed=settings.seed_or_random(), max_time=DEFAULT_SECONDS if lenient else settings.max_time
    )
    against = ", ".join(filter(None, (*base, base_command)))
    terminal.say(
        f"difftest diff: against {against}, seed {session.settings.seed}",
        "bold",
    )

    def on_found(backend: str, difference: Difference) -> None:
        if difference.change in (Change.CHANGED, Change.PARTLY_FIXED):
            return  # it may yet turn out to be a part of another difference
        notify(f"found  {backend}: {differences.headline(difference)}")

    result = compare_releases(session, specs, base, program, lenient, on_found)
    try:
        save_json(json_path, result.to_dict())
        if markdown_path:
            write_text(markdown_path, differences.markdown(result))
    finally:  # neither may cost the other
        differences.show(terminal, result)
    for error in filter(None, (backend.error for backend in result.backends.values())):
        complain(error)
    sys.exit(result.exit_status)
