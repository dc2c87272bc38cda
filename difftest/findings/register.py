"""`Register`: the findings of a run under way, each under the id that earlier runs gave it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from difftest.backends.adapter import Declaration
from difftest.case.axes import INCIDENTAL
from difftest.case.space import Space
from difftest.findings.finding import ALWAYS, FIXED, FLAKY, SEQUENCE, Finding
from difftest.findings.log import combined
from difftest.findings.matching import JudgedCase
from difftest.findings.signature import GROSSER, is_grosser, is_the_same_fault

NO_TIME = "the time ran out first"


class Unsettled(NamedTuple):
    """A finding that was open, and that a run has neither seen fail nor shown to be fixed."""

    finding: Finding
    reason: str
    out_of_time: bool = False  # more time would have settled it


class Register:
    """It holds each way to fail by itself. They are grouped only to be shown."""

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

    def twin_of(self, finding: Finding, apart: Container[str] = ()) -> Finding | None:
        """The finding that this one repeats, other than those that it is known to be `apart` from."""
        declaration = self.declarations.get(finding.backend) or Declaration(finding.backend, Space())
        named = self._aliases.get(finding.id, finding.id)
        for other in sorted(
            (one for one in self._all().values() if one.id not in apart),
            key=lambda one: (not one.complete, one.case != finding.case, one.id != named),
        ):
            if (other.id == named and not other.complete) or covers(other, finding, declaration):
                return other
        return None

    def free_id(self, identifier: str) -> str:
        """Two bugs may have the same case and symptoms, and so the same hash."""
        while identifier in self._aliases or identifier in self._all():
            identifier = hashlib.sha256(identifier.encode()).hexdigest()[:8]
        return identifier

    def enter(self, *accounts: Finding) -> Finding:
        """Say how the finding with their id does in this run."""
        self._on_entry(finding := self.amend(*accounts))
        return finding

    def amend(self, *accounts: Finding) -> Finding:
        """Like `enter`, for a detail that nobody need hear of at once."""
        finding = combined(accounts, self.earlier.get(accounts[0].id))
        for table in (self.open if finding.status == FIXED else self.fixed, self.unsettled):
            table.pop(finding.id, None)
        (self.fixed if finding.status == FIXED else self.open)[finding.id] = finding
        return finding

    def leave_open(self, finding: Finding, reason: str, out_of_time: bool = False) -> None:
        if finding.id not in self.open and finding.id not in self.fixed:
            self.unsettled[finding.id] = Unsettled(finding, reason, out_of_time)

    def withdraw(self, identifier: str) -> None:
        for table in (self.earlier, self.open, self.unsettled):
            table.pop(identifier, None)

    def _all(self) -> dict[str, Finding]:
        """Those that fail now come first, and each has its latest account."""
        return {**self.open, **self.earlier, **self.fixed, **self.open}


def covers(known: Finding, found: Finding, declaration: Declaration) -> bool:
    """Whether `found` says nothing that `known` does not: it has that signature, inside that trigger."""
    ours, theirs = known.signature, found.signature
    if known.attachment or found.attachment:
        return (known.id, known.attachment) == (found.id, found.attachment)
    if known.regression or found.regression:
        return known.id == found.id
    if known.backend != found.backend or ours.contradicts(theirs):
        return False
    judged = JudgedCase(found.case, found.verdict, declaration)
    if known.case == found.case:
        return _fails_as_before(known, found, judged)
    # The trigger of a fixed bug says nothing about a case that fails now.
    if (known.status == FIXED) != (found.status == FIXED):
        return False
    if not known.complete:
        return found.complete and covers(found, replace(known, status=found.status), declaration)
    if ours.data_dependent and theirs.data_dependent:
        # Any output may be hit first, and each of the two cases may be near the tolerance by chance.
        return ours.kinds == theirs.kinds and not is_grosser(theirs.error, ours.error, GROSSER**2)
    if not (known.firm or found.reproduces in (known.reproduces, None)):
        return False
    if known.has_rough_sizes and found.has_rough_sizes:
        # Unusual data may bring such a bug out anywhere, since it decides what the damage meets.
        by_data = known.reproduces == FLAKY and {one.axis for one in found.trigger or ()} <= {*INCIDENTAL}
        known = replace(known, triggers=((),) if by_data and found.trigger else known.triggers_without_sizes)
    own = theirs.symptoms & judged.symptoms
    # A stored verdict has no numbers, so the two signatures must agree on how those are wrong.
    has_a_formula = (ours.exact or ours.distortion) and found.complete and not found.verdict.actual
    if has_a_formula and ours.numbers != theirs.numbers:
        return False
    return bool(own) and own <= judged.explained_by(known)


def _fails_as_before(known: Finding, found: Finding, judged: JudgedCase) -> bool:
    ours, theirs = known.signature, found.signature
    # A failure that comes nearly always may be taken for a steady one, but a rare one cannot.
    is_rare = known.reproduces == FLAKY and known.rate is not None and 2 * known.rate[0] <= known.rate[1]
    if (is_rare or known.reproduces == SEQUENCE) and found.reproduces == ALWAYS and not known.damages_memory:
        return False
    if found.verdict.fault:
        return is_the_same_fault(found.verdict, ours)
    if not known.possible_symptoms & found.possible_symptoms:
        return False
    has_another_number = ours.distortion and theirs.distortion and not is_grosser(theirs.error, ours.error)
    return bool(has_another_number or judged.looks_like(known) or not found.verdict.failed)
