"""Run pip or uv. Both read the user's own index settings."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from packaging.version import InvalidVersion, Version

from difftest.errors import DifftestError
from difftest.runtime.environments.cache import Notify
from difftest.runtime.environments.pythons import ask, find_python
from difftest.worker.strays import kill_marked, new_mark

_ERROR_LINES = 6
_LINE_WIDTH = 300
_CHATTER = ("[notice]", "note: ", "hint: ")
_LISTED = re.compile(r"(?:from versions|following yanked versions): ([^)\n]*)")
_LISTING_SECONDS = 600.0
INSTALL_SECONDS = 3600.0  # room for gigabytes, or for a release that is built from source


class InstallError(DifftestError):
    """pip or uv failed."""

    def __init__(self, what: str, output: str) -> None:
        lines = [line.strip()[:_LINE_WIDTH] for line in output.splitlines()]
        lines = [line for line in lines if line and not line.startswith(_CHATTER)]
        # In a failed build, the exception of the build script says more than the installer's last words.
        causes = [line for line in lines if re.match(r"\w+Error: ", line)]
        self.reason = (causes or lines or ["the installer gave no reason"])[-1]
        detail = "".join(f"\n  {line}" for line in dict.fromkeys([*causes[-1:], *lines[-_ERROR_LINES:]]))
        super().__init__(f"Cannot {what}:{detail}\nCheck the name, the version and your index settings.")


def make_virtualenv(folder: Path, version: str, notify: Notify) -> None:
    what = f"make a Python {version} environment"
    if python := find_python(version):
        notify(f"Using Python {version} at {python}")
        try:
            _run([python, "-m", "venv", str(folder)], what)
        except InstallError:  # Debian ships the part of venv that adds pip as a package of its own
            _run([python, "-m", "venv", "--clear", "--without-pip", str(folder)], what)
    elif uv := shutil.which("uv"):
        notify(f"No Python {version} on PATH, in pyenv or in conda: uv will find or download one")
        _run([uv, "venv", "--no-project", "--python", version, str(folder)], what)
    else:
        raise DifftestError(
            f"This needs Python {version}, and there is none on PATH, in pyenv or in conda. "
            "Install one, or run `pip install uv` so that difftest can download one."
        )


def install(python: str, packages: Sequence[str], *, bare: bool = False, target: Path | None = None) -> None:
    """Install for `python`: into its environment or `target`, and without dependencies if `bare`."""
    if packages:
        flags = [*(["--no-deps"] if bare else []), *(["--target", str(target)] if target else [])]
        _run([*_install_command(python), *flags, *packages], f"install {', '.join(packages)}")


def published_releases(python: str, package: str, *, prereleases: bool = False) -> list[Version]:
    """The releases of `package` that `install` can get for `python`, yanked ones too, oldest first."""
    pip = _pip(python) or [_uv(), "tool", "run", "--python", python, "pip"]
    indexes = ["--isolated", *_indexes_of_uv(python)] if _installs_with_uv(python) else []
    what = f"list releases of {package}"
    # `pip index` leaves out yanked releases. Asked for one that cannot exist, pip names them all.
    request = ["install", "--dry-run", "--no-deps", "--no-input", "--pre", *indexes, f"{package}===none"]
    output = _attempt([*pip, *request], what, _LISTING_SECONDS).stderr
    releases = set()
    for text in ",".join(_LISTED.findall(output)).split(","):
        with contextlib.suppress(InvalidVersion):  # it has no place in the order of releases
            releases.add(Version(text))
    if not releases:
        raise InstallError(what, output.replace("===none", ""))
    return sorted(release for release in releases if prereleases or not release.is_prerelease)


def _indexes_of_uv(python: str) -> list[str]:
    """As pip's flags. uv cannot list releases, but it tells where it would look, whatever set that."""
    command = [_uv(), "pip", "compile", "-", "--python", python, "--emit-index-url", "--emit-find-links"]
    lines = _run(command, "read uv's index settings").splitlines()
    return [word for line in lines if line.startswith("--") for word in line.split(maxsplit=1)]


def _installs_with_uv(python: str) -> bool:
    # An environment without pip was made by uv, so uv is the one that knows its owner's index.
    return (find_spec("pip") is None and shutil.which("uv") is not None) or not _pip(python)


def _install_command(python: str) -> list[str]:
    if not _installs_with_uv(python) and (pip := _pip(python)):
        return [*pip, "install", "--no-input", "--no-user", "--no-warn-script-location"]
    return [_uv(), "pip", "install", "--compile-bytecode", "--python", python]


def _pip(python: str) -> list[str] | None:
    interpreter = ask(python)
    if interpreter and interpreter.has_pip:
        return [python, "-m", "pip"]
    return [sys.executable, "-m", "pip", "--python", python] if find_spec("pip") else None


def _uv() -> str:
    if uv := shutil.which("uv"):
        return uv
    raise DifftestError(f"Neither pip nor uv is here. Run `{sys.executable} -m ensurepip`, or install uv.")


def _run(command: Sequence[str], what: str) -> str:
    done = _attempt(command, what, INSTALL_SECONDS)
    if done.returncode:
        raise InstallError(what, done.stderr or done.stdout)
    return done.stdout


def _attempt(command: Sequence[str], what: str, seconds: float) -> subprocess.CompletedProcess[str]:
    # With PYTHONPATH, pip would take this environment's packages as already installed in the other.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables.update({"PIP_QUIET": "0", "PIP_NO_COLOR": "1", (mark := new_mark()): "1"})  # we read its output
    try:
        return subprocess.run(
            command,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        kill_marked(mark)  # such as a compiler
        raise InstallError(what, f"It was stopped after {seconds / 60:g} minutes.") from None
