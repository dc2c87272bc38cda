"""The time and memory that a worker and its children use."""

from __future__ import annotations

import contextlib
import sys
import time

import psutil

_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
# On macOS, psutil calls nearly every process running. One that waits for a core gets a share of one.
_LEAST_SHARE, _SHARE_SECONDS = 0.02, 2.0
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
        self._running = self._computing = 0.0  # seconds, since its share was last looked at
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
        cpu, memory, statuses = 0.0, 0, set()
        for process in self._processes(now):
            with contextlib.suppress(psutil.Error):
                cpu += sum(process.cpu_times()[:4])
                memory += process.memory_info().rss
                statuses.update(_statuses(process))
        elapsed = min(now - self._sampled, _LONGEST_SAMPLE_SECONDS)
        computed = elapsed if self._cpu is None else min(elapsed, max(0.0, cpu - self._cpu))
        if statuses.intersection(_STOPPED):
            self._seconds += computed
        elif psutil.STATUS_RUNNING in statuses:
            self._count_running(elapsed, computed)
        else:
            self._seconds += elapsed
        self._cpu, self.memory, self._sampled = cpu, memory, now

    def _count_running(self, elapsed: float, computed: float) -> None:
        self._seconds += computed
        self._running, self._computing = self._running + elapsed, self._computing + computed
        if self._running >= _SHARE_SECONDS:
            if self._computing < _LEAST_SHARE * self._running:  # it was asleep
                self._seconds += self._running - self._computing
            self._running = self._computing = 0.0

    def _processes(self, now: float) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            self._family = self._family or [psutil.Process(self._pid)]
            if now - self._listed > _FAMILY_REFRESH_SECONDS:
                self._listed = now
                self._family[1:] = self._family[0].children(recursive=True)
        return self._family


def _statuses(process: psutil.Process) -> set[str]:
    statuses: set[str] = {process.status()}
    # Linux reports the main thread's state only, and takes a thread's id for a process id.
    asks_threads = sys.platform == "linux" and statuses.isdisjoint((psutil.STATUS_RUNNING, *_STOPPED))
    for thread in process.threads() if asks_threads else ():
        with contextlib.suppress(psutil.Error):
            statuses.add(psutil.Process(thread.id).status())
    return statuses
