"""Find interpreters on this machine, and ask them what they are."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_SECONDS_TO_ANSWER = 60
_QUESTION = """
import json, sys, sysconfig
from importlib.util import find_spec
print(json.dumps({
    "version": "%d.%d" % sys.version_info[:2],
    "build": "%s-%s" % (sysconfig.get_config_var("SOABI"), sysconfig.get_platform()),
    "has_pip": bool(find_spec("pip")),
    "has_numpy": bool(find_spec("numpy")),
    "path": [folder for folder in sys.path if folder],
}))
"""


@dataclass(frozen=True)
class Interpreter:
    version: str  # such as "3.10"
    build: str  # equal where the same wheels fit
    has_pip: bool
    has_numpy: bool
    path: list[str]


def ask(python: str | Path) -> Interpreter | None:
    """What `python` says of itself, or None if it is no working Python 3."""
    try:
        answer = subprocess.run(
            [python, "-c", _QUESTION],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_TO_ANSWER,
            check=True,
        )
        return Interpreter(**json.loads(answer.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, TypeError, IndexError):
        return None


def python_in(prefix: Path) -> Path:
    """The interpreter of a virtual environment, conda environment or installation."""
    if os.name != "nt":
        return prefix / "bin" / "python"
    return prefix / "python.exe" if (prefix / "python.exe").exists() else prefix / "Scripts" / "python.exe"


def find_python(version: str) -> str | None:
    # Each is asked, since a pyenv shim is on PATH even where it refuses to run.
    return next((str(path) for path in _candidates(version) if _is_version(path, version)), None)


def _is_version(python: str | Path, version: str) -> bool:
    found = ask(python)
    return found is not None and found.version == version


def _candidates(version: str) -> Iterator[str | Path]:
    yield sys.executable
    for folder in os.get_exec_path():
        if found := shutil.which(f"python{version}", path=folder):
            yield found
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from map(python_in, sorted(pyenv.glob(f"versions/{version}.*"), reverse=True))
    yield from map(python_in, _conda_prefixes())
    yield from filter(None, map(shutil.which, ("python3", "python")))


def _conda_prefixes() -> Iterator[Path]:
    # conda, mamba and micromamba all list their environments in this file.
    listing = Path.home() / ".conda" / "environments.txt"
    if listing.is_file():
        yield from map(Path, filter(None, listing.read_text(errors="replace").splitlines()))
    for variable in ("CONDA_PREFIX", "MAMBA_ROOT_PREFIX"):
        if root := os.environ.get(variable):
            yield Path(root)
            yield from sorted(Path(root).glob("envs/*"))
