"""Helpers that several test files use."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest
from click.testing import CliRunner

from difftest.case.kinds import Choice
from difftest.case.space import expressible
from difftest.cli import main
from difftest.runtime.environments import side
from difftest.runtime.environments.choose import choose_environment
from difftest.runtime.environments.recipes import RECIPES
from difftest.runtime.pool import Pool
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits, Target
from tests import clock

ROOT = Path(__file__).parent.parent


def everything_in(source):
    """As `supports`: all that a source can express."""
    space = expressible(source)
    return {name: space.values(name) for name, axis in space.live_axes.items() if isinstance(axis, Choice)}


EVERYTHING = everything_in("pytorch")


@contextlib.contextmanager
def started(backend, env=None, overlays=(), limits=None):
    """A runner with one warm worker. `overlays` are --with arguments."""
    environment = choose_environment(backend, env, list(overlays), {}, print)
    with Pool(1, limits or Limits()) as pool:
        yield Runner(pool, Target(backend, environment)).start()


def needs(environment):
    """A mark for a test in a side environment that `./dev slow` does not create, since it is gigabytes."""
    missing = side.existing(RECIPES[environment]) is None
    return pytest.mark.skipif(missing, reason=f"Run `difftest env create {environment}`.")


def verdicts(backend, cases, **how):
    with started(backend, **how) as runner:
        return [runner.verdict(case) for case in cases]


def copy_source(folder):
    """What a build needs of the working copy. Building in place would leave files in it."""
    for name in ("difftest", "strategies"):
        shutil.copytree(
            ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def difftest_command(*arguments):
    return [
        sys.executable,
        "-m",
        "tests.clock" if clock.FOLDER in os.environ else "difftest",
        *map(str, arguments),
    ]


def difftest(*arguments, cwd, variables=None):
    """Run the command line. A new process costs a second, so it gets one only for another import path."""
    if "PYTHONPATH" in (variables or {}):
        variables = {**os.environ, **variables}
        return subprocess.run(
            difftest_command(*arguments), cwd=cwd, env=variables, capture_output=True, text=True
        )
    runner = CliRunner()
    runner.mix_stderr = False  # click 8.1 mixes it into stdout by default
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(cwd)
        result = runner.invoke(main, list(map(str, arguments)), env=variables, catch_exceptions=False)
    return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)


def difftest_json(*arguments, cwd, **keywords):
    """The finished process, and what it wrote to --json."""
    path = Path(cwd, "result.json")
    path.unlink(missing_ok=True)
    process = difftest(*arguments, "--json", path, cwd=cwd, **keywords)
    assert path.exists(), process.stdout + process.stderr
    return process, json.loads(path.read_text())


def quick(examples=100):
    """Settings for a property test that is the same in every run."""
    return hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )


def own_backend(name):
    """How -b names one of the backends of unruly.py."""
    return f"{ROOT}/tests/unruly.py:{name}"


def planted_backend(*faults):
    return f"{ROOT}/benchmarks/faults.py:backends.{'_'.join(faults) or 'Correct'}"


def lost(old, new, path=""):
    """Where `new` lacks or changes what `old` holds. It may hold more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old for place in lost(old[key], new.get(key, ...), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for pair in zip(old, new, strict=True) for place in lost(*pair, f"{path}[]")]
    return [] if old == new else [path]
