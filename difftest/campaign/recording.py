"""Write a campaign's events to the store, each before anyone else sees it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from difftest.campaign.events import Event, Finished, Found, Reducing, Started, Withdrawn
from difftest.campaign.result import RunResult
from difftest.store import Store


def recorded(events: Iterable[Event], store: Store) -> Iterator[Event]:
    run = ""
    kept = {finding.id for finding in store.findings()}
    drafts: dict[str, str] = {}  # by backend: the id under which the reduction under way is saved
    for event in events:
        match event:
            case Started(seed=seed):
                run = store.begin_run(seed)
            case Reducing(backend, draft) if draft and draft.id not in kept:
                previous = drafts.get(backend)
                store.save(run, draft, replacing=None if previous in kept else previous)
                drafts[backend] = draft.id
            case Reducing(backend, _):
                if (previous := drafts.pop(backend, None)) and previous not in kept:
                    store.remove(previous)
            case Found(finding):
                kept.add(finding.id)
                store.save(run, finding)
            case Withdrawn(identifier):
                kept.discard(identifier)
                store.remove(identifier)
            case Finished(result):
                store.finish_run(run, _summary(result))
        yield event


def _summary(result: RunResult) -> dict[str, Any]:
    """The result without its findings and its long lists of pairs, which a year of nights would repeat."""
    summary = {name: value for name, value in result.to_dict().items() if name not in ("findings", "fixed")}
    for backend in summary["backends"].values():
        backend["coverage"] = {name: value for name, value in backend["coverage"].items() if name != "pairs"}
    return summary
