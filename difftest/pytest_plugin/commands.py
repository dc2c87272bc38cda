"""The commands that a failure prints. Each works from the folder where pytest was started."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from difftest.backends.specs import flags_for
from difftest.case import Case, changed_fields
from difftest.findings.finding import Finding
from difftest.pytest_plugin.tested import Tested
from difftest.runtime.launches import import_paths
from difftest.settings import Settings, key_of, load_settings


def replay(tested: Tested, finding: Finding) -> str:
    return _with_backend(tested, ["replay", finding.id], "state")


def accept(tested: Tested, finding: Finding) -> str:
    flags = _flags(tested, load_settings(), ["state", "baseline"])
    return shlex.join(["difftest", "baseline", "add", finding.id, *flags])


def prune(tested: Tested) -> str:
    return _with_backend(tested, ["baseline", "prune"], "baseline")


def record(tested: Tested) -> str:
    return _with_backend(tested, ["baseline", "record"], "baseline")


def shrink(tested: Tested, path: Path) -> str:
    return _with_backend(tested, ["shrink", os.path.relpath(path)], "state", "baseline", "require")


def script(report: Path) -> str:
    return shlex.join(["python", os.path.relpath(report / "repro.py")])


def one_case(tested: Tested, case: Case, required: Iterable[str]) -> str:
    """This one needs no state folder, so it can be copied from a CI log."""
    flags = _flags(tested, load_settings(), ["env", "overlays", "timeout", "max_memory"], "--difftest-")
    flags += [f"--difftest-require={condition}" for condition in required]
    if tested.config.getoption("importmode") != "prepend":
        flags.append(f"--import-mode={tested.config.getoption('importmode')}")
    text = json.dumps(changed_fields(case), separators=(",", ":"))
    return shlex.join(["pytest", tested.test, f"--difftest-case={text}", *flags])


def _with_backend(tested: Tested, words: list[str], *settings: str) -> str:
    flags = _flags(tested, load_settings(), [*settings, "env", "overlays", "timeout", "max_memory"])
    return _with_paths(tested, ["difftest", *words, *flags_for(tested.target.spec), *flags])


def _with_paths(tested: Tested, words: list[str]) -> str:
    command = shlex.join(words)
    paths = [os.path.relpath(path) for path in import_paths(tested.target) if path in tested.target.paths]
    if paths and os.environ.get("PYTHONPATH"):
        return f'PYTHONPATH={shlex.quote(os.pathsep.join(paths))}{os.pathsep}"$PYTHONPATH" {command}'
    return f"PYTHONPATH={shlex.quote(os.pathsep.join(paths))} {command}" if paths else command


def _flags(tested: Tested, usual: Settings, names: Iterable[str], prefix: str = "--") -> list[str]:
    """Those settings of the suite that the command would not arrive at by itself."""
    flags = []
    for name in names:
        value, default = getattr(tested.settings, name), getattr(usual, name)
        if isinstance(value, Path):
            value, default = os.path.relpath(value), os.path.relpath(default)
        elif name == "max_memory" and value != default:
            value = f"{value / 2**20:.0f}MB"
        if value != default:
            values = value if isinstance(value, tuple) else [value]
            flags += [f"{prefix}{key_of(name)}={item}" for item in values]
    return flags
