"""What judging a case of production size costs, beside PyTorch's own float64 forward pass."""

from __future__ import annotations

import os
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from unittest import mock

from difftest.backends.adapter import Model
from difftest.case import Case
from difftest.case.calls import call_names
from difftest.judging.judge import judge
from difftest.network import data
from difftest.runtime.environments.environment import Environment
from difftest.runtime.target import worker_variables
from difftest.worker.execute import execute
from difftest.worker.loader import load_backend

CASE = Case(layers=2, input_size=256, hidden_size=256, steps=2000, batch=16)
ROUNDS = 5
MOST_RATIO = 3


def _measured() -> tuple[float, float, int, int]:
    """The seconds of the judge and of one forward pass, the judge's bytes, and those of the tensors."""
    import torch

    backend, double = load_backend("torch"), replace(CASE, dtype="float64")
    outcome = execute(backend, CASE, call_names(CASE))
    module, x = Model(double).module, torch.from_numpy(data.inputs(double)["x"])

    def judged() -> None:
        assert judge(CASE, backend.declaration, outcome, lambda case, calls: outcome).passed

    seconds: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for own, work in zip(seconds, (judged, lambda: module(x)), strict=True):
            start = time.process_time()
            work()
            own.append(time.process_time() - start)
    tracemalloc.start()
    judged()
    returned = sum(array.nbytes for outputs in outcome.results for array in outputs)
    given = (*data.weights(CASE).values(), *(data.inputs(CASE, one)["x"] for one in call_names(CASE)))
    peak = tracemalloc.get_traced_memory()[1]
    return min(seconds[0]), min(seconds[1]), peak + returned, returned + sum(array.nbytes for array in given)


def main() -> bool:
    one_thread = mock.patch.dict(os.environ, worker_variables(Environment()))
    with one_thread, ProcessPoolExecutor(1, get_context("spawn")) as process:
        judging, forward, memory, tensors = process.submit(_measured).result()
    print(f"judging both calls: {judging:.1f} s of CPU; one forward pass: {forward:.1f} s")
    print(f"ratio of time: {judging / forward:.2f}")
    print(
        f"memory: {memory / 1e6:.0f} MB for {tensors / 1e6:.0f} MB of tensors; ratio {memory / tensors:.2f}"
    )
    return judging <= MOST_RATIO * forward and memory <= MOST_RATIO * tensors
