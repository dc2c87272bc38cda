"""`python -m benchmarks.watched CORE NOTES ARGUMENT...`: difftest on one core, noting each finished finding.

It runs under the last release too. The core's busy time counts every process, however it ends.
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

    run = Session.run

    def noting(*arguments: Any, **keywords: Any) -> Iterator[Event]:
        for event in run(*arguments, **keywords):
            if isinstance(event, Found) and event.finding.complete:
                print(json.dumps([_busy_seconds(core) - began, event.finding.to_dict()]), file=notes)
            yield event

    with open(path, "w") as notes, mock.patch.object(Session, "run", noting):
        cli.main()


if __name__ == "__main__":
    main()
