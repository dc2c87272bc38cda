"""`Campaign`: runs a lane per backend, then tries each finding on the other backends."""

from __future__ import annotations

import collections.abc
import dataclasses
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from difftest.campaign.events import Done, Event, Finished, Found, Quiet, Started
from difftest.campaign.lane import Lane
from difftest.campaign.plan import Plan
from difftest.campaign.result import RunResult, left_aside
from difftest.campaign.timing import Timetable
from difftest.errors import BackendError
from difftest.findings.finding import UNTRIED, Finding
from difftest.runtime.generator import Generator
from difftest.runtime.pool import Pool
from difftest.runtime.runner import Runner

_QUIET_SECONDS = 0.5


class Campaign:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._pool = Pool(plan.workers, plan.limits)
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._lanes: dict[int, Lane] = {}  # by position in the plan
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
            self._each_backend(lambda position: self._run_lane(position, generator, timetable))
            deadline = timetable.for_cross_checks()
            # Last first: their workers are still alive.
            self._each_backend(
                lambda position: self._lanes[len(plan.targets) - 1 - position].try_findings(
                    self._findings(), deadline
                )
            )
            result = RunResult(
                plan.seed, seconds=time.monotonic() - timetable.began, interrupted=self._pool.stopped
            )
        lanes = [lane for _, lane in sorted(self._lanes.items())]
        result.backends = {lane.name: lane.result for lane in lanes}
        result.fixed = [finding for lane in lanes for finding in lane.fixed()]
        if plan.given_cases is None:
            result.unsettled = [one for lane in lanes for one in lane.register.unsettled.values()]
            result.unsettled += left_aside(plan.earlier, [lane.name for lane in lanes if lane.recalled])
        for finding in self._findings():
            key = (finding.backend, finding.id)
            able = (lane for lane in lanes if lane.name != finding.backend and not lane.result.error)
            others = {lane.name: lane.tried.get(key, UNTRIED) for lane in able if not finding.piece}
            within = next(lane for lane in lanes if lane.name == finding.backend).enclosing(finding)
            result.findings.append(dataclasses.replace(finding, other_backends=others, within=within))
            self._events.put(Found(result.findings[-1]))
        return result

    def _each_backend(self, work: Callable[[int], None]) -> None:
        def guarded(position: int) -> None:
            try:
                work(position)
            except BaseException:
                self.stop()  # an error of our own: the other lanes should not run on for hours
                raise

        with ThreadPoolExecutor(self._pool.most_alive) as threads:
            list(threads.map(guarded, range(len(self._plan.targets))))

    def _run_lane(self, position: int, generator: Generator, timetable: Timetable) -> None:
        targets, at_once = self._plan.targets, self._pool.most_alive
        lane = Lane(self._plan, Runner(self._pool, targets[position]), generator, self._events.put)
        with self._lock:
            self._lanes[position] = lane
        deadlines = timetable.for_lane(math.ceil((len(targets) - position) / at_once))
        lane.run(deadlines, self._claim_name)
        if len(targets) > at_once:  # its worker may have to make room before the end
            lane.try_findings(self._findings(), deadlines.reduction)
        self._events.put(Done(lane.runner.target, lane.result.error or lane.result.skipped))

    def _claim_name(self, lane: Lane) -> None:
        with self._lock:
            if lane.runner.name in self._names:
                raise BackendError(
                    f"Two backends are called {lane.runner.name}. Give {lane.name} another name=."
                )
            self._names.add(lane.runner.name)
        lane.name = lane.runner.name

    def _findings(self) -> list[Finding]:
        with self._lock:
            lanes = sorted(self._lanes.items())
        return [finding for _, lane in lanes for finding in lane.findings()]
