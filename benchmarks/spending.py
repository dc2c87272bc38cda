"""What whole runs spend their conversions on, beside the first release."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.held_out import HELD_OUT, SEEDS, separate_faults, shows
from benchmarks.releases import both_releases, run_counted
from difftest.case import Case

FIRST_RUN_CASES = 300
SECOND_RUN_CASES = 200
MOST_RATIO = 0.6
LEAST_NEW = 0.85
_RUN = ("run", "--workers", 1)


def _until_all_are_seen(release: Path, faults: list[str], seed: int) -> int | None:
    """Conversions until the last fault's minimal case is first run; None unless each has its own finding."""
    with tempfile.TemporaryDirectory() as folder:
        run = run_counted(
            release, faults, Path(folder), *_RUN, "--seed", seed, "--max-cases", FIRST_RUN_CASES
        )
    cases = [Case.from_dict(finding["case"]) for finding in run.findings]
    causes = sorted([name for name in faults if shows(name, case)] for case in cases)
    return 1 + max(map(run.converted.index, cases)) if causes == sorted([one] for one in faults) else None


def _second_run(release: Path, faults: list[str], seed: int) -> tuple[int, int]:
    """Its generated cases, and all its conversions."""
    with tempfile.TemporaryDirectory() as folder:
        for own, cases in ((seed, FIRST_RUN_CASES), (seed + 1, SECOND_RUN_CASES)):
            run = run_counted(release, faults, Path(folder), *_RUN, "--seed", own, "--max-cases", cases)
    return run.cases, len(run.converted)


def main(names: Sequence[str] = HELD_OUT, seeds: Sequence[int] = SEEDS) -> bool:
    five, three = ([separate_faults(names, count, seed) for seed in seeds] for count in (5, 3))
    with both_releases() as releases, ThreadPoolExecutor(2) as threads:
        seen = [
            list(threads.map(functools.partial(_until_all_are_seen, one), five, seeds)) for one in releases
        ]
        second = [list(threads.map(functools.partial(_second_run, one), three, seeds)) for one in releases]
    shares = [sum(cases for cases, _ in side) / sum(spent for _, spent in side) for side in second]
    for label, counts, share in zip(("first release", "now"), seen, shares, strict=True):
        print(f"{label}: five bugs are seen after {', '.join(str(count or 'never') for count in counts)}")
        print(f"  with three stored findings, {share:.1%} of conversions go to new cases")
    both = [(before, now) for before, now in zip(*seen, strict=True) if before and now]
    ratio = sum(now for _, now in both) / sum(before for before, _ in both)
    print(f"over the {len(both)} seeds in which both see all five: {ratio:.2f}x")
    return ratio <= MOST_RATIO and seen[1].count(None) <= seen[0].count(None) and shares[1] >= LEAST_NEW
