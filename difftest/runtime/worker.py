"""`Worker`: the coordinator's handle on one process that runs one backend. Whatever it does is an outcome."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Any

import psutil

from difftest.backends.adapter import Declaration
from difftest.backends.catalogue import listing_of
from difftest.backends.specs import command_in, label_of
from difftest.case import Case
from difftest.case.own import OwnCase
from difftest.errors import BackendError
from difftest.modelfiles.sample import Sample
from difftest.runtime.child import Child
from difftest.runtime.meter import Meter
from difftest.runtime.target import SCRIBBLING, Limits, Target, worker_variables
from difftest.worker.causes import portable_path
from difftest.worker.outcome import Fault, Outcome
from difftest.worker.protocol import Message, receive, send

_SAMPLE_SECONDS = 0.05
FLOOD_BYTES = 2**30  # a case that prints this much is stopped
_CHATTY_BYTES = 2**22  # one that times out having printed this much was stuck printing
# A worker is replaced before a leak matters, and while its history is still short enough to replay.
_RECYCLE_GROWTH_BYTES = 2**30
_RECYCLE_CASES = 2000
_CRASH_FRAME = re.compile(r'most recent call first\):\n\s+File "(.+)", line (\d+) in (.+)')


class Stopped(Exception):
    """The run is over, or this backend's share of it."""


class CutShort(Stopped):
    """That stopped a case which had begun."""


class _Ended(Exception):
    def __init__(self, kind: str, message: str, how: str = "") -> None:
        self.kind, self.message, self.how = kind, message, how


def _resident(pid: int) -> int:
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0


