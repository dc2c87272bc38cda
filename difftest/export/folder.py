"""Write a finding's folder: `report.md`, `repro.py`, `case.json` and `finding.json`."""

from __future__ import annotations

import dataclasses
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import difftest
from difftest.backends import BUILT_IN
from difftest.export.literals import DATA_FILE
from difftest.export.markdown import LOG_FILE, report
from difftest.export.own_script import own_script
from difftest.export.script import Script, built_in_script
from difftest.export.trial_run import TrialRun, run_script
from difftest.files import naming, parse_json, read_text, write_json, write_text
from difftest.findings.finding import Finding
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
    trial: TrialRun | None
    if runner and runner.target.spec in BUILT_IN:
        script = built_in_script(finding, runner.declaration, limits)
        trial = _write_and_run(script, folder, finding, runner, limits)
        if not trial.same_failure:  # PyTorch may be missing there, or may share the fault
            without_torch = built_in_script(finding, runner.declaration, limits, torch_expects=False)
            if (second := _write_and_run(without_torch, folder, finding, runner, limits)).same_failure:
                script, trial = without_torch, second
    else:
        script = own_script(
            finding,
            runner.target.spec if runner else finding.adapter,
            folder,
            limits,
            runner.target.paths if runner else (),
        )
        trial = _write_and_run(script, folder, finding, runner, limits) if runner else None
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


def _write_and_run(
    script: Script, folder: Path, finding: Finding, runner: Runner, limits: Limits
) -> TrialRun:
    _write_script(script, folder)
    with tempfile.TemporaryDirectory() as holder:
        # A side environment gets difftest, and nothing else of this one.
        if runner.target.spec not in BUILT_IN:
            Path(holder, "difftest").symlink_to(Path(difftest.__file__).parent)
        return run_script(folder / "repro.py", finding, runner.target, limits, [holder])
