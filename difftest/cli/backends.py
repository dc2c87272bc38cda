"""`difftest backends`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difftest.cli.options import json_option, state_option

if TYPE_CHECKING:
    from difftest.settings import Settings


def _survey(settings: Settings) -> dict[str, dict[str, Any]]:
    from difftest.backends.catalogue import listings, registered
    from difftest.runtime.environments.choose import availability

    survey = {}
    for name, listing in listings().items():
        available, words = availability(listing, settings.environments)
        survey[name] = {
            "route": listing.route,
            "available": available,
            "where" if available else "install": words,
        }
    for name, adapter in registered().items():
        survey.setdefault(name, {"route": adapter, "available": True, "where": "this environment"})
    return survey


def installed_backends(settings: Settings) -> tuple[tuple[str, ...], list[str]]:
    """The backends that can run, and those that cannot."""
    survey = _survey(settings)
    return tuple(name for name in survey if survey[name]["available"]), [
        name for name in survey if not survey[name]["available"]
    ]


@click.command()
@state_option
@json_option
def backends(json_path: Path | None, **flags: Any) -> None:
    """List what can run here, and how to get the rest."""
    from difftest.cli.shared import save_json, session_from
    from difftest.reporting.console import Terminal

    survey, terminal = _survey(session_from(flags).settings), Terminal()
    rows = [
        (
            name,
            entry["route"],
            f"ready in {entry['where']}" if entry["available"] else f"needs: {entry['install']}",
        )
        for name, entry in survey.items()
    ]
    terminal.console.print(terminal.table(("backend", "route", "status"), rows))
    if any('".[' in entry.get("install", "") for entry in survey.values()):
        terminal.say(
            "\nRun pip commands in a clone of difftest. Without one, write lstm-difftest for the dot.", "dim"
        )
    save_json(json_path, {"backends": survey})
