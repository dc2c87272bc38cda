"""Join the stores of separate jobs: take the union of their logs, and note which findings are the same."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from difftest.findings.finding import FIXED, Finding
from difftest.findings.grouping import linked
from difftest.findings.history import History, StoredRun
from difftest.findings.log import PART_OF, SAME_AS
from difftest.findings.register import Register
from difftest.findings.store import Store


@dataclass(frozen=True)
class Merged:
    runs: int  # that the store did not have
    findings: list[Finding]  # those of which there was news


def merge(store: Store, sources: Sequence[Store]) -> Merged:
    """All of it or nothing. What the store already has changes nothing, so merging twice is harmless."""
    with store.transaction():
        before, findings = store.history(), store.findings()
        histories = [source.history() for source in sources]
        new_runs = _new_runs(before, histories)
        for source, history in zip(sources, histories, strict=True):
            store.take_log_of(source)
            for declaration in history.declarations.values() if new_runs.keys() & history.runs.keys() else ():
                store.declare(declaration)
        for run in new_runs.values():
            store.put_run(run)
        reconcile(store, [history.records.keys() for history in (before, *histories)])
        return Merged(len(new_runs), [one for one in store.findings() if one not in findings])


def reconcile(store: Store, sources: Sequence[Collection[str]]) -> None:
    """Each source is the ids of findings that were made without knowledge of the sources before it.

    What one source holds apart stays apart, since it has told them apart by running both.
    """
    history = store.history()
    register = Register(declarations=history.declarations)
    settled: list[set[str]] = []
    for source in sources:
        names = dict.fromkeys(history.aliases.get(name, name) for name in source)
        ways = [history.records[name].finding for name in names if name in history.records]
        settled.append(own := set(names))
        for way in sorted(ways, key=lambda way: not way.complete):
            if way.id in register.earlier:
                continue
            if settled[1:] and (twin := register.twin_of(way, own if way.complete else ())):
                store.note(way.id, SAME_AS, twin.id)
                own.add(twin.id)
            else:
                register.earlier[way.id] = way
    records = store.history().records
    ways = [records[name].finding for name in register.earlier if name in records]
    failing = {way.id for way in ways if way.status != FIXED}
    for before, way in zip(ways, linked(ways, settled, failing), strict=True):
        if way.part_of and not before.part_of:
            store.note(way.id, PART_OF, way.part_of)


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
    began = min((run.started for run in runs.values() if run.night in last_nights), default=None)
    for name, run in runs.items():
        # A `shrink` that a job made meanwhile is part of tonight too.
        if began and run.result and (run.night in last_nights or (not run.fuzzed and run.started > began)):
            runs[name] = dataclasses.replace(run, result={**run.result, "night": min(last_nights)})
    return runs
