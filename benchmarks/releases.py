"""This checkout and the last release, each run through its own command line."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import grouping_faults, watched

LAST_RELEASE = "03fb3ab"
CHECKOUT = Path(__file__).parent.parent


def _git(*arguments: str) -> bytes:
    process = subprocess.run(["git", *arguments], cwd=CHECKOUT, stdout=subprocess.PIPE)
    if process.returncode:
        sys.exit(f"This benchmark needs commit {LAST_RELEASE}. Run it in a clone with the whole history.")
    return process.stdout


def released_file(name: str) -> str:
    return _git("show", f"{LAST_RELEASE}:{name}").decode()


@contextlib.contextmanager
def both_releases() -> Iterator[tuple[Path, Path]]:
    """Their folders, the earlier first."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=_git("archive", LAST_RELEASE), check=True)
        for module in (grouping_faults, watched):
            shutil.copy(str(module.__file__), Path(folder, "benchmarks"))
        yield Path(folder), CHECKOUT


def start_difftest(
    release: Path,
    folder: Path,
    *arguments: object,
    variables: Mapping[str, str] | None = None,
    module: Sequence[object] = ("difftest",),
) -> subprocess.Popen[bytes]:
    """Its store stays in `folder`."""
    return subprocess.Popen(
        [sys.executable, "-m", *map(str, (*module, *arguments, "--state", folder / "state"))],
        cwd=release,
        env={
            **os.environ,
            **(variables or {}),
            "DIFFTEST_CACHE_DIR": str(folder / "cache"),
            "PYTHONPATH": str(release),
            "OPENBLAS_NUM_THREADS": "1",
        },
        stdout=subprocess.DEVNULL,
    )


def run_difftest(
    release: Path, folder: Path, *arguments: object, variables: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """One command's JSON."""
    result = folder / "result.json"
    status = start_difftest(release, folder, *arguments, "--json", result, variables=variables).wait()
    if status not in (0, 1):
        raise RuntimeError(f"difftest {arguments[0]} exited with {status} in {release}.")
    return dict(json.loads(result.read_text()))
