"""Do five faults in one backend give five findings, and one fault one? In real campaigns."""

from __future__ import annotations

import random

from benchmarks.faults import FAULTS, with_faults
from benchmarks.local import LocalSubject
from difftest.campaign.events import Finished
from difftest.campaign.plan import Plan
from difftest.campaign.run import Campaign
from difftest.case import Case, describe
from difftest.findings.finding import Finding
from difftest.runtime.target import Target

SEEDS = range(10)
BUDGET = 300
LEAST_EXACT = 9


def shows(name: str, case: Case) -> bool:
    return LocalSubject(with_faults(name)).verdict(case).failed


def separate_faults(count: int, seed: int) -> list[str]:
    """Structural faults, none of which is present in another's minimal case and so could hide it."""
    chosen: list[str] = []
    structural = [name for name in FAULTS if FAULTS[name].minima]
    for name in random.Random(seed).sample(structural, len(structural)):
        pairs = [pair for other in chosen for pair in ((name, other), (other, name))]
        hides = any(shows(first, FAULTS[second].minima[0]) for first, second in pairs)
        if len(chosen) < count and not hides and not shows(name, Case()):
            chosen.append(name)
    return chosen


def findings_of(names: list[str], seed: int) -> list[Finding]:
    target = Target(f"benchmarks.faults:backends.{'_'.join(names)}")
    *_, finished = Campaign(Plan((target,), seed, max_cases=BUDGET, workers=2)).events()
    assert isinstance(finished, Finished)
    return finished.result.findings


def main() -> bool:
    exact = 0
    for seed in SEEDS:
        names = separate_faults(5, seed)
        findings = findings_of(names, seed)
        # Five findings are the right five only if each fault has one that shows it alone.
        causes = sorted([name for name in names if shows(name, finding.case)] for finding in findings)
        if causes == sorted([name] for name in names):
            exact += 1
        else:
            print(f"  seed {seed}: {names} gave {[describe(finding.case) for finding in findings]}")
    print(f"five faults gave exactly their five findings in {exact} of {len(SEEDS)} seeds")
    counts = {name: len(findings_of([name], 0)) for name in FAULTS}
    others = {name: count for name, count in counts.items() if count != 1}
    print(
        f"one fault gave exactly one finding for {len(counts) - len(others)} of {len(counts)} faults",
        others or "",
    )
    return exact >= LEAST_EXACT
