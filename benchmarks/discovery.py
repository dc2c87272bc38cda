"""Are planted faults found, reduced and diagnosed rightly, and is a correct port left alone?"""

from __future__ import annotations

import itertools
import statistics

from benchmarks.faults import FAULTS, with_faults
from benchmarks.local import fuzz
from difftest.case import describe
from difftest.runtime.generator import Generator

SEEDS = range(10)
BUDGET = 300
LEAST_FOUND = 0.95


def main() -> bool:
    found: list[int] = []
    structural = minimal = diagnosable = diagnosed = misdiagnosed = false_alarms = 0
    correct = with_faults()
    with Generator() as generator:
        for seed in SEEDS:
            *streams, spare = itertools.tee(generator.cases(correct.declaration.space, seed), len(FAULTS) + 1)
            false_alarms += len(fuzz(correct, spare, BUDGET)[0].register.open)
            for (name, fault), stream in zip(FAULTS.items(), streams, strict=True):
                triage, cases = fuzz(with_faults(name), stream, BUDGET, stop_at_first=True)
                if not triage.register.open:
                    print(f"  missed: {name}, seed {seed}")
                    continue
                finding = next(iter(triage.register.open.values()))
                found.append(cases)
                structural += bool(fault.minima)
                minimal += finding.case in fault.minima
                diagnosable += fault.diagnosis is not None
                diagnosed += fault.diagnosis is not None and finding.signature.variant == fault.diagnosis
                misdiagnosed += finding.signature.variant not in (None, fault.diagnosis)
                if fault.minima and finding.case not in fault.minima:
                    print(f"  not minimal: {name}, seed {seed}: {describe(finding.case)}")
    trials = len(FAULTS) * len(SEEDS)
    print(f"{len(FAULTS)} faults, {len(SEEDS)} seeds: {len(found)} of {trials} found within {BUDGET} cases")
    print(f"cases until found: median {statistics.median(found):g}, most {max(found)}")
    print(f"structural faults reduced to their known minimum: {minimal} of {structural}")
    print(f"diagnosed: {diagnosed} of the {diagnosable} that have a variant; wrongly: {misdiagnosed}")
    print(f"findings on the correct port, {BUDGET} cases a seed: {false_alarms}")
    return len(found) >= LEAST_FOUND * trials and minimal == structural and not (false_alarms or misdiagnosed)
