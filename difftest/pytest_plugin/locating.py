"""Tell another process how to import an adapter that pytest has imported in its own way."""

from __future__ import annotations

import ast
import inspect
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from difftest.backends.adapter import Convert
from difftest.backends.specs import with_files_from
from difftest.errors import BackendError
from difftest.pytest_plugin.suites import ModelSuite, Suite


def locate_adapter(
    backend: Convert | str, suite: Suite | ModelSuite, root: Path
) -> tuple[str, tuple[str, ...]]:
    """The backend as `-b` takes it from the current folder, and the import folders that it may need."""
    added = _added_paths()
    if isinstance(backend, str):
        return _from_text(backend, suite.file, root), added
    function = inspect.unwrap(getattr(backend, "convert", backend))
    for namespace in (getattr(function, "__globals__", {}), suite.namespace):
        name = next((name for name, value in namespace.items() if value is backend), None)
        if name and namespace.get("__file__"):
            source, folders = _source(namespace)
            return f"{source}:{name}", tuple(dict.fromkeys((*added, *folders)))
    raise BackendError(
        f"A worker process cannot import {backend!r}, because it has no name at the top level of a "
        f"module. Define it there, or assign it to a variable of {suite.file.name} and pass that."
    )


def _from_text(spec: str, file: Path, root: Path) -> str:
    """A file is looked for beside the test, and then upwards, as pytest looks for conftest.py."""
    upwards = list(file.parents)
    folders = upwards[: upwards.index(root) + 1] if root in upwards else upwards
    return with_files_from(spec, folders, os.path.relpath)


def _source(namespace: Mapping[str, Any]) -> tuple[str, list[str]]:
    file, module = Path(namespace["__file__"]), str(namespace["__name__"])
    if _is_installed(file):
        return module, []
    # From the file alone, a worker cannot tell that a folder without __init__.py is a package. A file that
    # needs no package goes by its path all the same: an installed `tests` package would hide this one.
    depth = module.count(".") + (file.stem == "__init__")
    folders = list(file.parents)
    if not all((folder / "__init__.py").is_file() for folder in folders[:depth]) and _imports_relatively(
        file
    ):
        return module, [str(folder) for folder in folders[depth : depth + 1]]
    return os.path.relpath(file), []


def _imports_relatively(file: Path) -> bool:
    return any(
        isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(ast.parse(file.read_bytes()))
    )


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _added_paths() -> tuple[str, ...]:
    """What pytest, its `pythonpath` setting and conftest.py files have put on `sys.path`."""
    usual = {*_usual_paths(), os.path.dirname(os.path.abspath(sys.argv[0]))}
    paths = (os.path.abspath(path) for path in sys.path if isinstance(path, str))
    return tuple(dict.fromkeys(path for path in paths if path not in usual and not _is_installed(Path(path))))


@cache
def _usual_paths() -> list[str]:
    command = [sys.executable, "-c", "import sys; paths = sys.path[:]; import json; print(json.dumps(paths))"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [os.path.abspath(path) for path in json.loads(output.splitlines()[-1]) if path]
