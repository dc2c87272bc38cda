"""`Digest`: a store as its reader wants it, with what is new first. Every summary is written from this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from difftest.campaign.result import BackendResult
from difftest.findings.finding import BACK_AGAIN, FIXED, NEW, STILL_FAILING, UNREPORTED, Finding
from difftest.findings.grouping import grouped
from difftest.findings.history import History, StoredRun
from difftest.findings.log import Record, status_after

KNOWN, NOT_RECHECKED, FIXED_EARLIER = "in the baseline", "not rechecked", "fixed earlier"
GROUPS = (NEW, BACK_AGAIN, FIXED, STILL_FAILING, NOT_RECHECKED, KNOWN, FIXED_EARLIER)
TREND_STATUSES = (STILL_FAILING, BACK_AGAIN, NEW, FIXED)


@dataclass
class Night:
    """One run, or the runs of several jobs that were merged."""

    started: str
    seeds: list[int] = field(default_factory=list)
    backends: dict[str, BackendResult] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)  # by finding
    changes: dict[str, list[str]] = field(default_factory=dict)  # each package's version before, and now
    errors: list[str] = field(default_factory=list)
    ending: str = "finished"

    @property
    def cases(self) -> int:
        return sum(backend.cases for backend in self.backends.values())

    @property
    def counts(self) -> Counter[str]:
        return Counter(self.statuses.values())

    @property
    def time(self) -> str:
        return readable_time(self.started)

    def to_dict(self) -> dict[str, Any]:
        return {
            "started": self.started,
            "seeds": self.seeds,
            "ending": self.ending,
            "cases": self.cases,
            "findings": {status: self.counts[status] for status in TREND_STATUSES},
            "changed_versions": self.changes,
        }


@dataclass(frozen=True)
class Entry:
    finding: Finding
    group: str
    first_seen: str
    last_seen: str

    @property
    def needs_attention(self) -> bool:
        return self.group not in (FIXED, FIXED_EARLIER, KNOWN)


@dataclass(frozen=True)
class Digest:
    nights: list[Night]  # oldest first
    backends: Mapping[str, BackendResult]  # each as of the last night that tested it
    tested: Mapping[str, str]  # when that was
    entries: list[Entry]  # in the order of GROUPS

    def group(self, name: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.group == name]

    @property
    def problems(self) -> dict[str, str]:
        """What kept the last night from testing, by backend; under "run" if it concerns all."""
        if not self.nights:
            return {}
        last = self.nights[-1]
        problems = {name: backend.error for name, backend in last.backends.items() if backend.error}
        unfinished = ["It was killed, or is still going."] if last.ending == "unfinished" else []
        return {**problems, **({"run": " ".join(own)} if (own := [*last.errors, *unfinished]) else {})}

    @property
    def headline(self) -> str:
        counts = (f"{len(entries)} {name}" for name in GROUPS[:-1] if (entries := self.group(name)))
        untested = [f"{len(self.problems)} could not be tested"] if self.problems else []
        return ", ".join([*counts, *untested]) or "no open findings"

    def to_dict(self) -> dict[str, Any]:
        documents = [
            {
                **entry.finding.to_dict(),
                **{key: value for key, value in vars(entry).items() if key != "finding"},
            }
            for entry in self.entries
        ]
        return {
            "backends": {name: backend.to_dict() for name, backend in self.backends.items()},
            "findings": [document for document in documents if document["status"] != FIXED],
            "fixed": [document for document in documents if document["status"] == FIXED],
            "problems": self.problems,
            "runs": [night.to_dict() for night in self.nights],
        }


def readable_time(started: str) -> str:
    return started[:16].replace("T", " ")


def digest_of(history: History) -> Digest:
    nights = _nights(history)
    backends: dict[str, BackendResult] = {}
    tested: dict[str, str] = {}
    versions: dict[str, Mapping[str, str]] = {}
    for night in nights:
        for name, backend in night.backends.items():
            before = versions.get(name, {})
            night.changes.update(
                {
                    key: [before[key], now]
                    for key, now in backend.versions.items()
                    if before.get(key, now) != now
                }
            )
            versions[name] = {**before, **backend.versions}
            backends[name], tested[name] = backend, night.started
    # A backend that never started is known by how it was named, which later nights do not repeat.
    current = nights[-1].backends if nights else {}
    backends = {name: backend for name, backend in backends.items() if backend.versions or name in current}

    def started(run: str) -> str:
        return history.runs[run].started if run in history.runs else ""

    def is_current(record: Record) -> bool:
        """Whether the last night looked at it, or a run that was still going by then."""
        run, night = history.runs.get(record.last_run), tested.get(record.finding.backend, "")
        return (run.ended if run else "") >= night

    entries = []
    for finding in grouped(history.ways):
        records = _records_of(finding, history)
        first = min(started(record.first_run) for record in records)
        last = max(records, key=lambda record: started(record.last_run))
        entries.append(Entry(finding, _group(finding, is_current(last)), first, started(last.last_run)))
    entries.sort(key=lambda entry: (GROUPS.index(entry.group), entry.finding.backend))
    return Digest(nights, backends, tested, entries)


def _records_of(finding: Finding, history: History) -> list[Record]:
    names = {way.id for way in finding.ways}
    return [one for one in history.records.values() if names & {one.finding.id, one.finding.part_of}]


def _group(finding: Finding, current: bool) -> str:
    if finding.status == FIXED:
        return FIXED if current else FIXED_EARLIER
    if finding.known:
        return KNOWN
    return finding.status if current and finding.status in GROUPS else NOT_RECHECKED


def _nights(history: History) -> list[Night]:
    nights: dict[str, Night] = {}
    for run in history.runs.values():
        if run.fuzzed:
            _add(nights.setdefault(run.night, Night(run.started)), run)
    for finding in grouped(history.ways):
        records = _records_of(finding, history)
        for name in nights.keys() & {name for record in records for name in record.statuses}:
            status = status_after(None, (one.statuses[name] for one in records if name in one.statuses))
            if status != UNREPORTED:
                nights[name].statuses[finding.id] = status
    return list(nights.values())


def _add(night: Night, run: StoredRun) -> None:
    night.seeds.append(run.seed)
    for name, document in run.backends.items():
        night.backends.setdefault(name, BackendResult()).add(BackendResult.from_dict(document))
    if run.result is None or not run.finished:
        night.ending = "unfinished"
    elif run.result.get("error"):
        night.ending = "stopped"
        night.errors.append(run.result["error"])
    elif run.result.get("interrupted"):
        night.ending = "interrupted"
