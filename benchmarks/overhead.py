"""The time of a one-worker campaign on `onnxruntime`, beside a bare loop that only calls the adapter."""

from __future__ import annotations

import itertools
import os
import statistics
import time
import warnings

from difftest import data
from difftest.adapter import Backend, Model
from difftest.assertion import judge_here
from difftest.campaign.events import Judged
from difftest.campaign.plan import Plan
from difftest.campaign.run import Campaign
from difftest.case import Case
from difftest.judge import BOTH_CALLS
from difftest.runtime.generator import Generator
from difftest.runtime.target import Target
from difftest.where import parse_conditions
from difftest.worker.loader import load_backend

BACKEND = "onnxruntime"
CASES = 200
WARM_UP_CASES = 10
ROUNDS = 5
MOST_RATIO = 1.15
# Fused cells take the adapter least time, so the harness weighs most with them.
WHERE = ("form=fused", "masking!=mask")


def _campaign(cases: list[Case]) -> list[tuple[float, Judged]]:
    plan = Plan((Target(BACKEND),), seed=0, given_cases=tuple(cases))
    return [(time.perf_counter(), event) for event in Campaign(plan).events() if isinstance(event, Judged)]


def _bare_loop(backend: Backend, cases: list[Case]) -> float:
    inputs = [[data.inputs(case, which) for which in BOTH_CALLS] for case in cases]
    began = time.perf_counter()
    for case, calls in zip(cases, inputs, strict=True):
        run = backend(Model(case, backend.declaration.space.option_defaults))
        for arrays in calls:
            run(**arrays)
    return time.perf_counter() - began


def main() -> bool:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # as in a worker
    warnings.simplefilter("ignore")
    backend = load_backend(BACKEND)
    space = backend.declaration.space.narrowed(parse_conditions(WHERE, backend.declaration.space))
    with Generator() as generator:
        drawn = list(itertools.islice(generator.cases(space, 0), 2 * CASES))
    cases = [case for case in drawn if judge_here(backend, case).passed][: WARM_UP_CASES + CASES]
    ratios = []
    for _ in range(ROUNDS):
        events = _campaign(cases)
        assert len(events) == len(cases) and all(event.verdict.passed for _, event in events)
        harness = events[-1][0] - events[WARM_UP_CASES - 1][0]
        ratios.append(harness / _bare_loop(backend, cases[WARM_UP_CASES:]))
    ratio = statistics.median(ratios)
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{len(cases) - WARM_UP_CASES} cases: {ratio:.2f}x the bare loop (median of {ROUNDS}; {spread})")
    return ratio <= MOST_RATIO
