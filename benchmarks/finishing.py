"""Conversions from a large failing case to a finished finding, beside the first release."""

from __future__ import annotations

import functools
import itertools
import statistics
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.faults import with_faults
from benchmarks.held_out import HELD_OUT, SEEDS, drawn, shows
from benchmarks.releases import both_releases, run_counted
from difftest.case import Case, describe
from difftest.case.space import stored_condition
from difftest.triage.moves import complexity

STARTS = SEEDS[:3]
CHECKED_CASES = 300  # against which each trigger is held
MOST_RATIO = 0.5
_SPACE = with_faults().declaration.space


class Finish(NamedTuple):
    conversions: int
    cases: list[Case]  # of its findings
    misjudged: int  # of the checked cases: those that fail outside its triggers, or pass inside

    @property
    def size(self) -> tuple[float, ...]:
        return max(complexity(case, _SPACE)[:-1] for case in self.cases)  # the seed is no part of it


@functools.cache
def _truth(name: str) -> dict[Case, bool]:
    return {case: shows(name, case) for case in itertools.islice(drawn(0, 0.75), CHECKED_CASES)}


def _finish(release: Path, name: str, start: Case) -> Finish:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.json").write_text(start.to_json())
        run = run_counted(release, [name], Path(folder), "shrink", Path(folder, "case.json"))
    triggers = [
        list(map(stored_condition, trigger))
        for one in run.findings
        for way in (one, *one.get("other_ways", ()))
        for trigger in way["pattern"]["triggers"]
    ]
    misjudged = sum(
        fails != any(_SPACE.meets(case, trigger) for trigger in triggers)
        for case, fails in _truth(name).items()
    )
    return Finish(len(run.converted), [Case.from_dict(one["case"]) for one in run.findings], misjudged)


def main(names: Sequence[str] = HELD_OUT, seeds: Sequence[int] = STARTS) -> bool:
    trials = [
        (name, next(case for case in drawn(seed, 0.25) if shows(name, case)))
        for name in names
        for seed in seeds
    ]
    with both_releases() as releases, ThreadPoolExecutor(2) as threads:
        old, new = (
            list(threads.map(functools.partial(_finish, one), *zip(*trials, strict=True))) for one in releases
        )
    larger = less_right = 0
    for (name, _), before, now in zip(trials, old, new, strict=True):
        if now.size > before.size or len(now.cases) > len(before.cases):
            larger += 1
            print(
                f"  larger: {name}: {list(map(describe, now.cases))}, was {list(map(describe, before.cases))}"
            )
        if now.misjudged > before.misjudged:
            less_right += 1
            print(f"  less right: {name}: it misjudges {now.misjudged} cases, and was at {before.misjudged}")
    counts = [[one.conversions for one in side] for side in (old, new)]
    for label, side, own in zip(("first release", "now"), (old, new), counts, strict=True):
        print(
            f"{label}: median {statistics.median(own):g} conversions, {sum(own)} in all; "
            f"triggers misjudge {sum(one.misjudged for one in side)} of {len(side) * CHECKED_CASES} cases"
        )
    ratio = statistics.median(counts[1]) / statistics.median(counts[0])
    print(
        f"{len(trials)} failures: {ratio:.2f}x in the median, {sum(counts[1]) / sum(counts[0]):.2f}x in all"
    )
    print(f"{larger} larger minima, {less_right} triggers less right")
    return ratio <= MOST_RATIO and not (larger or less_right)
