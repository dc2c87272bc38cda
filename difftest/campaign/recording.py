"""Write a campaign's events to the store, each before anyone else sees it."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from difftest.campaign.events import (
    Amended,
    Counted,
    Event,
    Finished,
    Found,
    Judged,
    Quiet,
    Ready,
    Reducing,
    Started,
    Withdrawn,
)
from difftest.campaign.result import BackendResult, RunResult
from difftest.findings.history import now
from difftest.findings.log import SAME_AS, WITHDRAWN
from difftest.findings.merge import reconcile
from difftest.findings.store import Store, StoreError

_COUNTS_EVERY_SECONDS = 1.0


def recorded(
    events: Iterable[Event], store: Store, stop: Callable[[], None], fuzzed: bool = True
) -> Iterator[Event]:
    """If the store fails, `stop` is called, and the result says which of its findings were not kept."""
    recorder = _Recorder(store, fuzzed)
    problem: StoreError | None = None
    for event in events:
        try:
            recorder.note(event)
        except StoreError as error:
            if isinstance(event, Started):
                raise
            problem = problem or error
            stop()
            if isinstance(event, Found):
                continue  # only the result shows it, along with the warning
        if problem and isinstance(event, Finished):
            result = event.result
            lost = [way.id for one in result.findings for way in one.ways if way.id not in recorder.saved]
            warning = f" These findings are shown here but not stored: {', '.join(lost)}." if lost else ""
            result.error = f"The run was stopped. {problem}{warning} --seed {result.seed} repeats it."
            result.interrupted = False
            with contextlib.suppress(StoreError):
                recorder.note(event)
        yield event


class _Recorder:
    def __init__(self, store: Store, fuzzed: bool) -> None:
        self._store = store
        self._fuzzed = fuzzed
        self._earlier = set(store.history().records)
        self._so_far = RunResult(0)  # for a run that is killed
        self._unsaved_since: float | None = None
        self.saved: set[str] = set()

    def note(self, event: Event) -> None:
        store = self._store
        match event:
            case Started(seed=seed):
                self._run, self._so_far.seed = store.begin_run(seed), seed
            case Judged(backend, _, verdict):
                self._count(backend, {verdict.status: 1})
            case Counted(backend, counts):
                self._count(backend, counts)
            case Quiet():
                self._save_counts()
            case Ready(versions=versions, declaration=declaration):
                self._so_far.backends[declaration.name] = BackendResult(versions=dict(versions))
                store.declare(declaration)
            case Reducing(backend, draft):
                store.save_draft(self._run.id, backend, draft)
            case Found(finding):
                store.save(self._run.id, finding)
                self.saved.add(finding.id)
            case Amended(finding):
                store.amend(finding)
            case Withdrawn(identifier, same_as):
                store.note(identifier, SAME_AS if same_as else WITHDRAWN, same_as or "")
            case Finished(result):
                with store.transaction():
                    self._join_with_other_runs()
                    store.put_run(dataclasses.replace(self._run, result=self._summary(result)))

    def _count(self, backend: str, counts: Mapping[str, int]) -> None:
        self._so_far.backends[backend].counts.update(counts)
        self._unsaved_since = self._unsaved_since or time.monotonic()
        if time.monotonic() - self._unsaved_since > _COUNTS_EVERY_SECONDS:
            self._save_counts()

    def _save_counts(self) -> None:
        if self._unsaved_since:
            self._unsaved_since, summary = None, {**self._summary(self._so_far), "unfinished": True}
            self._store.put_run(dataclasses.replace(self._run, result=summary))

    def _join_with_other_runs(self) -> None:
        """A run at the same time may have reached one of our new bugs by another way."""
        records = self._store.history().records
        new = [name for name in records if name not in self._earlier]
        if theirs := [name for name in new if name not in self.saved and records[name].finding.complete]:
            reconcile(self._store, [theirs, [name for name in new if name in self.saved]])

    def _summary(self, result: RunResult) -> dict[str, Any]:
        """The result without its findings and its lists of pairs, which every night would repeat."""
        summary = {**result.to_dict(), "fuzzed": self._fuzzed, "ended": now()}
        del summary["findings"], summary["fixed"], summary["not_rechecked"]
        for backend in summary["backends"].values():
            backend["coverage"] = {key: value for key, value in backend["coverage"].items() if key != "pairs"}
        return summary
