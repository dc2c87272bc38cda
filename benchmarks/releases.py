"""This checkout and an earlier release, each run through its own command line."""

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
from typing import Any, NamedTuple

from benchmarks import counted, grouping_faults
from difftest.case import Case

FIRST_RELEASE, LAST_RELEASE = "3e42eed", "03fb3ab"
CHECKOUT = Path(__file__).parent.parent
_NOTES = "converted"


class Counted(NamedTuple):
    converted: list[Case]  # one entry per conversion, in order
    findings: list[dict[str, Any]]
    cases: int  # generated ones


@contextlib.contextmanager
def both_releases(commit: str = FIRST_RELEASE) -> Iterator[tuple[Path, Path]]:
    """Their folders, the earlier first."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, stdout=subprocess.PIPE)
        if archive.returncode:
            sys.exit(f"This benchmark needs commit {commit}. Run it in a clone with the whole history.")
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        for adapters in (counted, grouping_faults):
            shutil.copy(str(adapters.__file__), Path(folder, "benchmarks"))
        yield Path(folder), CHECKOUT


def run_difftest(
    release: Path, folder: Path, *arguments: object, variables: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """One command's JSON. Its store stays in `folder`."""
    result = folder / "result.json"
    words = [*arguments, "--state", folder / "state", "--json", result]
    process = subprocess.run(
        [sys.executable, "-m", "difftest", *map(str, words)],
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
    if process.returncode not in (0, 1):
        raise RuntimeError(f"difftest {arguments[0]} exited with {process.returncode} in {release}.")
    return dict(json.loads(result.read_text()))


def run_planted(release: Path, faults: Sequence[str], folder: Path, *arguments: object) -> dict[str, Any]:
    """On a backend with these faults."""
    (folder / _NOTES).write_text("")
    variables = {counted.FAULT_NAMES: " ".join(faults), counted.CONVERTED: str(folder / _NOTES)}
    return run_difftest(release, folder, *arguments, "-b", "benchmarks.counted:counted", variables=variables)


def run_counted(release: Path, faults: Sequence[str], folder: Path, *arguments: object) -> Counted:
    document = run_planted(release, faults, folder, *arguments, "--baseline", os.devnull)
    return Counted(
        [Case.from_dict(json.loads(line)) for line in (folder / _NOTES).read_text().splitlines()],
        document["findings"],
        document["backends"]["counted"]["cases"],
    )
