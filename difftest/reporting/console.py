"""A campaign in the terminal: a live table there, plain lines anywhere else."""

from __future__ import annotations

import os
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from difftest.campaign.events import (
    Counted,
    Done,
    Event,
    Finished,
    Found,
    Judged,
    Overdue,
    Ready,
    Reducing,
    Replaying,
    Started,
)
from difftest.campaign.result import RunResult
from difftest.case import describe
from difftest.findings.facts import facts, printable, replay_command, timing_rows, title, versions_line
from difftest.findings.finding import FIXED, NEW, Finding
from difftest.judging.verdict import STATUSES, Verdict
from difftest.judging.wording import evidence

_PLAIN_PROGRESS_SECONDS = 20
_PLAIN_WIDTH = 200


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with status 1. The reader has left, but the run should go on."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Flags(NamedTuple):
    """What a command that is suggested needs, where the run did not use the default paths."""

    state: Sequence[str] = ()
    baseline: Sequence[str] = ()


class Terminal:
    """Everything goes out as `Text`, so nothing that a converter said is read as markup."""

    def __init__(self, stderr: bool = False) -> None:
        self.console = _Console(stderr=stderr, highlight=False, soft_wrap=True)
        if not self.console.is_terminal:
            self.console.width = _PLAIN_WIDTH

    def say(self, text: str = "", style: str = "") -> None:
        self.console.print(Text(printable(text), style=style))

    def echo(self, output: str) -> None:
        """A piece of a converter's output, which need not end a line."""
        self.console.print(Text(printable(Text.from_ansi(output + " ").plain[:-1]), style="dim"), end="")

    def table(
        self, headings: Sequence[str], rows: Iterable[Sequence[object]], numbers: Sequence[str] = ()
    ) -> Table:
        table = Table(
            box=box.SIMPLE_HEAD if self.console.is_terminal else None, pad_edge=False, show_edge=False
        )
        for heading in headings:
            table.add_column(heading, justify="right" if heading in numbers else "left", overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable(str(cell))) for cell in row))
        return table

    def show_finding(self, finding: Finding, flags: Flags) -> None:
        label = "known" if finding.known else finding.status
        self.say()
        self.say(f"{finding.id}  {title(finding)}" + ("" if label == NEW else f"  [{label}]"), "bold red")
        for line in finding_lines(finding, replay_command(finding, finding.id, *flags.state)):
            self.say(f"  {line}")
        add, paths = ["difftest", "baseline", "add", finding.id], [*flags.state, *flags.baseline]
        if finding.resembles and finding.complete:
            command = shlex.join([*add, "--to", finding.resembles, *paths])
            self.say(f"  If it is that entry's bug, run: {command}")
        if finding.regression and finding.complete:
            self.say(f"  If this change is intended, run: {shlex.join([*add, *paths])}")
        if finding.attachment and finding.attachment.folder:
            self.say(f"  Its files are in {finding.attachment.folder}.")


def style_of(verdict: Verdict) -> str:
    return "bold red" if verdict.failed else "green" if verdict.passed else "yellow"


def finding_lines(finding: Finding, replay: str) -> list[str]:
    (case, *rest), timings = facts(finding), timing_rows(finding)
    width = max(len(label) for label, _ in (case, *rest)) + 1
    return [
        f"{case[0] + ':':{width}} {case[1]}",
        *(f"    {line}" for line in evidence(finding.verdict)),
        *(f"    {size:18}{seconds}" for size, seconds in timings),
        *(f"{label + ':':{width}} {text}" for label, text in (*rest, ("replay", replay))),
    ]


@dataclass
class _Row:
    name: str
    activity: str = "starting"
    counts: Counter[str] = field(default_factory=Counter)
    findings: set[str] = field(default_factory=set)


class Progress:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._by_spec: dict[str, _Row] = {}
        self._by_name: dict[str, _Row] = {}
        self._began = self._reported = time.monotonic()

    def follow(self, events: Iterable[Event]) -> RunResult:
        console = self._terminal.console
        live = Live(console=console, get_renderable=self._table, transient=True, refresh_per_second=4)
        try:
            if console.is_terminal:
                live.start()
            for event in events:
                if isinstance(event, Finished):
                    result = event.result
                self._note(event)
                if not console.is_terminal and time.monotonic() - self._reported > _PLAIN_PROGRESS_SECONDS:
                    self._reported = time.monotonic()
                    counts = (
                        f"{row.name} {row.counts.total()} ({row.activity})" for row in self._by_name.values()
                    )
                    self._terminal.say(f"[{self._clock()}] cases so far: {', '.join(counts)}")
        finally:
            live.stop()
        return result

    def _note(self, event: Event) -> None:
        match event:
            case Started(_, targets):
                self._by_spec = {target.spec: _Row(target.spec) for target in targets}
            case Ready(target, backend, versions):
                row = self._by_name[backend] = self._by_spec[target.spec]
                row.name, row.activity = backend, "testing"
                place = f" (in {target.environment.name})" if target.environment.name else ""
                self._terminal.say(f"{backend}{place}: {versions_line(versions)}", "dim")
            case Judged(backend, _, verdict):
                self._by_name[backend].counts[verdict.status] += 1
            case Counted(backend, counts):
                self._by_name[backend].counts.update(counts)
            case Reducing(backend, draft):
                self._by_name[backend].activity = "reducing a failure" if draft else "testing"
            case Found(finding) if (
                finding.status != FIXED and finding.id not in self._by_name[finding.backend].findings
            ):
                self._by_name[finding.backend].findings.add(finding.id)
                if finding.status == NEW:
                    self._terminal.say(f"[{self._clock()}] found {finding.id}  {title(finding)}", "red")
            case Overdue(backend, case, limit):
                self._terminal.say(
                    f"[{self._clock()}] The time is up, but {backend} may hang on {describe(case)}. "
                    f"That case gets its limit of {limit:g} s.",
                    "yellow",
                )
            case Replaying(backend, left):
                self._by_name[backend].activity = f"{left} recorded cases to go" if left else "testing"
            case Done(target, problem):
                self._by_spec[target.spec].activity = "not tested" if problem else "done"

    def _clock(self) -> str:
        return "{}:{:02}".format(*divmod(int(time.monotonic() - self._began), 60))

    def _table(self) -> Table:
        rows = [
            (
                row.name,
                sum(list(row.counts.values())),
                *(row.counts[status] for status in STATUSES),
                len(row.findings),
                row.activity,
            )
            for row in list(self._by_spec.values())
        ]
        numbers = ("cases", *STATUSES, "findings")
        return self._terminal.table(("backend", *numbers, self._clock()), rows, numbers)
