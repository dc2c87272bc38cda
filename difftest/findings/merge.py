"""Join the stores of separate jobs into one, with one finding per bug."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from difftest.backends.adapter import Declaration
from difftest.findings.finding import BACK_AGAIN, FIXED, NEW, STILL_FAILING, UNREPORTED, Finding
from difftest.findings.history import History, Record, Sighting, StoredRun
from difftest.findings.store import Store
from difftest.findings.twins import joined, other_backends_of, twin_of

# Where jobs disagree, the later status here holds: one job's memory beats another's surprise.
_PRECEDENCE = (FIXED, UNREPORTED, NEW, BACK_AGAIN, STILL_FAILING)


@dataclass(frozen=True)
class Merged:
    runs: int  # that the store did not have
    findings: list[Finding]  # those of which there was news


class _News(NamedTuple):
    record: Record
    source: History


def merge(store: Store, sources: Sequence[History]) -> Merged:
    """All of it or nothing. Runs that the store already has change nothing, so merging twice is harmless."""
    with store.transaction():
        before = store.history()
        new_runs = _new_runs(before, sources)
        runs = {**before.runs, **new_runs}
        declarations = dict(before.declarations)
        for source in sources:
            if new_runs.keys() & source.runs.keys():
                declarations.update(source.declarations)
        news, names = _sort_into_bugs(before, sources, declarations)
        for run in new_runs.values():
            store.put_run(run)
        for declaration in declarations.values():
            store.declare(declaration)
        for source in sources:
            for run_id, name, status in source.sightings:
                if (run_id in new_runs or names.get(name) in news) and name in names:
                    known = names[name] in before.records and status == NEW and run_id not in before.runs
                    store.sight(Sighting(run_id, names[name], STILL_FAILING if known else status))
        findings = []
        for identifier, arrivals in news.items():
            declaration_or_none = declarations.get(arrivals[0].record.finding.backend)
            record = _settle(identifier, before.records.get(identifier), arrivals, runs, declaration_or_none)
            store.put(record)
            store.sight(Sighting(record.last_run, identifier, record.finding.status))
            findings.append(record.finding)
        for source in sources:
            names.update({old: names[new] for old, new in source.aliases.items() if new in names})
        for name, lasting in names.items():
            if name != lasting and name not in news:
                store.withdraw(name, same_as=lasting)
        for identifier, record in before.records.items():
            if identifier not in names.values() and any(record.last_run in other.runs for other in sources):
                store.withdraw(identifier)  # if unfinished: the job that began it found nothing behind it
    return Merged(len(new_runs), findings)


def _new_runs(before: History, sources: Sequence[History]) -> dict[str, StoredRun]:
    """The latest run of each job is put in one night, so that reports show them together."""
    runs: dict[str, StoredRun] = {}
    last_nights = set()
    for source in sources:
        new = [
            run
            for run in source.runs.values()
            if run.id not in before.runs or (run.result and not before.runs[run.id].result)
        ]
        runs.update({run.id: run for run in new if run.result or run.id not in runs})
        last_nights.update([run.night for run in new if run.fuzzed][-1:])
    # A job that is a copy of another from an earlier day has no part in tonight.
    for source in sources:
        nights = list(dict.fromkeys(run.night for run in source.runs.values() if run.fuzzed))
        last_nights -= set(nights[:-1])
    return {
        name: dataclasses.replace(run, result={**run.result, "night": min(last_nights)})
        if run.result and run.night in last_nights
        else run
        for name, run in runs.items()
    }


def _sort_into_bugs(
    before: History, sources: Sequence[History], declarations: Mapping[str, Declaration]
) -> tuple[dict[str, list[_News]], dict[str, str]]:
    """What is new about each bug, and the lasting id for each id of the sources."""
    bugs = {name: record.finding for name, record in before.records.items()}
    aliases = dict(before.aliases)
    news: dict[str, list[_News]] = defaultdict(list)
    names: dict[str, str] = {}
    seen = {(sighting.run, sighting.finding) for sighting in before.sightings}
    arrivals = [_News(record, source) for source in sources for record in source.records.values()]
    for record, source in sorted(arrivals, key=lambda arrival: not arrival.record.finding.complete):
        finding = record.finding
        lasting = aliases.get(finding.id, finding.id)
        run = before.runs.get(record.last_run)
        is_news = run is None or (run.result is None and (run.id, lasting) not in seen)
        if lasting not in bugs:
            if not is_news:
                continue  # it was withdrawn here
            # What one job holds apart, it has told apart by running both.
            apart = {aliases.get(name, name) for name in source.records} if finding.complete else set()
            others = (bug for name, bug in bugs.items() if name not in apart)
            twin = twin_of(finding, others, declarations.get(finding.backend))
            lasting = aliases[finding.id] = twin.id if twin else finding.id
        if lasting not in bugs or not bugs[lasting].complete:
            bugs[lasting] = dataclasses.replace(finding, id=lasting)
        names[finding.id] = lasting
        if is_news:
            news[lasting].append(_News(record, source))
    return dict(news), names


def _settle(
    identifier: str,
    own: Record | None,
    arrivals: list[_News],
    runs: Mapping[str, StoredRun],
    declaration: Declaration | None,
) -> Record:
    def started(run: str) -> str:
        return runs[run].started if run in runs else ""

    def outdated(record: Record) -> bool:
        """Whether another job knows of this one's run, and has looked again since."""
        return any(
            record.last_run in other.source.runs and started(other.record.last_run) > started(record.last_run)
            for other in arrivals
        )

    every = [arrival.record for arrival in arrivals]
    fresh = list({record.last_run: record for record in every if not outdated(record)}.values())
    fresh.sort(
        key=lambda record: (_PRECEDENCE.index(record.finding.status), started(record.last_run)), reverse=True
    )
    every += [own] if own else []
    latest = fresh[0]
    finding = dataclasses.replace(latest.finding, failures=sum(record.finding.failures for record in fresh))
    if own and (started(own.last_run) > started(latest.last_run) or finding.status == UNREPORTED):
        latest, finding = own, own.finding
    elif own and own.last_run != latest.last_run and own.finding.status != UNREPORTED:
        finding = _after(own.finding, finding)
    account = finding
    for record in every:
        account = joined(account, record.finding, declaration)
    others = other_backends_of(record.finding for record in fresh)
    account = dataclasses.replace(
        account,
        id=identifier,
        status=finding.status,
        changed_versions=finding.changed_versions,
        other_backends=others or account.other_backends,
    )
    return Record(account, min((record.first_run for record in every), key=started), latest.last_run)


def _after(earlier: Finding, finding: Finding) -> Finding:
    """`finding` as its job would have seen it, had that known of `earlier`."""
    if finding.status in (FIXED, BACK_AGAIN) or (finding.status == STILL_FAILING and earlier.status != FIXED):
        return finding
    return dataclasses.replace(
        finding,
        status=BACK_AGAIN if earlier.status == FIXED else STILL_FAILING,
        changed_versions=earlier.changes_to(finding.verdict.versions),
    )
