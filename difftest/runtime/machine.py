"""How many workers this machine, or the container that we run in, has room for."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMORY_PER_WORKER = 2 * 2**30  # a library's imports, plus the growth at which a worker is replaced
_MOST_DEFAULT_WORKERS = 16


def default_workers(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = min([psutil.virtual_memory().available, *_memory_limits(root)])
    return max(1, min(cores, _MOST_DEFAULT_WORKERS, memory // _MEMORY_PER_WORKER))


def _memory_limits(root: Path) -> Iterator[int]:
    """Of our control group and each above it, in version 2 or 1. psutil knows only the host's memory."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # no limit is spelt "max"
                yield int((root / "sys/fs/cgroup" / mount / folder / name).read_text())
