"""Which release or commit of each library this process has really imported."""

from __future__ import annotations

import ast
import contextlib
import inspect
import itertools
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import ModuleType

from difftest.backends.adapter import Backend
from difftest.backends.catalogue import EXPORTER_LISTINGS, Listing
from difftest.backends.specs import split_via
from difftest.errors import BackendError


class VersionRecorder:
    """Call it for the versions so far; an adapter may import its library only during a case."""

    def __init__(self, listing: Listing | None, backend: Backend, overlaid: list[str]) -> None:
        named = (
            (*listing.modules, *_imports_of(backend))
            if listing
            else (*_imports_of(backend), "torch", backend.declaration.source)
        )
        if exporter := split_via(backend.name)[1]:
            named += EXPORTER_LISTINGS[exporter].modules
        foreign = {*sys.stdlib_module_names, "difftest"}
        self._names = [name for name in (*named, *overlaid, "numpy") if name.partition(".")[0] not in foreign]
        self._identified: set[str] = set()
        self._versions = _declared(backend)

    def __call__(self) -> dict[str, str]:
        for name in self._names:
            if (module := _outermost(name)) and module.__name__ not in self._identified:
                self._identified.add(module.__name__)
                self._versions.update(_identify(module))
        return {**self._versions, "python": platform.python_version()}


def _declared(backend: Backend) -> dict[str, str]:
    try:
        versions = backend.versions() if callable(backend.versions) else backend.versions
        return {str(name): str(version).strip() for name, version in versions.items()}
    except Exception as error:
        raise BackendError(
            f"The versions of {backend.name} cannot be read: {error}\n"
            "Give a dict such as {'my-runtime': '1.2'}, or a function that returns one."
        ) from error


def _outermost(name: str) -> ModuleType | None:
    """The first imported package on the way to `name` that has a file, as a namespace package has not."""
    parents = map(sys.modules.get, itertools.accumulate(name.split("."), "{}.{}".format))
    return next((module for module in parents if getattr(module, "__file__", None)), None)


def _imports_of(backend: Backend) -> list[str]:
    try:
        tree = ast.parse(inspect.getsource(sys.modules[backend.convert.__module__]))
    except (AttributeError, KeyError, OSError, TypeError):
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return [name for name in names if name.partition(".")[0] not in ("pytest", "hypothesis")]


def _identify(module: ModuleType) -> dict[str, str]:
    """Go by where the module was loaded from: metadata found by name may be a shadowed copy's."""
    file = Path(str(module.__file__))
    root = file.parents[module.__name__.count(".") + (file.stem == "__init__")]
    commit = _commit(file)
    distribution = None if commit else _distribution(root, file.relative_to(root).as_posix(), module.__name__)
    if distribution:
        return {distribution.metadata["Name"]: distribution.version}
    version = getattr(module, "__version__", "")
    parts = [version if isinstance(version, str) else "", commit]
    return {module.__name__.partition(".")[0]: " ".join(filter(None, parts))} if any(parts) else {}


def _distribution(root: Path, relative_file: str, name: str) -> metadata.Distribution | None:
    for distribution in metadata.distributions(path=[str(root)]):
        record = distribution.read_text("RECORD")
        if record is None:
            if name in (distribution.read_text("top_level.txt") or "").split():
                return distribution
        elif f"\n{relative_file}," in "\n" + record:
            return distribution
    return None


def _commit(file: Path) -> str:
    """The commit of the checkout that tracks `file`, if there is one."""
    if "site-packages" in file.parts:
        return ""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(file.parent), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.strip()

    with contextlib.suppress(OSError, subprocess.SubprocessError):
        git("ls-files", "--error-unmatch", file.name)
        dirty = ", dirty" if git("status", "--porcelain", "--untracked-files=no") else ""
        return f"(commit {git('rev-parse', '--short=12', 'HEAD')}{dirty})"
    return ""
