"""`Gathering`: the news and results of many tasks, as the events and the result of one campaign."""

from __future__ import annotations

import dataclasses
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from difftest.backends.adapter import Declaration
from difftest.backends.specs import label_of
from difftest.campaign.cluster.task import unpacked
from difftest.campaign.events import Amended, Counted, Event, Found, Overdue, Ready, Withdrawn
from difftest.campaign.plan import Plan
from difftest.campaign.result import BackendResult, RunResult
from difftest.case import Case
from difftest.findings.finding import NEW, Finding
from difftest.findings.grouping import linked
from difftest.findings.register import Register

_OVERDUE_MARGIN = 2  # a case's limit leaves out the time that it waits for a core


class Gathering:
    """A task that runs again after a lost worker replaces what it said before and adds nothing twice."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._names = [label_of(target.spec) for target in plan.targets]
        self._register = Register(plan.earlier, aliases=plan.aliases)
        self._results = [BackendResult() for _ in plan.targets]
        self._late_errors: dict[int, str] = {}
        self._lasting: dict[tuple[int, str], str] = {}  # by task and its own id for a finding
        self._accounts: dict[str, dict[tuple[int, str], Finding]] = defaultdict(dict)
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
            yield Found(self._enter(message["task"], self._finding(message["found"])))
        elif "amended" in message:
            yield Amended(self._finding(message["amended"]))
        elif "overdue" in message:
            self.waits_until = max(self.waits_until, time.monotonic() + _OVERDUE_MARGIN * message["limit"])
            yield Overdue(message["overdue"], Case.from_dict(message["case"]), message["limit"])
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
            self._enter(task, finding)
        for document in result["not_rechecked"]:
            self._register.leave_open(
                Finding.from_dict(document), document["reason"], document["out_of_time"]
            )
        for finding in map(self._finding, result["findings"]):
            if finding.complete:
                yield Found(self._enter(task, finding))
            else:
                self._unfinished.append((task, finding))

    def finish(self) -> Iterator[Event]:
        """Unfinished reductions come last, since another task has often finished the same bug."""
        for task, finding in self._unfinished:
            yield Found(self._enter(task, finding))
        register = self._register
        for way in linked(
            [*{**register.earlier, **register.open}.values()], [register.earlier], register.open
        ):
            if way.id in register.open and way.part_of != register.open[way.id].part_of:
                yield Found(register.enter(way))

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
        backends = dict(zip(self._names, self._results, strict=True))
        whole = RunResult(self._plan.seed, backends, unsettled=list(self._register.unsettled.values()))
        whole.group(findings, list(self._register.fixed.values()), self._plan.earlier)
        return whole

    def _finding(self, document: dict[str, Any]) -> Finding:
        finding = unpacked(document)
        # As the user named it here, not by the full path that the task was given.
        adapter = self._plan.targets[self._names.index(finding.backend)].spec
        return dataclasses.replace(finding, adapter=adapter)

    def _enter(self, task: int, finding: Finding) -> Finding:
        register, key = self._register, (task, finding.id)
        if key not in self._lasting:
            # What one task holds apart, it has told apart by running both.
            apart = [name for (other, _), name in self._lasting.items() if other == task and finding.complete]
            twin = finding if finding.status != NEW else register.twin_of(finding, apart)
            self._lasting[key] = twin.id if twin else register.free_id(finding.id)
        accounts = self._accounts[name := self._lasting[key]]
        part_of = self._lasting.get((task, finding.part_of), finding.part_of)
        accounts[key] = dataclasses.replace(finding, id=name, part_of="" if part_of == name else part_of)
        return register.enter(*accounts.values())
