"""CPU time until the published bugs are found, and the cases judged meanwhile, beside the last release.

The backends and seeds here give the figures. Tune on others.
"""

from __future__ import annotations

import json
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.published import cause_shown, causes_of
from benchmarks.releases import both_releases, run_difftest

SLOW = ("tvm", "tflite", "onnxruntime-dynamo")
QUICK = ("onnx-to-opencv", "onnx-to-openvino", "onnx-to-reference")
SECONDS = dict.fromkeys(SLOW, 240) | dict.fromkeys(QUICK, 60)  # for each run
SEEDS = (1001, 1002)
SHARE_FOUND = 0.9
MOST_TIME_RATIO = 0.5
LEAST_CASE_RATIO = 2


class Run(NamedTuple):
    found_after: dict[str, float]  # CPU seconds for each cause; infinite for one that was not found
    judged: int


def _run(release: Path, core: int, backend: str, seed: int, seconds: int) -> Run:
    """From an empty store, with no baseline."""
    limits = ("--seed", seed, "--max-time", seconds, "--workers", 1, "--baseline", os.devnull)
    with tempfile.TemporaryDirectory() as folder:
        notes = Path(folder, "notes")
        watched = ("benchmarks.watched", core, notes)
        result = run_difftest(release, Path(folder), "run", "-b", backend, *limits, module=watched)
        finished = [json.loads(line) for line in notes.read_text().splitlines()]
    found_after = {
        cause: min((spent for spent, finding in finished if cause_shown(finding) == cause), default=math.inf)
        for cause in sorted(causes_of(backend))
    }
    counts = result["backends"][backend]
    return Run(found_after, counts["passed"] + counts["failed"])


def _seconds_for_most(runs: Sequence[Run]) -> float:
    """The CPU time that each run must get, for nearly all their causes to be found."""
    times = sorted(seconds for run in runs for seconds in run.found_after.values())
    return times[math.ceil(SHARE_FOUND * len(times)) - 1]


def main(seconds: Mapping[str, int] = SECONDS, seeds: Sequence[int] = SEEDS) -> bool:
    cores = sorted(os.sched_getaffinity(0))[:2]
    runs: dict[tuple[str, int], list[Run]] = {}
    with both_releases() as releases, ThreadPoolExecutor(2) as threads:
        for backend, seed in ((backend, seed) for backend in seconds for seed in seeds):
            sides = zip(releases, cores, strict=True)
            started = [threads.submit(_run, *side, backend, seed, seconds[backend]) for side in sides]
            old, new = runs[backend, seed] = [future.result() for future in started]
            times = (
                f"{cause} {old.found_after[cause]:.0f} -> {spent:.0f}"
                for cause, spent in new.found_after.items()
            )
            print(
                f"  {backend}, seed {seed}: {old.judged} -> {new.judged} cases; {', '.join(times)}",
                flush=True,
            )
    return all([_finds_sooner(runs, max(seconds.values())), _judges_more(runs)])


def _finds_sooner(runs: Mapping[tuple[str, int], list[Run]], most_seconds: float) -> bool:
    sides = list(zip(*runs.values(), strict=True))
    for label, side in zip(("last release", "now"), sides, strict=True):
        times = [seconds for run in side for seconds in run.found_after.values()]
        most = _seconds_for_most(side)
        when = f"after {most:.0f} s of CPU time for each backend" if math.isfinite(most) else "is not reached"
        found = sum(map(math.isfinite, times))
        print(f"{label}: {found} of {len(times)} causes found; {SHARE_FOUND:.0%} {when}")
    before, now = map(_seconds_for_most, sides)
    ratio = now / min(before, most_seconds)
    lost = [
        f"{cause} of {backend} on seed {seed}"
        for (backend, seed), (old, new) in runs.items()
        for cause in old.found_after
        if old.found_after[cause] < new.found_after[cause] == math.inf
    ]
    if math.isfinite(now):
        print(f"time: {'' if math.isfinite(before) else 'under '}{ratio:.2f}x")
    print(f"causes lost: {', '.join(lost) or 'none'}")
    return ratio <= MOST_TIME_RATIO and not lost


def _judges_more(runs: Mapping[tuple[str, int], list[Run]]) -> bool:
    ratios = []
    for backend in dict.fromkeys(name for name, _ in runs if name in SLOW):
        own = [pair for (name, _), pair in runs.items() if name == backend]
        before, now = (sum(run.judged for run in side) for side in zip(*own, strict=True))
        ratios.append(now / before)
        print(f"cases judged on {backend}: {now} against {before}, {ratios[-1]:.1f}x")
    return all(ratio >= LEAST_CASE_RATIO for ratio in ratios)
