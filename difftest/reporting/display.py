"""`Display`: shows a command's progress, live in a terminal and as plain lines anywhere else."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from typing import Protocol

from rich.console import RenderableType
from rich.live import Live
from rich.text import Text

from difftest.findings.facts import printable
from difftest.reporting.console import Terminal
from difftest.runtime.progress import Activity, Progress

_SECONDS_BETWEEN_LINES = 10
_LEAST_SECONDS = 0.001


class View(Protocol):
    """What a campaign shows in place of the one line."""

    def line(self) -> str: ...
    def table(self) -> RenderableType: ...


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def doing(activity: Activity) -> str:
    return f"{activity.step}: {activity.detail}" if activity.detail else activity.step


class Display:
    def __init__(self, progress: Progress, verbose: bool = False) -> None:
        self.progress, self._verbose = progress, verbose
        self.view: View | None = None
        self._began = self._said = time.monotonic()
        self._ended = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._live: Live | None = None

    @property
    def clock(self) -> str:
        return clock(time.monotonic() - self._began)

    def start(self) -> None:
        if (console := Terminal().console).is_terminal:
            self._live = Live(
                console=console, get_renderable=self._renderable, transient=True, refresh_per_second=4
            )
            self._live.start()
            Terminal.live_console = console
        else:
            self.progress.on_step = self._say
            self._ticker.start()

    def close(self) -> None:
        self._ended.set()
        if self._ticker.is_alive():
            self._ticker.join()
        if self._live:
            self._live.stop()
            Terminal.live_console = None
        if self._verbose and (rows := list(self._times())):
            terminal = Terminal(stderr=True)
            terminal.say(f"\nWhere the {time.monotonic() - self._began:.1f} s went", "bold")
            terminal.console.print(terminal.table(("backend", "step or stage", "seconds"), rows, ["seconds"]))

    def _line(self) -> str:
        backends = list(self.progress.backends.values())
        parts = [
            doing(self.progress.command),
            *(f"{one.name} is {doing(one)}" for one in backends if one.step),
        ]
        line, count = "; ".join(filter(None, parts)), sum(one.conversions for one in backends)
        return f"{line or 'running cases'} ({conversions(count)} so far)" if count else line

    def _renderable(self) -> RenderableType:
        if view := self.view:
            return view.table()
        return Text(printable(f"[{self.clock}] {line}") if (line := self._line()) else "", style="dim")

    def _say(self) -> None:
        self._said, view = time.monotonic(), self.view
        if line := view.line() if view else self._line():
            Terminal(stderr=not view).say(f"[{self.clock}] {line}", "dim")

    def _tick(self) -> None:
        while not self._ended.wait(0.5):
            if time.monotonic() - self._said >= _SECONDS_BETWEEN_LINES:
                self._say()

    def _times(self) -> Iterator[tuple[str, str, str]]:
        for activity in (self.progress.command, *self.progress.backends.values()):
            activity.begin("")
            for step, seconds in activity.seconds_by_step.items():
                if seconds >= _LEAST_SECONDS:
                    yield activity.name, step, f"{seconds:.3f}"
            if stages := activity.seconds_by_stage:
                total = f"{sum(stages.values()):.3f}"
                yield activity.name, f"in its workers, for {conversions(activity.conversions)}", total
                for stage, seconds in stages.items():
                    yield activity.name, f"  {stage}", f"{seconds:.3f}"


def conversions(count: int) -> str:
    return f"{count} conversion{'' if count == 1 else 's'}"