class Worker:
    def __init__(
        self, target: Target, limits: Limits, should_stop: Callable[[], bool] = lambda: False
    ) -> None:
        """Start the process and wait until it is warm. Raises BackendError if it cannot get there."""
        self._target, self._limits = target, limits
        self.should_stop = should_stop
        environment = target.environment
        self._listing = listing_of(target.spec)
        self._starts_anew = bool(command_in(target.spec))  # for each call, which then has the whole limit
        own_folder = [] if self._listing else [os.getcwd()]  # it might hide what is installed
        overlaid = [re.split("==|@", request)[0].replace("-", "_") for request in environment.requests]
        self._child = Child(
            environment.python,
            "difftest.worker.serve",
            {
                "spec": target.spec,
                "listed": self._listing,
                "overlaid": overlaid,
                "overlays": environment.overlays,
                "keep": target.keep,
            },
            worker_variables(environment) | (SCRIBBLING if target.scribbled else {}),
            first_paths=[*environment.overlays, *target.paths, *own_folder],
            echo=target.echo,
        )
        self._await_ready()

    def _await_ready(self) -> None:
        target, limits = self._target, self._limits
        self.may_overrun: Callable[[float], bool] = lambda seconds: False  # for a case that has run so long
        self.history: list[Case] = []
        self._crashed = False  # a fork did, and the warm process can make another
        self.tainted = False  # a case may have damaged its memory, or left a user's numbers there
        try:
            ready = self._next_message(
                Meter(self._child.process.pid), limits.warm_up_timeout, 2 * limits.memory
            )
        except _Ended as ended:
            last_words = "\n".join(self._child.take_output().splitlines()[-6:])
            self.close()
            remedy = " Raise --warm-up-timeout if it needs longer." if ended.kind == "timeout" else ""
            raise BackendError(
                f"{label_of(target.spec)} did not start. {ended.message}{remedy}\n{last_words}".strip()
            ) from None
        self.declaration = Declaration.from_dict(ready["declaration"])
        self.place: str = "" if self._listing else ready["place"]
        self.versions: dict[str, str] = ready["versions"]
        self.pid: int = ready["pid"]  # of the process that runs the cases
        self._renewable: bool = ready["renewable"]
        # Not its own: a fork maps its libraries' pages only as it uses them.
        self._memory = self._warm_memory = _resident(self._child.process.pid)
        self._child.take_output()

    def renew(self) -> bool:
        """Become a process that has run no case, if that can be done without starting again."""
        if not self.renewable:
            return False
        try:
            self._send({"type": "renew"})
            self._await_ready()
        except (_Ended, BackendError):  # it was killed while it was idle
            return False
        return True

    @property
    def renewable(self) -> bool:
        return self._renewable and not self._child.closed

    @property
    def dead(self) -> bool:
        return self._crashed or self._child.closed or self._child.process.poll() is not None

    @property
    def usable(self) -> bool:
        worn = len(self.history) >= _RECYCLE_CASES or self._memory - self._warm_memory > _RECYCLE_GROWTH_BYTES
        return not (self.dead or worn or self.tainted)

    def close(self) -> None:
        self._child.close()

    def run(
        self,
        case: Case,
        calls: Sequence[str],
        limit: float,
        extra_seconds: float = 0.0,
        opinion: str | None = None,
    ) -> Outcome:
        numbers = case.numbers if isinstance(case, OwnCase) else None
        request = {"case": case.to_dict(), "numbers": numbers, "calls": list(calls), "opinion": opinion}
        return self._exchange({"type": "case", **request}, case, limit, extra_seconds)

    def run_sample(self, sample: Sample, question: Sequence[str], limit: float) -> Outcome:
        request = {"type": "sample", "sample": sample.to_dict(), "question": question}
        return self._exchange(request, sample.case, limit, 0.0)

    def _exchange(self, request: Message, case: Case, limit: float, extra_seconds: float) -> Outcome:
        outcome = Outcome(history=tuple(self.history))
        self.history.append(case)
        meter, begun = Meter(self.pid), 0
        seconds, memory = limit + extra_seconds, self._memory + self._limits.memory

        def next_message() -> Message:
            stage = outcome.unended[-1] if outcome.unended else "calls" if begun else "conversion"
            began = time.monotonic()
            try:
                return self._next_message(meter, seconds, memory)
            finally:
                outcome.seconds_by_stage[stage] += time.monotonic() - began

        try:
            self._send(request)
            while (reply := next_message())["type"] != "outcome":
                if reply["type"] == "call":
                    begun += 1
                    if begun > 1 and self._starts_anew:
                        seconds = meter.seconds + limit
                    outcome.unended.clear()  # the adapter has caught what they raised
                else:
                    outcome.note_stage(reply["name"], reply["ended"])
                    self._enforce_limits(meter, seconds, memory)  # an endless loop may keep sending these
        except Stopped:
            raise CutShort from None
        except _Ended as ended:
            outcome.log = self._child.take_output()
            if not self._crashed:
                self.close()
            outcome.fault = self._fault(ended, limit, "run" if begun else "convert", outcome.log)
            outcome.calls_made = max(1, begun)
        else:
            self._read_outcome(outcome, reply)
        outcome.seconds, outcome.versions = meter.seconds, self.versions
        return outcome

    def _read_outcome(self, outcome: Outcome, message: Message) -> None:
        outcome.results, outcome.answer = message["results"], message["answer"]
        outcome.fault = message["fault"] and Fault(**message["fault"])
        outcome.calls_made, outcome.declined = message["calls_made"], message["declined"]
        outcome.mistake, outcome.seconds_by_call = message["mistake"], message["seconds_by_call"]
        outcome.log = self._child.take_output() + message["log"]
        if self._target.echo:
            self._target.echo(message["log"])
        self.versions, self._memory = message["versions"], _resident(self.pid)
        if outcome.fault and outcome.fault.kind == "memory":
            self.close()

    def _fault(self, ended: _Ended, limit: float, stage: str, log: str) -> Fault:
        if ended.kind == "timeout":
            return Fault("timeout", stage, f"It did not finish within {limit:g} s.")
        if ended.kind == "crash" and (frame := _CRASH_FRAME.search(log)):
            location = f"{portable_path(frame[1])}:{frame[2]}"
            return Fault("crash", stage, ended.message, ended.how, frame[3], location)
        return Fault(ended.kind, stage, ended.message, ended.how)

    def _send(self, message: Message) -> None:
        try:
            send(self._child.connection, message)
        except OSError:
            raise self._death() from None

    def _death(self, how: str = "") -> _Ended:
        how = how or self._child.cause_of_death()
        return _Ended("crash", f"The process ended with {how}.", how)

    def _next_message(self, meter: Meter, seconds: float, memory: int) -> Message:
        child = self._child
        while True:
            sources: list[Any] = (
                [child.connection] if child.output_ended else [child.connection, child.output_pipe]
            )
            ready = wait(sources, _SAMPLE_SECONDS)
            if child.connection in ready:
                return self._receive()
            if ready:
                child.drain()
            self._enforce_limits(meter, seconds, memory)

    def _receive(self) -> Message:
        try:
            message = receive(self._child.connection)
        except (EOFError, OSError):
            raise self._death() from None
        if message["type"] == "error":
            self.close()
            raise BackendError(message["message"])
        if message["type"] == "crash":
            self._crashed = True
            raise self._death(message["how"])
        return message

    def _enforce_limits(self, meter: Meter, seconds: float, memory: int) -> None:
        if meter.age < _SAMPLE_SECONDS:
            return
        meter.sample()
        child = self._child
        if self.should_stop() and not self.may_overrun(meter.seconds):
            self.close()
            raise Stopped
        # A forked child of the converter may keep the pipe open after the worker itself has died.
        if child.process.poll() is not None and not child.connection.poll():
            raise self._death()
        if meter.memory > memory:
            raise _Ended("memory", f"It took more than {self._limits.memory / 2**30:.3g} GB of memory.")
        overdue = meter.seconds > seconds
        if child.output_bytes > (_CHATTY_BYTES if overdue else FLOOD_BYTES):
            raise _Ended("flood", "It kept printing until it was stopped.")
        if overdue:
            raise _Ended("timeout", f"It was not ready within {seconds:g} s.")
