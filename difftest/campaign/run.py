"""`Campaign`: runs each backend, then tries each finding on the other backends."""

from __future__ import annotations

import collections.abc
import dataclasses
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from difftest.campaign.backend_run import BackendRun
from difftest.campaign.events import Done, Event, Finished, Found, Quiet, Started
from difftest.campaign.plan import Plan
from difftest.campaign.result import RunResult, left_aside
from difftest.campaign.timing import Timetable
from difftest.errors import BackendError
from difftest.findings.finding import UNTRIED, Finding
from difftest.runtime.generator import Generator
from difftest.runtime.pool import Pool
from difftest.runtime.progress import Progress
from difftest.runtime.runner import Runner

_QUIET_SECONDS = 0.5


class Campaign:
    def __init__(self, plan: Plan, progress: Progress | None = None) -> None:
        self._plan = plan
        self._pool = Pool(plan.workers, plan.limits, progress)
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._runs: dict[int, BackendRun] = {}  # by position in the plan
        self._names: set[str] = set()
        self._lock = threading.Lock()

    def stop(self) -> None:
        """End soon, with what has been found. Safe to call from a signal handler."""
        self._pool.stopped = True

    def events(self) -> collections.abc.Generator[Event, None, None]:
        yield Started(self._plan.seed, self._plan.targets)
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(self._run)
            outcome.add_done_callback(lambda _: self._events.put(None))
            try:
                yield from iter(self._next_event, None)
            finally:
                self.stop()  # in case the reader has given up
        yield Finished(outcome.result())

    def _next_event(self) -> Event | None:
        try:
            return self._events.get(timeout=_QUIET_SECONDS)
        except queue.Empty:
            return Quiet()

    def _run(self) -> RunResult:
        plan = self._plan
        timetable = Timetable(plan.max_time, plan.lenient_time, len(plan.targets))
        with self._pool, Generator() as generator:
            self._each_backend(lambda position: self._run_backend(position, generator, timetable))
            deadline = timetable.for_cross_checks()
            # Last first: their workers are still alive.
            self._each_backend(
                lambda position: self._runs[len(plan.targets) - 1 - position].try_findings(
                    self._findings(), deadline
                )
            )
            result = RunResult(
                plan.seed, seconds=time.monotonic() - timetable.began, interrupted=self._pool.stopped
            )
        runs = [run for _, run in sorted(self._runs.items())]
        result.backends = {run.name: run.result for run in runs}
        if plan.given_cases is None:
            result.unsettled = [one for run in runs for one in run.register.unsettled.values()]
            result.unsettled += left_aside(plan.earlier, [run.name for run in runs if run.rechecked])
        failing = []
        for finding in self._findings():
            key = (finding.backend, finding.id)
            able = (run for run in runs if run.name != finding.backend and not run.result.error)
            others = {run.name: run.tried.get(key, UNTRIED) for run in able if not finding.attachment}
            within = next(run for run in runs if run.name == finding.backend).enclosing(finding)
            failing.append(dataclasses.replace(finding, other_backends=others, within=within))
            self._events.put(Found(failing[-1]))
        result.group(
            failing, [finding for run in runs for finding in run.register.fixed.values()], plan.earlier
        )
        return result

    def _each_backend(self, work: Callable[[int], None]) -> None:
        def guarded(position: int) -> None:
            try:
                work(position)
            except BaseException:
                self.stop()  # an error of our own: the other backends should not run on for hours
                raise

        with ThreadPoolExecutor(self._pool.most_alive) as threads:
            list(threads.map(guarded, range(len(self._plan.targets))))

    def _run_backend(self, position: int, generator: Generator, timetable: Timetable) -> None:
        targets, at_once = self._plan.targets, self._pool.most_alive
        run = BackendRun(self._plan, Runner(self._pool, targets[position]), generator, self._events.put)
        with self._lock:
            self._runs[position] = run
        deadlines = timetable.for_backend(math.ceil((len(targets) - position) / at_once))
        run.run(deadlines, self._claim_name)
        if len(targets) > at_once:  # its worker may have to make room before the end
            run.try_findings(self._findings(), deadlines.reduction)
        self._events.put(Done(run.runner.target, run.result.error or run.result.skipped))

    def _claim_name(self, run: BackendRun) -> None:
        with self._lock:
            if run.runner.name in self._names:
                raise BackendError(
                    f"Two backends are called {run.runner.name}. Give {run.runner.target.spec} another "
                    "name, with name= or --name."
                )
            self._names.add(run.runner.name)
        run.name = run.runner.name

    def _findings(self) -> list[Finding]:
        with self._lock:
            runs = sorted(self._runs.items())
        return [finding for _, run in runs for finding in run.findings()]
