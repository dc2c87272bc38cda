"""Run an exported script, to see whether it fails as its finding did."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from difftest.export.scripts.wrapping import signature
from difftest.findings.finding import Finding
from difftest.programs.failure import TERMINAL_CODES
from difftest.runtime.target import Limits, Target, worker_variables
from difftest.worker.strays import kill_marked, new_mark

_KEPT_BYTES = 2**20


@dataclass(frozen=True)
class ScriptRun:
    status: int | None  # None if it had to be stopped
    output: str
    same_failure: bool

    @property
    def problem(self) -> str:
        if self.status is None:
            return "it did not finish"
        return "it passed" if self.status == 0 else "it failed differently"

    @property
    def last_error(self) -> str:
        errors = re.findall(r"^[\w.]+(?:Error|Exception): .{,200}", self.output, re.MULTILINE)
        return errors[-1] if errors else self.problem


def run_script(
    script: Path,
    finding: Finding,
    target: Target,
    limits: Limits,
    import_paths: list[str],
    scratch: Path | None = None,
) -> ScriptRun:
    """With `scratch`, its temporary files go there."""
    variables = worker_variables(target.environment) | ({"TMPDIR": str(scratch)} if scratch else {})
    paths = [*target.environment.overlays, *import_paths, variables.get("PYTHONPATH", "")]
    variables.update(PYTHONPATH=os.pathsep.join(filter(None, paths)), PYTHONDONTWRITEBYTECODE="1")
    variables[mark := new_mark()] = "1"
    seconds = limits.warm_up_timeout + limits.seconds_for(finding.case) * (1 + len(finding.sequence))
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [target.environment.python, str(script)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=variables,
            start_new_session=True,
        )
        try:
            status: int | None = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            kill_marked(mark)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(max(0, log.tell() - _KEPT_BYTES))
        output = TERMINAL_CODES.sub("", log.read().decode(errors="replace"))
    return ScriptRun(status, output, status == 1 and _shows(finding, output))


def _shows(finding: Finding, output: str) -> bool:
    """The script tells its own failure from others. Python exits 1 too, on one that it cannot even read."""
    if not (fault := finding.verdict.fault):
        return "AssertionError" in output
    if fault.kind in ("exception", "overwrite") or fault.program:
        return all(text in output for text in signature(finding.verdict))
    sign = {"timeout": r"Timeout \(", "memory": "WRONG: it took more|MemoryError"}
    return bool(re.search(sign.get(fault.kind, "WRONG: the process ended"), output))
