"""What runs on a Dask worker: a local campaign that tells the coordinator each finding as it is made."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from distributed import Queue, Variable, get_client

from difftest import __version__
from difftest.campaign.events import (
    Amended,
    Event,
    Finished,
    Found,
    Judged,
    Overdue,
    Ready,
    Withdrawn,
)
from difftest.campaign.plan import Plan
from difftest.campaign.run import Campaign
from difftest.campaign.setup import target_of
from difftest.errors import DifftestError
from difftest.findings.finding import FIXED, Finding
from difftest.settings import Settings

PULSE_SECONDS = 0.5
_SILENCE_SECONDS = 15.0  # of the coordinator, after which it is taken to have been killed
_COUNTS_EVERY_SECONDS = 2.0


@dataclass(frozen=True)
class Task:
    number: int
    plan: Plan  # its targets only name the backends: each machine finds its own environments
    settings: Settings
    channel: str  # the name of the queue for news, and of the variable that holds the coordinator's pulse
    version: str = __version__


def run_task(task: Task) -> str | None:
    """The result as JSON; None if the run was over before the task began."""
    if task.version != __version__:
        raise DifftestError(f"A Dask worker has difftest {__version__}. Install {task.version} there.")
    client = get_client()
    pulse = Variable(task.channel, client)
    seconds_left = _read(pulse)[1]
    if seconds_left <= 0:
        return None
    plan = task.plan
    targets = (
        dataclasses.replace(target_of(target.spec, task.settings, print), paths=target.paths)
        for target in plan.targets
    )
    seconds = plan.max_time and min(plan.max_time, seconds_left)
    plan = dataclasses.replace(plan, targets=tuple(targets), max_time=seconds)
    campaign, over = Campaign(plan), threading.Event()
    threading.Thread(target=_follow, args=(pulse, over, campaign.stop), daemon=True).start()
    with (
        contextlib.closing(Queue(task.channel, client)) as queue,
        contextlib.closing(campaign.events()) as events,
    ):
        reporter = _Reporter(plan, lambda message: queue.put(json.dumps({"task": task.number, **message})))
        try:
            for event in events:
                reporter.note(event)
        finally:
            over.set()
    assert isinstance(event, Finished)
    result = event.result
    late = bool(seconds and task.plan.max_time and seconds < task.plan.max_time / 2)
    failing, fixed = (
        [packed(way) for one in group for way in one.ways] for group in (result.findings, result.fixed)
    )
    return json.dumps({**result.to_dict(), "findings": failing, "fixed": fixed, "late": late})


def packed(finding: Finding) -> dict[str, Any]:
    return {**finding.to_dict(), "log": finding.verdict.log}


def unpacked(document: dict[str, Any]) -> Finding:
    finding = Finding.from_dict(document)
    return dataclasses.replace(
        finding, verdict=dataclasses.replace(finding.verdict, log=document.get("log", ""))
    )


def _read(pulse: Variable) -> tuple[int, float]:
    """The coordinator's count of beats, and the seconds that the run has left."""
    try:
        beat, seconds_left = pulse.get(timeout=_SILENCE_SECONDS / 3)
    except Exception:  # Dask has no one class for a scheduler that is gone, and any of them ends the run
        return 0, 0.0
    return beat, math.inf if seconds_left is None else seconds_left


def _follow(pulse: Variable, over: threading.Event, stop: Callable[[], None]) -> None:
    last_beat, heard = None, time.monotonic()
    while not over.wait(PULSE_SECONDS):
        beat, _ = _read(pulse)
        if beat != last_beat:
            last_beat, heard = beat, time.monotonic()
        if not beat or time.monotonic() - heard > _SILENCE_SECONDS:
            return stop()


class _Reporter:
    def __init__(self, plan: Plan, send: Callable[[dict[str, Any]], None]) -> None:
        self._targets = plan.targets
        self._send = send
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._counted = time.monotonic()

    def note(self, event: Event) -> None:
        match event:
            case Ready(target, _, versions, declaration):
                position = self._targets.index(target)
                self._send({"ready": position, "versions": versions, "declaration": declaration.to_dict()})
            # Only what a fresh process has confirmed: a machine that is going down kills converters too.
            case Found(finding) if finding.complete or finding.status == FIXED:
                self._send({"found": packed(finding)})
            case Amended(finding):
                self._send({"amended": packed(finding)})
            case Overdue(backend, case, limit):
                self._send({"overdue": backend, "case": case.to_dict(), "limit": limit})
            case Withdrawn(identifier, same_as):
                self._send({"withdrawn": identifier, "same_as": same_as})
            case Judged(backend, _, verdict):
                self._counts[backend][verdict.status] += 1
                if time.monotonic() - self._counted > _COUNTS_EVERY_SECONDS:
                    self._send({"counts": self._counts})
                    self._counts.clear()
                    self._counted = time.monotonic()
