"""`ClusterCampaign`: keeps every thread of a Dask cluster supplied with a task, and yields what they find."""

from __future__ import annotations

import collections.abc
import contextlib
import dataclasses
import hashlib
import itertools
import json
import math
import os
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from distributed import Client, Future, KilledWorker, Queue, Variable
from distributed import TimeoutError as DaskTimeout
from distributed.comm.addressing import get_address_host_port

from difftest.backends.specs import with_files_from
from difftest.campaign.cluster.gathering import Gathering
from difftest.campaign.cluster.task import PULSE_SECONDS, Task, run_task
from difftest.campaign.events import Event, Finished, Quiet, Started
from difftest.campaign.plan import Plan
from difftest.errors import DifftestError
from difftest.runtime.target import Target
from difftest.settings import Settings

_CONNECT_SECONDS = 10
_GRACE_SECONDS = 4.0  # for tasks to hand in their results once they are told to stop
# Each task pays for its own warm-up and reductions, and a lost one is done again from its start.
_TASK_SECONDS_PER_BACKEND = 600.0
_TASK_CASES = (50, 2000)
_TASKS_WANTED = 8  # not the cluster's size, so that a seed means the same cases on any cluster
_MOST_LOSSES = 3  # of one task, each after Dask's own retries


class ClusterCampaign:
    def __init__(self, plan: Plan, settings: Settings, address: str, notify: Callable[[str], None]) -> None:
        self._plan = plan
        self._settings = _from_anywhere(settings)
        self._address = address
        self._channel = f"difftest-{uuid.uuid4().hex}"
        self._gathering = Gathering(plan)
        self._running: dict[Future[str | None], Task] = {}
        self._losses: Counter[int] = Counter()
        self._stopped = False
        self._error: str | None = None
        self._began = time.monotonic()
        self._end = self._began + (plan.max_time or math.inf)
        try:
            get_address_host_port(address)  # the client takes 20 seconds to refuse a malformed one
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise DifftestError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Pass the address that "
                "`dask scheduler` prints, such as tcp://127.0.0.1:8786."
            ) from None
        threads = sum(self._client.nthreads().values())
        notify(f"Dask cluster at {address}: {f'{threads} threads' if threads else 'waiting for workers'}")

    def stop(self) -> None:
        """End soon, with what has been found. Safe to call from a signal handler."""
        self._stopped = True

    def events(self) -> collections.abc.Generator[Event, None, None]:
        try:
            yield Started(self._plan.seed, self._plan.targets)
            yield from self._supervise()
        except Exception as error:
            # Dask has no one class for a scheduler that is gone.
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            self._error = (
                f"The Dask scheduler at {self._address} was lost ({error}). Start it, and run again."
            )
        finally:
            self._client.close()
        yield from self._gathering.finish()
        result = self._gathering.result(stopped=self._stopped or bool(self._error))
        result.seconds, result.interrupted, result.error = (
            time.monotonic() - self._began,
            self._stopped,
            self._error,
        )
        yield Finished(result)

    def _supervise(self) -> Iterator[Event]:
        pulse, news = Variable(self._channel, self._client), Queue(self._channel, self._client)
        tasks, give_up = self._tasks(), math.inf
        try:
            for beat in itertools.count(1):
                end = max(self._end, self._gathering.waits_until)
                overdue = time.monotonic() > end and not self._plan.lenient_time
                if ending := self._stopped or overdue or bool(self._error):
                    give_up = min(give_up, time.monotonic() + _GRACE_SECONDS)
                pulse.set([0, 0] if ending else [beat, self._seconds_left() if self._plan.max_time else None])
                threads = sum(self._client.nthreads().values())
                if not (ending or self._gathering.hopeless or (end > self._end and self._seconds_left() < 0)):
                    for task in itertools.islice(tasks, max(0, max(1, threads) - len(self._running))):
                        self._submit(task)
                if not self._running:
                    return
                time.sleep(PULSE_SECONDS)
                yield Quiet()
                done = [future for future in self._running if future.done()]
                for message in news.get(
                    batch=True
                ):  # after `done`, so that a task's news precedes its result
                    yield from self._gathering.hear(json.loads(message))
                for future in done:
                    yield from self._collect(future, ending)
                if time.monotonic() > give_up or (not threads and time.monotonic() > self._end):
                    return
        finally:
            with contextlib.suppress(Exception):  # the scheduler may be gone
                pulse.delete()
                news.close()

    def _seconds_left(self) -> float:
        """For tasks, which must end a little early for their results to arrive in time."""
        return self._end - time.monotonic() - min(2.0, 0.1 * (self._plan.max_time or 0))

    def _tasks(self) -> Iterator[Task]:
        plan = self._plan
        targets = tuple(map(_portable, plan.targets))
        seconds = plan.max_time
        counts: Iterable[int | None]
        if plan.max_cases:
            size = min(max(_TASK_CASES[0], math.ceil(plan.max_cases / _TASKS_WANTED)), _TASK_CASES[1])
            counts = (min(size, plan.max_cases - start) for start in range(0, plan.max_cases, size))
        else:
            counts = itertools.repeat(None)
            seconds = seconds and min(seconds, _TASK_SECONDS_PER_BACKEND * len(targets))
        for number, cases in enumerate(counts):
            if not cases and number and self._seconds_left() < (seconds or 0) / 4:
                return
            digest = hashlib.sha256(f"{plan.seed}/task/{number}".encode()).digest()
            own = dataclasses.replace(
                plan,
                targets=targets,
                seed=int.from_bytes(digest[:4], "big") if number else plan.seed,
                max_cases=cases,
                replays_records=not number,
                max_time=seconds,
                workers=self._settings.workers or 1,  # a Dask thread stands for one core
            )
            yield Task(number, own, self._settings, self._channel)

    def _submit(self, task: Task) -> None:
        key = f"{self._channel}-{task.number}-{self._losses[task.number]}"
        self._running[self._client.submit(run_task, task, key=key)] = task

    def _collect(self, future: Future[str | None], ending: bool) -> Iterator[Event]:
        task = self._running.pop(future)
        try:
            # Bounded: if its worker has just been lost, Dask would wait for the task to run again.
            text = future.result(timeout=_GRACE_SECONDS)
        except KilledWorker:
            text = None
        except Exception as error:
            if self._client.status != "running":
                raise
            if isinstance(error, DaskTimeout) and future.status != "error":
                self._running[future] = task
                return
            hint = (
                "" if isinstance(error, DifftestError) else " Check that its machine has the same difftest."
            )
            self._error = f"On a Dask worker: {error or type(error).__name__}{hint}"
            return
        result = text and json.loads(text)
        if result and (ending or not result["interrupted"]):
            yield from self._gathering.take(task.number, result)
        elif not ending and self._seconds_left() > PULSE_SECONDS:
            self._losses[task.number] += 1
            if self._losses[task.number] < _MOST_LOSSES:
                self._submit(task)
            else:
                self._error = (
                    f"The task with seed {task.plan.seed} keeps losing its Dask worker. "
                    "Give the workers more memory or time."
                )


def _portable(target: Target) -> Target:
    """A Dask worker has its own working folder, so paths must not depend on ours."""
    spec = with_files_from(target.spec, [Path()], os.path.abspath)
    return Target(spec, paths=(os.getcwd(),) if ":" in spec else ())


def _from_anywhere(settings: Settings) -> Settings:
    def path(text: str) -> str:
        return os.path.abspath(text) if os.path.exists(text) else text

    overlays = (request.partition("@") for request in settings.overlays)
    return dataclasses.replace(
        settings,
        env=path(settings.env) if settings.env and os.sep in settings.env else settings.env,
        overlays=tuple(name + at + path(where) for name, at, where in overlays),
        environments={name: path(python) for name, python in settings.environments.items()},
    )
