"""`python -m benchmarks.watched CORE NOTES ARGUMENT...`: difftest on one core, noting what it gets done.

Each note has the CPU time so far, and a finished finding, or null for a judged case. The core's busy time
counts every process, however it ends. It runs under the last release too.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import psutil


def _busy_seconds(core: int) -> float:
    times = psutil.cpu_times(percpu=True)[core]
    return float(times.user + times.nice + times.system)


def main() -> None:
    core, path = int(sys.argv.pop(1)), sys.argv.pop(1)
    os.sched_setaffinity(0, {core})
    began = _busy_seconds(core)

    from difftest import cli
    from difftest.campaign.events import Event, Found
    from difftest.campaign.session import Session
    from difftest.case import Case
    from difftest.judging.verdict import Verdict
    from difftest.runtime.runner import Runner

    run, verdict_of = Session.run, Runner.verdict

    def note(finding: object) -> None:
        notes.write(json.dumps([_busy_seconds(core) - began, finding]) + "\n")

    def noting_findings(*arguments: Any, **keywords: Any) -> Iterator[Event]:
        for event in run(*arguments, **keywords):
            if isinstance(event, Found) and event.finding.complete:
                note(event.finding.to_dict())
            yield event

    def noting_cases(runner: Runner, case: Case, urgent: bool = True) -> Verdict:
        """A run announces a generated case only after the investigations before it."""
        verdict = verdict_of(runner, case, urgent)
        if not urgent and (verdict.passed or verdict.failed):
            note(None)
        return verdict

    with (
        open(path, "a", buffering=1) as notes,
        mock.patch.object(Session, "run", noting_findings),
        mock.patch.object(Runner, "verdict", noting_cases),
    ):
        cli.main()


if __name__ == "__main__":
    main()
