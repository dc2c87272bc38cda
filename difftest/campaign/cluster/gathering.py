"""`Gathering`: the news and results of many tasks, as the events and the result of one campaign."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from difftest.backends.adapter import Declaration
from difftest.campaign.cluster.task import unpacked
from difftest.campaign.events import Counted, Event, Found, Ready, StillFixed, Withdrawn
from difftest.campaign.plan import Plan
from difftest.campaign.result import BackendResult, RunResult
from difftest.findings.finding import FIXED, NEW, Finding
from difftest.findings.twins import joined, other_backends_of, twin_of


class Gathering:
    """A task that runs again after a lost worker replaces what it said before and adds nothing twice."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._names = [target.spec for target in plan.targets]
        self._declarations: dict[str, Declaration] = {}
        self._results = [BackendResult() for _ in plan.targets]
        self._late_errors: dict[int, str] = {}
        self._accounts: dict[str, dict[tuple[int, str], Finding]] = {}  # by lasting id, then task and own id
        self._open: dict[str, Finding] = {}
        self._fixed: dict[str, Finding] = {}
        self._unfinished: list[tuple[int, Finding]] = []

    @property
    def hopeless(self) -> bool:
        return all(result.error or result.skipped for result in self._results)

    def hear(self, message: Mapping[str, Any]) -> Iterator[Event]:
        if "ready" in message:
            position, declaration = message["ready"], Declaration.from_dict(message["declaration"])
            self._names[position] = name = declaration.name
            self._results[position].versions.update(message["versions"])
            if name not in self._declarations:
                self._declarations[name] = declaration
                yield Ready(self._plan.targets[position], name, message["versions"], declaration)
        elif "found" in message:
            yield from self._add(message["task"], self._finding(message["found"]))
        elif "still_fixed" in message:
            yield StillFixed(self._finding(message["still_fixed"]))
        elif "withdrawn" in message:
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
            self._fixed[finding.id] = finding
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
        findings = sorted(self._open.values(), key=lambda finding: self._names.index(finding.backend))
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
            [finding for finding in self._fixed.values() if finding.id not in self._open],
        )

    def _finding(self, document: dict[str, Any]) -> Finding:
        finding = unpacked(document)
        # As the user named it here, not by the full path that the task was given.
        adapter = self._plan.targets[self._names.index(finding.backend)].spec
        return dataclasses.replace(finding, adapter=adapter)

    def _add(self, task: int, finding: Finding) -> Iterator[Event]:
        if finding.status == FIXED:
            self._fixed[finding.id] = finding
            if finding.id not in self._open:  # a failure on one machine outweighs a pass on another
                yield Found(finding)
            return
        declaration = self._declarations.get(finding.backend)
        lasting = self._lasting_id(task, finding)
        accounts = self._accounts.setdefault(lasting, {})
        accounts[task, finding.id] = finding
        first = next(iter(accounts.values()))
        self._open[lasting] = dataclasses.replace(
            functools.reduce(lambda one, other: joined(one, other, declaration), accounts.values()),
            id=lasting,
            status=first.status,
            failures=sum(account.failures for account in accounts.values()),
            other_backends=other_backends_of(accounts.values()),
        )
        yield Found(self._open[lasting])

    def _lasting_id(self, task: int, finding: Finding) -> str:
        for lasting, accounts in self._accounts.items():
            if any(own == finding.id for _, own in accounts):
                return lasting
        if finding.status != NEW:
            return finding.id
        # What one task holds apart, it has told apart by running both.
        others = (
            other
            for lasting, other in self._open.items()
            if not finding.complete or all(number != task for number, _ in self._accounts[lasting])
        )
        twin = twin_of(finding, others, self._declarations.get(finding.backend))
        return twin.id if twin else finding.id
