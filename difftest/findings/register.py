"""`Register`: the one book of findings. It gives each bug one id, one account and one status.

A backend's lane, a cluster's coordinator and `difftest merge` each fill one.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple

from difftest.backends.adapter import Declaration
from difftest.case.space import Space
from difftest.findings.finding import BACK_AGAIN, FIXED, NEW, STILL_FAILING, UNREPORTED, UNTRIED, Finding
from difftest.findings.manner import widened
from difftest.findings.sameness import has_spread, matching_trigger, same_bug
from difftest.findings.ways_in import raise_the_same

# Where sources disagree, the later status here holds: one's memory beats another's surprise.
PRECEDENCE = (FIXED, UNREPORTED, NEW, BACK_AGAIN, STILL_FAILING)
_MOST_TRIGGERS = 12  # where sizes trade off, every night may find another mix


class Unsettled(NamedTuple):
    """A finding that was open, and that a run has neither seen fail nor shown to be fixed."""

    finding: Finding
    reason: str


class Register:
    """A `source` is another register, whose ids are its own. Without one, a finding was made here."""

    def __init__(
        self,
        earlier: Iterable[Finding] = (),
        declarations: Mapping[str, Declaration] | None = None,
        aliases: Mapping[str, str] | None = None,
        on_entry: Callable[[Finding], None] = lambda finding: None,
    ) -> None:
        self.earlier = {finding.id: finding for finding in earlier}
        self.declarations = dict(declarations or {})
        self.open: dict[str, Finding] = {}
        self.fixed: dict[str, Finding] = {}
        self.unsettled: dict[str, Unsettled] = {}
        self._aliases = dict(aliases or {})
        self._on_entry = on_entry
        self._accounts: dict[str, dict[Hashable, Finding]] = defaultdict(dict)
        self._identified: dict[tuple[Hashable, str], str] = {}
        self._heard_of: list[Finding] = []  # what sources have identified, under the lasting ids

    def identify(self, finding: Finding, source: Hashable = None, known_as: str | None = None) -> str:
        """The lasting id of its bug. A source that shares our history may say what it is `known_as`."""
        if source is None:
            # An unfinished finding is a failure that none of these explained. Only its message can join it.
            firm = (bug for bug in self.open.values() if bug.firm and not finding.complete)
            apart = {bug.id for bug in firm if not raise_the_same(bug, finding)}
            return self._twin(finding, apart) or self._free_id(finding.id)
        if (source, finding.id) not in self._identified:
            # What one source holds apart, it has told apart by running both.
            apart = {name for (other, _), name in self._identified.items() if other == source}
            twin = known_as or self._twin(finding, apart if finding.complete else set(), or_narrower=True)
            lasting = self._identified[source, finding.id] = twin or self._free_id(finding.id)
            self._heard_of.append(dataclasses.replace(finding, id=lasting))
        return self._identified[source, finding.id]

    def enter(self, finding: Finding, source: Hashable = None) -> Finding:
        """Add an account of a bug. A source's later account of a finding replaces its earlier one."""
        lasting = self.identify(finding, source)
        accounts = self._accounts[lasting]
        accounts[len(accounts) if source is None else (source, finding.id)] = finding
        return self._told(self._settle(lasting))

    def confirm(self, finding: Finding) -> Finding:
        """Make this the whole account of the bug with its id."""
        return self._told(self.amend(finding))

    def amend(self, finding: Finding) -> Finding:
        """Like `confirm`, for a detail that nobody need hear of at once."""
        self._accounts[finding.id] = {0: finding}
        return self._settle(finding.id)

    def leave_open(self, finding: Finding, reason: str) -> None:
        if finding.id not in self.open and finding.id not in self.fixed:
            self.unsettled[finding.id] = Unsettled(finding, reason)

    def withdraw(self, identifier: str) -> None:
        for table in (self.earlier, self.open, self.unsettled, self._accounts):
            table.pop(identifier, None)

    def _told(self, finding: Finding) -> Finding:
        self._on_entry(finding)
        return finding

    def _bugs(self) -> list[Finding]:
        """Each account of each, since a source may have moved its case. Those that fail now come first."""
        every = [*{**self.open, **self.earlier, **self.fixed, **self.open}.values(), *self._heard_of]
        finished = {bug.id for bug in every if bug.complete}
        return [bug for bug in every if bug.complete or bug.id not in finished]

    def _declaration(self, finding: Finding) -> Declaration:
        return self.declarations.get(finding.backend) or Declaration(finding.backend, Space())

    def _twin(self, finding: Finding, apart: set[str], or_narrower: bool = False) -> str | None:
        bugs, declaration = self._bugs(), self._declaration(finding)
        named = self._aliases.get(finding.id, finding.id)
        likeliest_first = sorted(
            bugs, key=lambda bug: (not bug.complete, bug.case != finding.case, bug.id != named)
        )
        for bug in likeliest_first:
            resumed = bug.id == named and not bug.complete
            if bug.id not in apart and (resumed or same_bug(bug, finding, declaration)):
                return bug.id
        narrower = (bug for bug in likeliest_first if or_narrower and bug.id not in apart)
        return next((bug.id for bug in narrower if has_spread(bug, finding, declaration)), None)

    def _free_id(self, identifier: str) -> str:
        """Two bugs may have the same case and symptoms, and so the same hash."""
        taken = {*self._aliases, *(bug.id for bug in self._bugs())}
        while identifier in taken:
            identifier = hashlib.sha256(identifier.encode()).hexdigest()[:8]
        return identifier

    def _settle(self, lasting: str) -> Finding:
        every, earlier = list(self._accounts[lasting].values()), self.earlier.get(lasting)
        # A failure in one place outweighs a pass in another.
        accounts = [account for account in every if account.status != FIXED] or every
        status = _status(accounts, earlier)
        finding = functools.reduce(self._joined, accounts)
        if earlier and earlier.complete and not finding.complete:
            finding = dataclasses.replace(earlier, known=finding.known)
        versions = accounts[0].passed_with or accounts[0].verdict.versions
        changes = earlier.changes_to(versions) if earlier and {earlier.status, status} != {FIXED} else {}
        finding = dataclasses.replace(
            finding,
            id=lasting,
            status=status,
            failures=sum(account.failures for account in accounts),
            other_backends=_other_backends(accounts),
            changed_versions=changes or accounts[0].changed_versions,
            passed_with=accounts[0].passed_with if status == FIXED else {},
        )
        for table in (self.open if status == FIXED else self.fixed, self.unsettled):
            table.pop(lasting, None)
        (self.fixed if status == FIXED else self.open)[lasting] = finding
        return finding

    def _joined(self, first: Finding, second: Finding) -> Finding:
        """One account, with the ways into the bug that either knows."""
        if not first.complete and (second.complete or second.minimal > first.minimal):
            return second
        if not second.complete:
            return first
        if first.case == second.case and first.verdict.kind == "crash" and second.firm and not first.firm:
            first, second = second, first
        inside = matching_trigger(first.pattern, second.case, self._declaration(first).space) is not None
        more = second.pattern.triggers[inside or first.case == second.case :]
        triggers = tuple(dict.fromkeys((*first.pattern.triggers, *more)))[:_MOST_TRIGGERS]
        pattern = dataclasses.replace(widened(first.pattern, second.pattern), triggers=triggers)
        return dataclasses.replace(first, pattern=pattern)


def _status(accounts: list[Finding], earlier: Finding | None) -> str:
    claimed = max((account.status for account in accounts), key=PRECEDENCE.index)
    if claimed == FIXED or earlier is None or earlier.status == UNREPORTED:
        return claimed
    return BACK_AGAIN if earlier.status == FIXED or claimed == BACK_AGAIN else STILL_FAILING


def _other_backends(accounts: list[Finding]) -> dict[str, str]:
    statuses: dict[str, str] = {}
    for account in accounts:
        for name, status in account.other_backends.items():
            statuses[name] = statuses.get(name, status) if status == UNTRIED else status
    return statuses
