"""`CampaignView`: a row for each backend of a run, and a line for each thing that it finds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from rich.table import Table

from difftest.campaign.events import Counted, Done, Event, Finished, Found, Judged, Overdue, Ready, Started
from difftest.campaign.result import RunResult
from difftest.case import describe
from difftest.findings.facts import title, versions_line
from difftest.findings.finding import FIXED, NEW
from difftest.judging.verdict import STATUSES
from difftest.reporting.console import Terminal
from difftest.reporting.display import Display, clock, conversions, doing
from difftest.runtime.progress import Activity


@dataclass
class _Row:
    activity: Activity
    idle: str = "waiting"  # what it does while it has no step on this machine
    counts: Counter[str] = field(default_factory=Counter)
    findings: set[str] = field(default_factory=set)

    @property
    def doing(self) -> str:
        return doing(self.activity) or self.idle


class CampaignView:
    def __init__(self, display: Display, max_cases: int | None, max_time: float | None) -> None:
        self._display, self._terminal = display, Terminal()
        self._max_cases = max_cases
        self._limit = f" of {clock(max_time)}" if max_time else ""
        self._by_spec: dict[str, _Row] = {}
        self._by_name: dict[str, _Row] = {}

    def follow(self, events: Iterable[Event]) -> RunResult:
        self._display.view = self
        try:
            for event in events:
                if isinstance(event, Finished):
                    result = event.result
                self._note(event)
        finally:
            self._display.view = None
        return result

    def line(self) -> str:
        rows = (
            f"{row.activity.name} {self._cases(row)}, {conversions(row.activity.conversions)} ({row.doing})"
            for row in list(self._by_spec.values())
            if row.doing != "waiting"
        )
        return f"cases so far: {'; '.join(rows) or 'none'}" + (self._limit and f". Time: {self._time}")

    def table(self) -> Table:
        rows = [
            (
                row.activity.name,
                self._cases(row),
                *(row.counts[status] for status in STATUSES),
                len(row.findings),
                row.doing,
            )
            for row in list(self._by_spec.values())
        ]
        numbers = ("cases", *STATUSES, "findings")
        return self._terminal.table(("backend", *numbers, self._time), rows, numbers)

    @property
    def _time(self) -> str:
        return self._display.clock + self._limit

    def _cases(self, row: _Row) -> str:
        count = sum(list(row.counts.values()))  # a copy, since another thread adds to it
        return f"{count} of {self._max_cases}" if self._max_cases else str(count)

    def _note(self, event: Event) -> None:
        say, now = self._terminal.say, self._display.clock
        match event:
            case Started(_, targets):
                self._by_spec = {one.spec: _Row(self._display.progress.of(one.spec)) for one in targets}
            case Ready(target, backend, versions):
                row = self._by_name[backend] = self._by_spec[target.spec]
                row.activity.name, row.idle = backend, "testing"
                place = f" (in {target.environment.name})" if target.environment.name else ""
                say(f"{backend}{place}: {versions_line(versions)}", "dim")
            case Judged(backend, _, verdict):
                self._by_name[backend].counts[verdict.status] += 1
            case Counted(backend, counts):
                self._by_name[backend].counts.update(counts)
            case Found(finding) if (
                finding.status != FIXED and finding.id not in self._by_name[finding.backend].findings
            ):
                self._by_name[finding.backend].findings.add(finding.id)
                if finding.status == NEW:
                    say(f"[{now}] found {finding.id}  {title(finding)}", "red")
            case Overdue(backend, case, limit):
                say(
                    f"[{now}] The time is up, but {backend} may hang on {describe(case)}. "
                    f"That case gets its limit of {limit:g} s.",
                    "yellow",
                )
            case Done(target, problem):
                self._by_spec[target.spec].idle = "not tested" if problem else "done"
