"""Recognise one bug in the findings of separate runs, without running anything."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from difftest.backends.adapter import Declaration
from difftest.case.space import Space
from difftest.findings.finding import ALWAYS, FIXED, UNTRIED, Finding
from difftest.findings.known import Failure, matching_trigger
from difftest.findings.sameness import same_bug
from difftest.judging.signs import akin

_MOST_TRIGGERS = 6  # where sizes trade off, every night may find another mix


def twin_of(finding: Finding, others: Iterable[Finding], declaration: Declaration | None) -> Finding | None:
    """The one of `others` that is the same bug, perhaps reached by another way."""
    candidates = [other for other in others if other.backend == finding.backend]
    for other in candidates:
        if other.case == finding.case and akin(other.pattern.signs) & finding.pattern.signs:
            return other
    declaration = declaration or Declaration(finding.backend, Space())
    # The trigger of a fixed bug says nothing about a case that fails now.
    alike = (other for other in candidates if (other.status == FIXED) == (finding.status == FIXED))
    return next((other for other in alike if _same(finding, other, declaration)), None)


def joined(first: Finding, second: Finding, declaration: Declaration | None) -> Finding:
    """One account of a bug, under the id of `first`, with the ways into it that either knows."""
    if not first.complete and (second.complete or second.minimal > first.minimal):
        return dataclasses.replace(second, id=first.id)
    if not second.complete:
        return first
    space = declaration.space if declaration else Space()
    if first.case == second.case or matching_trigger(first.pattern, second.case, space) is not None:
        more = second.pattern.triggers[1:]
    else:
        more = second.pattern.triggers
    triggers = tuple(dict.fromkeys((*first.pattern.triggers, *more)))[:_MOST_TRIGGERS]
    return dataclasses.replace(first, pattern=dataclasses.replace(first.pattern, triggers=triggers))


def other_backends_of(accounts: Iterable[Finding]) -> dict[str, str]:
    """What any of several runs learnt of the other backends."""
    statuses: dict[str, str] = {}
    for account in accounts:
        for name, status in account.other_backends.items():
            statuses[name] = statuses.get(name, status) if status == UNTRIED else status
    return statuses


def _same(finding: Finding, other: Finding, declaration: Declaration) -> bool:
    variants = {finding.pattern.variant, other.pattern.variant} - {None}
    if len(variants) > 1:
        return False
    if _covers(other, finding, declaration):
        return True
    if finding.complete and other.complete:
        return same_bug(other, finding)  # one that merely reaches further than a known bug is a new bug
    return _covers(finding, other, declaration)


def _covers(general: Finding, special: Finding, declaration: Declaration) -> bool:
    firm = general.reproduces == ALWAYS or general.verdict.kind == "exception"
    if not general.complete or not (firm or general.reproduces == special.reproduces):
        return False
    failure = Failure(special.case, special.verdict, declaration, declaration.space)
    own = special.pattern.signs & failure.signs
    pattern = dataclasses.replace(general.pattern, signs=akin(general.pattern.signs))
    return bool(own) and own <= failure.covered_by(pattern)
