"""`Pool`: shares the cores between backends by time spent, and bounds the number of live workers."""

from __future__ import annotations

import functools
import itertools
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from difftest.errors import BackendError
from difftest.runtime.progress import Activity, Progress
from difftest.runtime.target import Limits, Target
from difftest.runtime.worker import Stopped, Worker

# A case or warm-up that takes longer no longer keeps other backends from their turn.
_PATIENCE_SECONDS = 3.0
# A reduction asks again within this time. Keeping its turn saves it from queueing behind slow cases.
_HOLD_SECONDS = 0.05
_WORTH_A_SECOND_WORKER_SECONDS = 1.0


@dataclass(eq=False)
class Account:
    """One backend's workers and its use of the pool."""

    target: Target
    activity: Activity
    deadline: float = math.inf  # on the monotonic clock; its work stops there
    exploring_deadline: float = math.inf  # what is not urgent stops here
    active: bool = True  # whether it still expects a share of the cores
    spent: float = 0.0
    spent_on_cases: float = 0.0
    idle: list[Worker] = field(default_factory=list)
    leases: list[float] = field(default_factory=list)  # when each began
    released: float = 0.0
    released_by_urgent: float = 0.0


@dataclass(eq=False)
class _Request:
    account: Account
    urgent: bool
    number: int


class Pool:
    def __init__(self, workers: int, limits: Limits, progress: Progress | None = None) -> None:
        self.progress = progress or Progress()
        self.workers = workers
        self.limits = limits
        self.most_alive = 2 * workers + 2
        self._accounts: list[Account] = []
        self._waiting: list[_Request] = []
        self._numbers = itertools.count()
        self._changed = threading.Condition()
        self.stopped = False

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stopped = True
        with self._changed:
            self._changed.notify_all()
            self._changed.wait_for(lambda: not any(account.leases for account in self._accounts), timeout=5)
            for account in self._accounts:
                account.activity.begin("")
                while account.idle:
                    account.idle.pop().close()

    def open_account(self, target: Target) -> Account:
        with self._changed:
            self._accounts.append(Account(target, self.progress.of(target.spec)))
            self.level(self._accounts[-1])
            return self._accounts[-1]

    def level(self, account: Account) -> None:
        """Put a backend level with the others: coming late is no credit, and slow imports are no debt."""
        with self._changed:
            others = (other.spent for other in self._accounts if other.active and other is not account)
            account.spent = min(others, default=0.0)

    def start_workers(self, account: Account) -> None:
        """Warm up all that this backend may have, in the background, for work that is known to come."""

        def start(began: float) -> None:
            worker = None
            with suppress(Stopped, BackendError):  # the others will do, or tell what is wrong
                worker = Worker(account.target, self.limits, lambda: self.stopped)
            with self._changed:
                account.leases.remove(began)
                self._take_back(account, worker)

        with self._changed:
            for _ in range(self.workers - len(account.idle) - len(account.leases)):
                account.leases.append(time.monotonic())
                threading.Thread(target=start, args=account.leases[-1:]).start()

    def should_stop(self, account: Account, urgent: bool) -> bool:
        deadline = account.deadline if urgent else min(account.deadline, account.exploring_deadline)
        return self.stopped or time.monotonic() > deadline

    @contextmanager
    def lease(self, account: Account, urgent: bool = False, fresh: bool = False) -> Iterator[Worker]:
        """Wait for this backend's turn and lend a worker; with `fresh`, one that has run nothing yet."""
        worker, began = self._acquire(_Request(account, urgent, next(self._numbers)))
        ready = None
        try:
            should_stop = functools.partial(self.should_stop, account, urgent)
            if worker:
                worker.should_stop = should_stop
                if (not worker.usable or (fresh and worker.history)) and not worker.renew():
                    worker.close()
                    worker = None
            worker = worker or Worker(account.target, self.limits, should_stop)
            ready = time.monotonic()
            account.activity.spend({"starting processes": ready - began}, conversions=0)
            yield worker
        finally:
            with self._changed:
                account.released = time.monotonic()
                account.released_by_urgent = account.released if urgent else account.released_by_urgent
                account.leases.remove(began)
                account.spent += account.released - began
                account.spent_on_cases += account.released - (ready or account.released)
                self._take_back(account, worker)

    def _take_back(self, account: Account, worker: Worker | None) -> None:
        if worker and (worker.usable or worker.renewable) and not self.stopped:
            account.idle.append(worker)
        elif worker:
            worker.close()
        self._changed.notify_all()

    def _acquire(self, request: _Request) -> tuple[Worker | None, float]:
        account = request.account
        with self._changed:
            self._waiting.append(request)
            try:
                while not self.should_stop(account, request.urgent) and self._next_in_line() is not request:
                    self._changed.wait(_HOLD_SECONDS)
            finally:
                self._waiting.remove(request)
            if self.should_stop(account, request.urgent):
                raise Stopped
            if not account.idle and self._alive() >= self.most_alive:
                holders = (other for other in self._accounts if other.idle)
                min(holders, key=lambda other: (other.active, -len(other.idle), other.released)).idle.pop(
                    0
                ).close()
            account.leases.append(time.monotonic())
            if self._next_in_line():
                self._changed.notify_all()
            return account.idle.pop() if account.idle else None, account.leases[-1]

    def _alive(self) -> int:
        return sum(len(account.idle) + len(account.leases) for account in self._accounts)

    def _next_in_line(self) -> _Request | None:
        now = time.monotonic()
        line = sorted(
            self._waiting, key=lambda request: (request.account.spent, not request.urgent, request.number)
        )
        return next((request for request in line if self._may_start(request, now)), None)

    def _may_start(self, request: _Request, now: float) -> bool:
        account = request.account
        others = [other for other in self._accounts if other is not account]
        share = math.ceil(self.workers / (1 + sum(other.active for other in others)))
        # Cases that were chosen before a bug was known must not delay its reduction.
        is_held = not request.urgent and now - account.released_by_urgent < _HOLD_SECONDS
        if (
            len(account.leases) + is_held >= share
            or sum(len(other.leases) for other in self._accounts) >= self.most_alive
        ):
            return False
        if account.leases and not account.idle:
            too_early = account.spent_on_cases < _WORTH_A_SECOND_WORKER_SECONDS
            if request.urgent or too_early or self._alive() >= self.most_alive:
                return False
        busy = len(account.leases)
        for other in others:
            held = other.active and other.spent < account.spent and now - other.released < _HOLD_SECONDS
            busy += max(held, sum(now - began < _PATIENCE_SECONDS for began in other.leases))
        return busy < self.workers
