"""Join the stores of separate jobs into one, with one finding per bug."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from difftest.findings.finding import NEW, STILL_FAILING, UNREPORTED, Finding
from difftest.findings.history import History, Record, Sighting, StoredRun
from difftest.findings.register import PRECEDENCE, Register
from difftest.findings.store import Store


@dataclass(frozen=True)
class Merged:
    runs: int  # that the store did not have
    findings: list[Finding]  # those of which there was news


class _News(NamedTuple):
    record: Record
    source: History
    job: int


def merge(store: Store, sources: Sequence[History]) -> Merged:
    """All of it or nothing. Runs that the store already has change nothing, so merging twice is harmless."""
    with store.transaction():
        before = store.history()
        new_runs = _new_runs(before, sources)
        declarations = dict(before.declarations)
        for source in sources:
            if new_runs.keys() & source.runs.keys():
                declarations.update(source.declarations)
        earlier = (record.finding for record in before.records.values())
        register = Register(earlier, declarations, before.aliases)
        news, names = _sort_into_bugs(before, sources, register)
        for run in new_runs.values():
            store.put_run(run)
        for declaration in declarations.values():
            store.declare(declaration)
        for source, own_names in zip(sources, names, strict=True):
            for run_id, name, status in source.sightings:
                if (lasting := own_names.get(name)) and (run_id in new_runs or lasting in news):
                    known = lasting in before.records and status == NEW and run_id not in before.runs
                    store.sight(Sighting(run_id, lasting, STILL_FAILING if known else status))
        findings = []
        for name, arrivals in news.items():
            record = _settle(before.records.get(name), arrivals, {**before.runs, **new_runs}, register)
            store.put(record)
            store.sight(Sighting(record.last_run, name, record.finding.status))
            findings.append(record.finding)
        kept = {lasting for own_names in names for lasting in own_names.values()}
        for source, own_names in zip(sources, names, strict=True):
            older = {old: own_names[new] for old, new in source.aliases.items() if new in own_names}
            for name, lasting in {**older, **own_names}.items():
                if name != lasting and name not in kept:
                    store.withdraw(name, same_as=lasting)
        for name, record in before.records.items():
            if name not in kept and any(record.last_run in other.runs for other in sources):
                store.withdraw(name)  # if unfinished: the job that began it found nothing behind it
    return Merged(len(new_runs), findings)


def _is_further(run: StoredRun, than: StoredRun) -> bool:
    """A job's folder may have been copied while it ran."""
    return (run.finished, run.ended) > (than.finished, than.ended)


def _new_runs(before: History, sources: Sequence[History]) -> dict[str, StoredRun]:
    """The latest run of each job is put in one night, so that reports show them together."""
    runs: dict[str, StoredRun] = {}
    last_nights = set()
    for source in sources:
        new = [
            run
            for run in source.runs.values()
            if run.id not in before.runs or _is_further(run, before.runs[run.id])
        ]
        runs.update({run.id: run for run in new if run.id not in runs or _is_further(run, runs[run.id])})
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
    before: History, sources: Sequence[History], register: Register
) -> tuple[dict[str, list[_News]], list[dict[str, str]]]:
    """What is new about each bug; and for each source, the lasting id of each of its findings."""
    news: dict[str, list[_News]] = defaultdict(list)
    names: list[dict[str, str]] = [{} for _ in sources]
    origins: dict[tuple[str, str], str] = {}
    seen = {(sighting.run, sighting.finding) for sighting in before.sightings}
    arrivals = [
        _News(record, source, job) for job, source in enumerate(sources) for record in source.records.values()
    ]

    def own_name(arrival: _News) -> str:
        return before.aliases.get(arrival.record.finding.id, arrival.record.finding.id)

    arrivals.sort(
        key=lambda arrival: (not arrival.record.finding.complete, own_name(arrival) not in before.records)
    )
    for arrival in arrivals:
        finding, run = arrival.record.finding, before.runs.get(arrival.record.last_run)
        is_news = run is None or (not run.finished and (run.id, own_name(arrival)) not in seen)
        if not is_news and own_name(arrival) not in before.records:
            continue  # it was withdrawn here
        # With one id and one first run, it is a copy of the same finding, wherever its case has moved.
        origin = (own_name(arrival), arrival.record.first_run)
        ours = origin[0] if origin[0] in before.records and origin[1] in before.runs else None
        lasting = register.identify(finding, arrival.job, ours or origins.get(origin))
        names[arrival.job][finding.id] = origins[origin] = lasting
        if is_news:
            news[lasting].append(arrival)
    return dict(news), names


def _settle(
    own: Record | None, arrivals: list[_News], runs: Mapping[str, StoredRun], register: Register
) -> Record:
    def started(run: str) -> str:
        return runs[run].started if run in runs else ""

    def outdated(record: Record) -> bool:
        """Whether another job knows of this one's run, and has looked again since."""
        return any(
            record.last_run in other.source.runs and started(other.record.last_run) > started(record.last_run)
            for other in arrivals
        )

    fresh = list({one.record.last_run: one for one in arrivals if not outdated(one.record)}.values())
    fresh.sort(
        key=lambda one: (PRECEDENCE.index(one.record.finding.status), started(one.record.last_run)),
        reverse=True,
    )
    latest = fresh[0].record
    first_run = min(
        (record.first_run for record in (own, *(one.record for one in arrivals)) if record), key=started
    )
    if own and (own.finding.complete or not latest.finding.complete):
        ours_is_later = started(own.last_run) > started(latest.last_run)
        if ours_is_later or latest.finding.status == UNREPORTED:
            return dataclasses.replace(own, first_run=first_run)
    for arrival in fresh:
        finding = register.enter(arrival.record.finding, arrival.job)
    if own and own.last_run == latest.last_run:
        finding = dataclasses.replace(finding, status=latest.finding.status)
    return Record(finding, first_run, latest.last_run)
