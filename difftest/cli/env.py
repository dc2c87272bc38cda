"""`difftest env`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from difftest.cli.options import json_option, state_option

names_argument = click.argument("names", metavar="NAME...", nargs=-1, required=True)


@click.group()
def env() -> None:
    """Manage side environments for converters that need old libraries."""


@env.command()
@names_argument
@state_option
def create(names: tuple[str, ...], **flags: Any) -> None:
    """Install environments from their pinned recipes, once per user."""
    from difftest.cli.shared import notify
    from difftest.reporting.console import Terminal
    from difftest.runtime.environments import side
    from difftest.runtime.environments.recipes import find_recipe

    for recipe in [find_recipe(name) for name in names]:
        side.create(recipe, notify)
        Terminal().say(f"{recipe.name} is ready in {side.location(recipe)}", "green")
        if recipe.note:
            Terminal().say(recipe.note)


@env.command("list")
@state_option
@json_option
def list_environments(json_path: Path | None, **flags: Any) -> None:
    """List the recipes, and the interpreters named in the settings."""
    from difftest.cli.shared import save_json, session_from
    from difftest.reporting.console import Terminal
    from difftest.runtime.environments import side
    from difftest.runtime.environments.cache import cache_dir
    from difftest.runtime.environments.recipes import RECIPES

    entries = {}
    for name, recipe in RECIPES.items():
        made = side.existing(recipe)
        status = "ready" if made else f"needs: difftest env create {name} ({recipe.size})"
        entries[name] = {"holds": recipe.summary, "status": status, "python": made.python if made else None}
    for name, python in session_from(flags).settings.environments.items():
        entries[name] = {"holds": python, "status": "named in the settings", "python": python}
    terminal = Terminal()
    rows = [(name, str(entry["holds"]), str(entry["status"])) for name, entry in entries.items()]
    terminal.console.print(terminal.table(("environment", "holds", "status"), rows))
    terminal.say(f"\nKept in {cache_dir()}", "dim")
    save_json(json_path, {"environments": entries})


@env.command()
@names_argument
@state_option
def remove(names: tuple[str, ...], **flags: Any) -> None:
    """Delete environments that `create` made."""
    from difftest.cli.shared import notify
    from difftest.reporting.console import Terminal
    from difftest.runtime.environments import side
    from difftest.runtime.environments.recipes import find_recipe

    for recipe in [find_recipe(name) for name in names]:
        removed = side.remove(recipe, notify)
        Terminal().say(f"Removed {recipe.name}." if removed else f"{recipe.name} had not been created.")
