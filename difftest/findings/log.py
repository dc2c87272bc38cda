"""The log of observations, from which each finding's status and account are derived.

No observation is ever changed or removed, and the order in which they arrive does not matter. So the union
of two logs is a log.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from difftest.findings.finding import BACK_AGAIN, FIXED, NEW, STILL_FAILING, UNREPORTED, UNTRIED, Finding

# Where the jobs of one night disagree, the later status here holds: a failure outweighs a pass.
_PRECEDENCE = (FIXED, UNREPORTED, NEW, BACK_AGAIN, STILL_FAILING)
# The events that are no status.
NOTED, SAME_AS, PART_OF, WITHDRAWN = "noted", "same as", "part of", "withdrawn"


class Observation(NamedTuple):
    time: str  # ISO 8601 in UTC, so that text order is time order
    run: str
    number: int  # within its run
    finding: str  # an id; empty where a reduction has ended
    event: str  # the status that the run gave it, or one of those above. UNREPORTED is a reduction's draft
    about: str = ""  # the key of its account, or the other finding's id
    backend: str = ""  # of a draft
    failures: int = 0  # the run's cases that it explains


class Record(NamedTuple):
    finding: Finding
    first_run: str
    last_run: str  # the one that gave it its status
    statuses: Mapping[str, str]  # by night


def status_after(earlier: str | None, claimed: Iterable[str]) -> str:
    status = max(claimed, key=_PRECEDENCE.index)
    if status == FIXED or earlier in (None, UNREPORTED):
        return status
    return BACK_AGAIN if earlier == FIXED or status == BACK_AGAIN else STILL_FAILING


def combined(accounts: Sequence[Finding], earlier: Finding | None) -> Finding:
    """One account of a finding, from those that the jobs of a night give and the one before them."""
    status = status_after(earlier.status if earlier else None, (account.status for account in accounts))
    accounts = [account for account in accounts if (account.status == FIXED) == (status == FIXED)]
    best = finding = max(accounts, key=lambda account: (account.complete, account.minimal))
    if earlier and earlier.complete and not best.complete:
        finding = replace(earlier, known=best.known)
    versions = best.passed_with or best.verdict.versions
    changes = earlier.changes_to(versions) if earlier and {earlier.status, status} != {FIXED} else {}
    others = [pair for account in accounts for pair in account.other_backends.items()]
    return replace(
        finding,
        id=accounts[0].id,
        status=status,
        failures=sum(account.failures for account in accounts),
        other_backends=dict(others) | {name: found for name, found in others if found != UNTRIED},
        changed_versions=changes or best.changed_versions,
        passed_with=best.passed_with if status == FIXED else {},
    )


def aliases_in(log: Iterable[Observation]) -> dict[str, str]:
    """From an id that was shown once to the finding that it turned out to be."""
    aliases: dict[str, str] = {}
    for one in sorted(one for one in log if one.event == SAME_AS):
        old, new = (aliases.get(name, name) for name in (one.finding, one.about))
        if old != new:
            aliases = {name: new if target == old else target for name, target in aliases.items()} | {
                old: new
            }
    return aliases


def records_in(
    log: Sequence[Observation], night_of: Callable[[str], str], read: Callable[[Observation], Finding]
) -> dict[str, Record]:
    """Each finding by id, oldest first. Only the last few accounts of each are read."""
    log, aliases = sorted(log), aliases_in(log)
    last_drafts = set({(one.run, one.backend): one for one in log if one.event == UNREPORTED}.values())
    by_finding: dict[str, list[Observation]] = defaultdict(list)
    roots = {}
    for one in log:
        name = aliases.get(one.finding, one.finding)
        if one.event == PART_OF:
            roots[name] = one.about
        elif one.event == WITHDRAWN:
            accounts = (read(other) for other in by_finding[name] if other.about)
            if not any(account.complete and not account.regression for account in accounts):
                by_finding[name].clear()
        elif name and one.event != SAME_AS and (one.event != UNREPORTED or one in last_drafts):
            by_finding[name].append(one)
    records = {}
    for name, observations in by_finding.items():
        if record := _record(name, observations, night_of, read):
            # A job may not know of a group. But the baseline says for itself which ways an entry has.
            root = record.finding.part_of or ("" if record.finding.known else roots.get(name, ""))
            root = aliases.get(root, root)
            finding = replace(record.finding, id=name, part_of="" if root == name else root)
            records[name] = record._replace(finding=finding)
    return records


def _record(
    name: str,
    observations: list[Observation],
    night_of: Callable[[str], str],
    read: Callable[[Observation], Finding],
) -> Record | None:
    sightings = [one for one in observations if one.event not in (NOTED, UNREPORTED)]
    sightings = sightings or [one for one in observations if one.event == UNREPORTED][-1:]
    if not sightings:
        return None
    # Each night has the last word of each of its runs, and the nights are in the order of those.
    nights: dict[str, dict[tuple[str, str], Observation]] = {}
    for one in sightings:
        nights[night_of(one.run)] = nights.pop(night_of(one.run), {}) | {(one.run, one.finding): one}
    statuses, before, status = {}, None, None
    for night, words in nights.items():
        before, status = status, status_after(status, (one.event for one in words.values()))
        statuses[night] = status
    last = sorted(words.values())
    older = [one for one in observations if one < last[0] and night_of(one.run) != night and one.about]
    older = [one for one in older if one.event != UNREPORTED]
    earlier = replace(read(older[-1]), status=before) if older and before else None
    accounts = [
        read(one)
        for one in sorted(last, key=lambda one: (one.finding == name, one), reverse=True)
        if one.about
    ]
    if not (accounts or earlier):
        return None
    finding = combined(accounts, earlier) if accounts else read(older[-1])
    for one in (one for one in observations if one > last[-1] and one.event in (NOTED, UNREPORTED)):
        later = read(one)
        is_current = later.case == finding.case and (later.status == FIXED) == (status == FIXED)
        if is_current if one.event == NOTED else not finding.complete:
            finding = replace(later, failures=finding.failures)
    return Record(replace(finding, status=statuses[night]), sightings[0].run, last[-1].run, statuses)
