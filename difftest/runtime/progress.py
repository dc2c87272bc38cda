"""What a command and its backends are doing, and where their time has gone. `reporting/` shows it."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from difftest.backends.specs import label_of


class Activity:
    """That of one backend, or of the command itself. Its words hold nothing of a user's model."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.step = ""  # one of a few fixed texts, by which the time is summed
        self.detail = ""  # how far that step is
        self.conversions = 0
        self.seconds_by_step: dict[str, float] = defaultdict(float)
        self.seconds_by_stage: dict[str, float] = defaultdict(float)  # summed over its workers
        self._since = time.monotonic()
        self._lock = threading.Lock()

    def begin(self, step: str, detail: str = "") -> None:
        with self._lock:
            now = time.monotonic()
            if self.step:
                self.seconds_by_step[self.step] += now - self._since
            self.step, self.detail, self._since = step, detail, now

    @contextlib.contextmanager
    def during(self, step: str) -> Iterator[None]:
        before = self.step, self.detail
        self.begin(step)
        try:
            yield
        finally:
            self.begin(*before)

    def spend(self, seconds_by_stage: Mapping[str, float], conversions: int = 1) -> None:
        with self._lock:
            self.conversions += conversions
            for stage, seconds in seconds_by_stage.items():
                self.seconds_by_stage[stage] += seconds


class Progress:
    def __init__(self) -> None:
        self.command = Activity()
        self.backends: dict[str, Activity] = {}  # by spec
        self.on_step: Callable[[], None] = lambda: None

    def begin(self, step: str, detail: str = "") -> None:
        """A step of the whole command. These are few, so each is told at once."""
        if (step, detail) != (self.command.step, self.command.detail):
            self.command.begin(step, detail)
            if step:
                self.on_step()

    def of(self, spec: str) -> Activity:
        return self.backends.setdefault(spec, Activity(label_of(spec)))
