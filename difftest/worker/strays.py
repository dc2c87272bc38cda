"""End the processes that a converter started, also those that left its process group. Linux only."""

from __future__ import annotations

import contextlib
import os
import signal
import uuid
from pathlib import Path


def new_mark() -> str:
    """The name of an environment variable that a process and all its children carry."""
    return f"DIFFTEST_CHILD_{uuid.uuid4().hex}"


def kill_marked(mark: str) -> None:
    """Those that have the mark, and their descendants, which may have been given other variables."""
    doomed, parents = set(), {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parents[int(folder.name)] = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])
            if mark.encode() in (folder / "environ").read_bytes():
                doomed.add(int(folder.name))
    while children := {pid for pid, parent in parents.items() if parent in doomed} - doomed:
        doomed |= children
    for pid in doomed - {os.getpid()}:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
