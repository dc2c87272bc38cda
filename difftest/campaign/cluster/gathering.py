"""`Gathering`: the news and results of many tasks, as the events and the result of one campaign."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator, Mapping
from typing import Any

from difftest.backends.adapter import Declaration
from difftest.campaign.cluster.task import unpacked
from difftest.campaign.events import Amended, Counted, Event, Found, Outdated, Overdue, Ready, Withdrawn
from difftest.campaign.plan import Plan
from difftest.campaign.result import BackendResult, RunResult
from difftest.case import Case
from difftest.findings.finding import FIXED, NEW, Finding
from difftest.findings.register import Register

_OVERDUE_MARGIN = 2  # a case's limit leaves out the time that it waits for a core


class Gathering:
    """A task that runs again after a lost worker replaces what it said before and adds nothing twice."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._names = [target.spec for target in plan.targets]
        self._register = Register(plan.earlier, aliases=plan.aliases)
        self._results = [BackendResult() for _ in plan.targets]
        self._late_errors: dict[int, str] = {}
        self._unfinished: list[tuple[int, Finding]] = []
        self.waits_until = 0.0  # for an overdue case, on the monotonic clock

    @property
    def hopeless(self) -> bool:
        return all((result.error and not result.judged) or result.skipped for result in self._results)

    def hear(self, message: Mapping[str, Any]) -> Iterator[Event]:
        if "ready" in message:
            position, declaration = message["ready"], Declaration.from_dict(message["declaration"])
            self._names[position] = name = declaration.name
            self._results[position].versions.update(message["versions"])
            if name not in self._register.declarations:
                self._register.declarations[name] = declaration
                yield Ready(self._plan.targets[position], name, message["versions"], declaration)
        elif "found" in message:
            yield from self._add(message["task"], self._finding(message["found"]))
        elif "amended" in message:
            yield Amended(self._finding(message["amended"]))
        elif "overdue" in message:
            self.waits_until = max(self.waits_until, time.monotonic() + _OVERDUE_MARGIN * message["limit"])
            yield Overdue(message["overdue"], Case.from_dict(message["case"]), message["limit"])
        elif "outdated" in message:
            yield Outdated(message["outdated"], Case.from_dict(message["case"]), message["reason"])
        elif "withdrawn" in message:
            self._register.withdraw(message["withdrawn"])
            yield Withdrawn(message["withdrawn"], message["same_as"])
        else:
            yield from (Counted(name, counts) for name, counts in message["counts"].items())

    def take(self, task: int, result: Mapping[str, Any]) -> Iterator[Event]:
        for position, document in enumerate(result["backends"].values()):
            part = BackendResult.from_dict(document)
            if result["late"] and part.error:  # it may only have had no time to warm up
                self._late_errors[position], part.error = part.error, None
            self._results[position].add(part)
        for finding in map(self._finding, result["fixed"]):
            self._register.identify(finding, task, finding.id)
            self._register.enter(finding, task)
        for document in result["not_rechecked"]:
            self._register.leave_open(Finding.from_dict(document), document["reason"])
        for finding in map(self._finding, result["findings"]):
            if finding.complete:
                yield from self._add(task, finding)
            else:
                self._unfinished.append((task, finding))

    def finish(self) -> Iterator[Event]:
        """Unfinished reductions come last, since another task has often finished the same bug."""
        for task, finding in self._unfinished:
            yield from self._add(task, finding)

    def result(self, stopped: bool) -> RunResult:
        findings = sorted(
            self._register.open.values(), key=lambda finding: self._names.index(finding.backend)
        )
        for position, (name, result) in enumerate(zip(self._names, self._results, strict=True)):
            found = any(finding.backend == name for finding in findings)
            if not (result.judged or result.error or result.skipped or found or stopped):
                result.error = self._late_errors.get(position) or (
                    f"No Dask worker finished a case of {name} in the time given. "
                    "Check that the cluster has workers, or raise --max-time."
                )
        return RunResult(
            self._plan.seed,
            dict(zip(self._names, self._results, strict=True)),
            findings,
            list(self._register.fixed.values()),
            list(self._register.unsettled.values()),
        )

    def _finding(self, document: dict[str, Any]) -> Finding:
        finding = unpacked(document)
        # As the user named it here, not by the full path that the task was given.
        adapter = self._plan.targets[self._names.index(finding.backend)].spec
        return dataclasses.replace(finding, adapter=adapter)

    def _add(self, task: int, finding: Finding) -> Iterator[Event]:
        self._register.identify(finding, task, None if finding.status == NEW else finding.id)
        entered = self._register.enter(finding, task)
        if entered.status == finding.status or FIXED not in (entered.status, finding.status):
            yield Found(entered)
