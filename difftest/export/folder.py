"""Write a finding's folder: `report.md`, `repro.py`, `case.json` and `finding.json`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import difftest
from difftest.export.literals import DATA_FILE
from difftest.export.markdown import LOG_FILE, report
from difftest.export.own_script import own_script
from difftest.export.route import NotStandalone
from difftest.export.script import Script, standalone_script
from difftest.export.trial_run import TrialRun, run_script
from difftest.files import naming, parse_json, read_text, write_json, write_text
from difftest.findings.finding import Finding
from difftest.runtime.environments.cache import cache_dir
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits

# Folders of the machine that made a report mean nothing to its reader, and may name people.
_FOLDERS = re.compile(
    r"""(?<![\w.:/])/(?:[^\s"'/:]+/)+?(?:site-packages/|(?=difftest/(?:backends/|worker/))|(?=python3\.\d+/(?!site-packages)))"""
)


@dataclass(frozen=True)
class Exported:
    folder: Path
    trial: TrialRun | None  # None if the script was not run


def without_folders(log: str) -> str:
    log = _FOLDERS.sub("", log)
    for folder, short in ((Path.cwd(), ""), (Path.home(), "~/"), (tempfile.gettempdir(), "$TMPDIR/")):
        log = re.sub(rf"(?<![\w./]){re.escape(str(folder))}/", short, log)
    return log


def read_exported(path: Path) -> Finding:
    """The finding in an exported folder, or in its `finding.json`."""
    path = path / "finding.json" if path.is_dir() else path
    with naming(path):
        return Finding.from_dict(parse_json(read_text(path)))


def export(finding: Finding, out: Path, runner: Runner | None, limits: Limits) -> Exported:
    """Without a started `runner`, which only a user's own backend may lack, the script is not run."""
    folder = out / re.sub(r"[^\w.+-]", "_", f"{finding.backend}-{finding.id}")
    log = without_folders(finding.verdict.log)
    finding = dataclasses.replace(finding, verdict=dataclasses.replace(finding.verdict, log=log))
    script, trial = _tried_script(finding, folder, runner, limits)
    _write_script(script, folder)
    write_json(folder / "case.json", finding.case.to_dict())
    write_json(folder / "finding.json", finding.to_dict())
    write_text(folder / "report.md", report(finding, script, trial, folder.name))
    if log.strip():
        write_text(folder / LOG_FILE, log)
    return Exported(folder, trial)


def _write_script(script: Script, folder: Path) -> None:
    write_text(folder / "repro.py", script.source)
    if script.stored:
        np.savez_compressed(folder / DATA_FILE, **script.stored)  # type: ignore[arg-type]


def _tried_script(
    finding: Finding, folder: Path, runner: Runner | None, limits: Limits
) -> tuple[Script, TrialRun | None]:
    if runner is None:
        return own_script(finding, finding.adapter, folder, limits), None
    target = runner.target

    def tried(script: Script, *import_paths: str) -> tuple[Script, TrialRun]:
        _write_script(script, folder)
        return script, run_script(folder / "repro.py", finding, target, limits, list(import_paths))

    if runner.declaration.standalone:
        write = functools.partial(standalone_script, finding, target.spec, runner.declaration, limits)
        with contextlib.suppress(NotStandalone):  # a script that imports the adapter still shows the bug
            first = tried(write())
            if first[1].same_failure:
                return first
            second = tried(write(torch_expects=False))  # PyTorch may be missing there, or may share the fault
            return second if second[1].same_failure else first
    checkouts = [path for path in target.environment.overlays if not Path(path).is_relative_to(cache_dir())]
    with tempfile.TemporaryDirectory() as holder:
        # A side environment gets difftest, and nothing else of this one.
        Path(holder, "difftest").symlink_to(Path(difftest.__file__).parent)
        return tried(own_script(finding, target.spec, folder, limits, [*checkouts, *target.paths]), holder)
