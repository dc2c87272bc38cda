"""The time and memory that a worker and its children use."""

from __future__ import annotations

import contextlib
import sys
import time

import psutil

_NOT_ITS_FAULT = (psutil.STATUS_RUNNING, psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
# Listing children reads every process on the machine, so it is done less often than sampling.
_FAMILY_REFRESH_SECONDS = 0.5
_LONGEST_SAMPLE_SECONDS = 1.0  # a longer gap means that we were suspended ourselves


class Meter:
    """Counts time spent computing or sleeping, but not waiting for a core: a busy machine is no hang."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._family: list[psutil.Process] = []
        self._cpu: float | None = None
        self._sampled = self._listed = time.monotonic()
        self._seconds = 0.0
        self.memory = 0

    @property
    def seconds(self) -> float:
        return self._seconds + min(self.age, _LONGEST_SAMPLE_SECONDS)

    @property
    def age(self) -> float:
        """Seconds since the last sample."""
        return time.monotonic() - self._sampled

    def sample(self) -> None:
        now = time.monotonic()
        cpu, memory, waiting = 0.0, 0, False
        for process in self._processes(now):
            with contextlib.suppress(psutil.Error):
                cpu += sum(process.cpu_times()[:4])
                memory += process.memory_info().rss
                waiting = waiting or _wants_a_core(process)
        elapsed = min(now - self._sampled, _LONGEST_SAMPLE_SECONDS)
        if waiting and self._cpu is not None:
            elapsed = min(elapsed, max(0.0, cpu - self._cpu))
        self._seconds += elapsed
        self._cpu, self.memory, self._sampled = cpu, memory, now

    def _processes(self, now: float) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            self._family = self._family or [psutil.Process(self._pid)]
            if now - self._listed > _FAMILY_REFRESH_SECONDS:
                self._listed = now
                self._family[1:] = self._family[0].children(recursive=True)
        return self._family


def _wants_a_core(process: psutil.Process) -> bool:
    if process.status() in _NOT_ITS_FAULT:
        return True
    # Linux reports the main thread's state only, and takes a thread's id for a process id.
    threads = process.threads() if sys.platform == "linux" else []
    for thread in threads:
        with contextlib.suppress(psutil.Error):
            if psutil.Process(thread.id).status() in _NOT_ITS_FAULT:
                return True
    return False
