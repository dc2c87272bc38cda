"""`Terminal`: text, tables and findings, on stdout or stderr."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from difftest.findings.facts import facts, printable, replay_command, timing_rows, title
from difftest.findings.finding import NEW, Finding
from difftest.judging.verdict import Verdict
from difftest.judging.wording import evidence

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

    live_console: ClassVar[Console | None] = None  # only that one can print above a live display

    def __init__(self, stderr: bool = False) -> None:
        self._own = _Console(stderr=stderr, highlight=False, soft_wrap=True)
        if not self._own.is_terminal:
            self._own.width = _PLAIN_WIDTH

    @property
    def console(self) -> Console:
        return self.live_console if self.live_console and self._own.is_terminal else self._own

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
