"""The time of a one-worker campaign on `onnxruntime`, beside a bare loop that only calls the adapter.

A shared machine's speed drifts by more than the difference. So both run at once, stopped and continued in
turn every half second, and each is charged only its own turns.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock

import psutil

from difftest.backends.adapter import Model
from difftest.campaign.events import Judged
from difftest.campaign.plan import Plan
from difftest.campaign.run import Campaign
from difftest.case import Case
from difftest.case.calls import call_names
from difftest.case.space import Space
from difftest.network.terms import given
from difftest.runtime.environments.environment import Environment
from difftest.runtime.generator import Generator
from difftest.runtime.target import Target, worker_variables
from difftest.worker.loader import load_backend

BACKEND = "onnxruntime"
# Short fused cases take the adapter least time, so the harness weighs most with them.
SPACE = Space.supporting({"cell": ["lstm", "gru"], "steps": range(1, 34), "weight_scale": [1.0]})
CASES = 200
WARM_UP_CASES = 10
ROUNDS = 3
TURN_SECONDS = 0.5
MOST_RATIO = 1.15


def _campaign(cases: list[Case]) -> list[float]:
    """When each case was done."""
    times = []
    for event in Campaign(Plan((Target(BACKEND),), seed=0, given_cases=tuple(cases))).events():
        if isinstance(event, Judged):
            assert event.verdict.passed, event.case
            times.append(time.monotonic())
    return times


def _bare_loop(cases: list[Case]) -> list[float]:
    with open(os.devnull, "w") as nowhere:  # the exporter is talkative
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    backend, times = load_backend(BACKEND), []
    inputs = [[given(case, which) for which in call_names(case)] for case in cases]
    for case, calls in zip(cases, inputs, strict=True):
        run = backend(Model(case, backend.declaration.space.option_defaults))
        for arrays in calls:
            run(**arrays)
        times.append(time.monotonic())
    return times


def _each(root: psutil.Process, action: Callable[[psutil.Process], None]) -> None:
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            action(process)


def _round(cases: list[Case]) -> list[float]:
    """The seconds of each side. Both start in new processes: TorchScript caches the cases it has seen."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, worker_variables(Environment())))
        sides = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in range(2)]
        roots = [psutil.Process(side.submit(os.getpid).result()) for side in sides]
        futures = [sides[0].submit(_campaign, cases), sides[1].submit(_bare_loop, cases)]
        turns: list[list[tuple[float, float]]] = [[], []]
        try:
            for own in itertools.cycle((0, 1)):
                if all(future.done() for future in futures):
                    break
                _each(roots[1 - own], psutil.Process.suspend)
                _each(roots[own], psutil.Process.resume)
                began = time.monotonic()
                time.sleep(0 if futures[own].done() else TURN_SECONDS)
                turns[own].append((began, time.monotonic()))
        finally:
            for root in roots:
                _each(root, psutil.Process.resume)
    spans = [(future.result()[WARM_UP_CASES - 1], future.result()[len(cases) - 1]) for future in futures]
    return [
        sum(max(0.0, min(end, last) - max(began, first)) for began, end in own)
        for (first, last), own in zip(spans, turns, strict=True)
    ]


def main() -> bool:
    with Generator() as generator:
        cases = list(itertools.islice(generator.cases(SPACE, 0), WARM_UP_CASES + CASES))
    rounds = [_round(cases) for _ in range(ROUNDS)]
    harness, bare = (sum(side) for side in zip(*rounds, strict=True))
    print(f"{CASES} passing cases of {1000 * bare / ROUNDS / CASES:.0f} ms in the bare loop")
    print(
        f"{harness / bare:.2f}x the bare loop; by round:",
        *(f"{ours / theirs:.2f}" for ours, theirs in rounds),
    )
    return round(harness / bare, 2) <= MOST_RATIO
