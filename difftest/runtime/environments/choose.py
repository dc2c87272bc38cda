"""From `--env` and `--with` to the `Environment` that a backend runs in."""

from __future__ import annotations

import dataclasses
import os
import shutil
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from difftest.backends.catalogue import Listing, listing_of
from difftest.errors import DifftestError, InvalidInput, suggest
from difftest.runtime.environments import side
from difftest.runtime.environments.cache import Notify
from difftest.runtime.environments.environment import Environment
from difftest.runtime.environments.overlays import lay_over, provides
from difftest.runtime.environments.pythons import ask, python_in
from difftest.runtime.environments.recipes import RECIPES

OLDEST_PYTHON = Version("3.10")


def choose_environment(
    spec: str, name: str | None, requests: Sequence[str], interpreters: Mapping[str, str], notify: Notify
) -> Environment:
    """Where the backend `spec` runs, given --env, --with and the interpreters named in the settings."""
    name = _name_for(spec, name, bool(requests), interpreters)
    base = Environment() if name is None else _named(name, interpreters)
    environment = lay_over(base, requests, notify)
    added = [folder for folder in environment.overlays if folder not in base.overlays]
    if base.note and provides(added, RECIPES[str(name)].noted_module):
        return dataclasses.replace(environment, note="")  # what the note is about has been replaced
    return environment


def availability(listing: Listing, interpreters: Mapping[str, str]) -> tuple[bool, str]:
    """Whether a backend can run, and either where or the command that would install it."""
    if listing.requirement and _rules_out_installed(Requirement(listing.requirement)):
        return False, f'pip install "{listing.requirement}"'
    if listing.program and not shutil.which(listing.program):
        return False, f"install {listing.program}"
    if listing.is_importable:
        return True, "this environment"
    name = listing.environment
    if name in interpreters or (name in RECIPES and side.existing(RECIPES[name])):
        return True, f"the {name} environment"
    return False, f"difftest env create {name}" if name in RECIPES else listing.install


def _name_for(spec: str, name: str | None, overlaid: bool, interpreters: Mapping[str, str]) -> str | None:
    listing = listing_of(spec)
    if not (listing and (needed := listing.environment)) or name in interpreters:
        return name
    if name is None:
        return None if listing.is_importable else needed
    # A backend asked for in the base of its environment gets the rest too, unless --with may bring that.
    recipe = RECIPES.get(needed)
    if recipe and recipe.base and name == recipe.base.name and (side.existing(recipe) or not overlaid):
        return needed
    return name


def _rules_out_installed(requirement: Requirement) -> bool:
    try:
        return not requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:  # such as a source build on the path
        return False


def _named(name: str, interpreters: Mapping[str, str]) -> Environment:
    if name in interpreters:
        return _own(name, interpreters[name])
    if name in RECIPES:
        recipe = RECIPES[name]
        if environment := side.existing(recipe):
            return environment
        raise DifftestError(
            f"The {name} environment ({recipe.summary}) has not been created. "
            f"Run `difftest env create {name}` ({recipe.size}), or name a Python of your own with --env."
        )
    if os.path.dirname(name) or os.path.exists(name) or (name.startswith("python") and shutil.which(name)):
        return _own(name, name)
    raise InvalidInput(
        f"There is no environment {name!r}. {suggest(name, [*interpreters, *RECIPES])} "
        "--env also takes the path of a Python."
    )


def _own(name: str, given: str) -> Environment:
    path = Path(os.path.expanduser(given))
    found = shutil.which(str(python_in(path) if path.is_dir() else path))
    # Not resolved: the link in a virtual environment is what selects its packages.
    python = os.path.abspath(found or path)
    interpreter = ask(python)
    where = python if name == given else f"{python} (the environment {name})"
    if interpreter is None:
        raise InvalidInput(f"{where} is no Python that runs. Name an interpreter or a virtual environment.")
    if Version(interpreter.version) < OLDEST_PYTHON:
        raise InvalidInput(f"{where} is Python {interpreter.version}. Use {OLDEST_PYTHON} or newer.")
    if not interpreter.has_numpy:
        raise InvalidInput(f"{where} lacks NumPy, which a worker needs. Run `{python} -m pip install numpy`.")
    return Environment(python, name)
