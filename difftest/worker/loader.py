"""Find a backend by its built-in name, entry point, `file.py:function`, `module:function` or command."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Container, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from difftest.backends import adapter
from difftest.backends.adapter import Backend, backend
from difftest.backends.catalogue import (
    EXPORTER_LISTINGS,
    Listing,
    find_module,
    install_advice,
    listing_of,
    locate,
    remedy_for_module,
)
from difftest.backends.specs import command_in, split_via
from difftest.backends.via import routed
from difftest.errors import BackendError, suggest
from difftest.programs.command import command_backend


def load_backend(spec: str | Backend, listing: Listing | None = None) -> Backend:
    """A worker is given the `listing`, since a side environment lacks the entry points."""
    if not isinstance(spec, str):
        return _as_backend(spec, repr(spec))
    listing = listing or listing_of(spec)
    own, exporter = split_via(listing.adapter if listing else locate(spec))
    command = command_in(own)
    found = command_backend(command) if command else _as_backend(_imported(spec, own, listing), spec)
    if not exporter:
        return found
    first = EXPORTER_LISTINGS[exporter]
    for module in first.modules:
        if not find_module(module):
            raise BackendError(f"--via {exporter} needs {module}. {install_advice(first.install)}")
    return routed(exporter, _imported(f"--via {exporter}", first.adapter, first), found)


def _imported(spec: str, located: str, listing: Listing | None) -> Any:
    source, _, qualified_name = located.rpartition(":")
    try:
        found: Any = import_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
    except BackendError:
        raise
    except (Exception, SystemExit) as error:
        raise BackendError(_import_failure(spec, listing, source, error)) from error
    for part in qualified_name.split("."):
        if not hasattr(found, part):
            adapters = [name for name, value in vars(found).items() if isinstance(value, Backend)]
            raise BackendError(f"{source} has no backend {qualified_name!r}. {suggest(part, adapters)}")
        found = getattr(found, part)
    return found


class OverlayFinder:
    """Finds the packages of --with in their own folders, whatever an adapter puts first on the path."""

    def __init__(self, packages: Container[str], folders: Sequence[str]) -> None:
        self._packages, self._folders = packages, list(folders)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, self._folders) if name in self._packages else None
        return spec if spec and spec.origin else None


def _as_backend(found: Any, spec: str) -> Backend:
    if not callable(found):
        raise BackendError(f"{spec} is not a function. Name one decorated with @difftest.backend.")
    return found if isinstance(found, Backend) else backend(found)


def import_file(path: Path) -> ModuleType:
    """Import a file as Python would from its import root, so that its neighbours and package resolve."""
    if not path.is_file():
        raise BackendError(f"There is no file {path}. Check the path.")
    path = path.resolve()
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    name = ".".join(parts)
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    if len(parts) > 1 and all(part.isidentifier() for part in parts):
        return importlib.import_module(name)
    if name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name = f"difftest_adapter_{path.stem}"
    module_spec = importlib.util.spec_from_file_location(name, path)
    assert module_spec is not None and module_spec.loader is not None  # holds for any .py file
    module = sys.modules[name] = importlib.util.module_from_spec(module_spec)
    try:
        module_spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _import_failure(spec: str, listing: Listing | None, source: str, error: BaseException) -> str:
    problem = f"{type(error).__name__}: {error}"
    if listing:
        remedy = "See `difftest backends`." if listing.environment else install_advice(listing.install)
        return f"{spec} cannot be imported ({problem}). {remedy}"
    path = str(Path(source).resolve()) if source.endswith(".py") else f"/{source.replace('.', '/')}.py"
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(path)]
    own = [frame for frame in own if frame.filename != adapter.__file__]
    place = f"{own[-1].filename}:{own[-1].lineno}" if own else source
    remedy = f" {remedy_for_module(error.name)}" if isinstance(error, ModuleNotFoundError) else ""
    return f"{place}: {problem}\nThe backend {spec} cannot be tested until its module imports.{remedy}"
