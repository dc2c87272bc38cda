"""Create, find and remove the side environments that recipes describe."""

from __future__ import annotations

from pathlib import Path

from difftest.runtime.environments.cache import Notify, build_once, cache_dir, discard, fingerprint
from difftest.runtime.environments.environment import Environment
from difftest.runtime.environments.installer import install, make_virtualenv
from difftest.runtime.environments.pythons import python_in
from difftest.runtime.environments.recipes import Recipe


def location(recipe: Recipe) -> Path:
    """Named after the pins, so that an environment made from other pins is never taken for this one."""
    pins = fingerprint(recipe.python, recipe.packages, recipe.bare_packages)
    return cache_dir() / "environments" / f"{recipe.name}-{pins}"


def existing(recipe: Recipe) -> Environment | None:
    folder = location(recipe)
    if recipe.base is None:
        python = python_in(folder)  # a link, which dangles once the Python behind it is uninstalled
        return Environment(str(python), recipe.name, note=recipe.note) if python.exists() else None
    base = existing(recipe.base)
    if base is None or not folder.is_dir():
        return None
    return Environment(base.python, recipe.name, (str(folder), *base.overlays), note=recipe.note)


def create(recipe: Recipe, notify: Notify) -> None:
    """Make the environment, and the one that it lies over, unless they are there."""
    folder = location(recipe)
    if recipe.base:
        create(recipe.base, notify)
    elif folder.is_dir() and not existing(recipe):
        discard(folder, notify)

    def fill(draft: Path) -> None:
        notify(f"Creating {recipe.name} ({recipe.size}) in {folder}")
        if recipe.base is None:
            make_virtualenv(draft, recipe.python, notify)
        notify(f"Installing {', '.join(recipe.packages + recipe.bare_packages)}")
        if base := recipe.base and existing(recipe.base):
            install(base.python, recipe.bare_packages, bare=True, target=draft)
        else:
            install(str(python_in(draft)), recipe.packages)
            install(str(python_in(draft)), recipe.bare_packages, bare=True)
            _point_commands_at(folder, draft)

    build_once(folder, fill, notify)


def _point_commands_at(folder: Path, draft: Path) -> None:
    """An installed command names its interpreter by the path that it had at the time."""
    for command in python_in(draft).parent.iterdir():
        if command.is_file() and not command.is_symlink() and (text := command.read_bytes())[:2] == b"#!":
            command.write_bytes(text.replace(bytes(draft), bytes(folder)))


def remove(recipe: Recipe, notify: Notify) -> bool:
    """Remove the environment, also as made from earlier pins. Returns whether there was any."""
    folder = location(recipe)
    made = set(folder.parent.glob(f"{recipe.name}-*"))
    for path in sorted(made | {folder}):  # `folder` too, for what a killed creation left
        discard(path, notify)
    return bool(made)
