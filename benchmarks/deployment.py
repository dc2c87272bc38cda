"""Are faults of deployment found, each once and minimal?"""

from __future__ import annotations

import itertools
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

from benchmarks.deployed_port import DeployedPort
from benchmarks.deployment_faults import FAULTS
from benchmarks.local import fuzz
from benchmarks.port import planted
from difftest.case import Case, describe
from difftest.runtime.generator import Generator

SEEDS = range(10)
BUDGET = 600
LEAST_FOUND = 0.95


class Trial(NamedTuple):
    fault: str
    seed: int
    cases: list[Case]  # of its findings

    @property
    def is_exact(self) -> bool:
        return len(self.cases) == 1 and FAULTS[self.fault][1](self.cases[0])


def trials_of(seed: int, names: tuple[str, ...] = tuple(FAULTS)) -> list[Trial]:
    """Each run goes on to the end of its budget, so that a second report of its fault would show."""
    trials = []
    with Generator() as generator:
        drawn = generator.cases(planted("Correct", DeployedPort).declaration.space, seed)
        for name, stream in zip(names, itertools.tee(drawn, len(names)), strict=True):
            triage, _ = fuzz(planted(name, FAULTS[name][0]), stream, BUDGET)
            trials.append(trial := Trial(name, seed, [one.case for one in triage.register.open.values()]))
            if not trial.is_exact:
                print(f"  {name}, seed {seed}: {list(map(describe, trial.cases)) or 'missed'}", flush=True)
    return trials


def main() -> bool:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        trials = list(itertools.chain.from_iterable(pool.map(trials_of, SEEDS)))
    found = [trial for trial in trials if trial.cases]
    exact = sum(trial.is_exact for trial in trials)
    print(f"{len(FAULTS)} faults, {len(SEEDS)} seeds: {len(found)} of {len(trials)} found in {BUDGET} cases")
    print(f"exactly one finding: {sum(len(trial.cases) == 1 for trial in found)}; and minimal too: {exact}")
    return exact >= LEAST_FOUND * len(trials)
