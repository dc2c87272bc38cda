"""CPU time until the published bugs are found, and the cases judged meanwhile, beside the last release.

The seeds here give the figures. Tune on others.
"""

from __future__ import annotations

import json
import math
import os
import queue
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.published import cause_shown, causes_of
from benchmarks.releases import both_releases, start_difftest


class Limits(NamedTuple):
    """In CPU seconds, for one run."""

    budget: int  # which every run gets, and within which cases and lost causes are counted
    cap: int  # up to which it goes on while a cause is missing


SLOW = ("tvm", "tflite", "onnxruntime-dynamo")
QUICK = ("onnx-to-opencv", "onnx-to-openvino", "onnx-to-reference")
LIMITS = dict.fromkeys(SLOW, Limits(240, 420)) | dict.fromkeys(QUICK, Limits(60, 120))
SEEDS = (2001, 2002)
SHARE_FOUND = 0.9
MOST_TIME_RATIO = 0.5
LEAST_CASE_RATIO = 2


class Run(NamedTuple):
    found_after: dict[str, float]  # CPU seconds for each cause; infinite for one that was not found
    judged: int
    limits: Limits


def measured(release: Path, core: int, backend: str, seed: int, limits: Limits) -> Run:
    """From an empty store, with no baseline."""
    flags = ("--seed", seed, "--max-time", 2 * limits.cap, "--workers", 1, "--baseline", os.devnull)
    found_after, judged, spent = dict.fromkeys(sorted(causes_of(backend)), math.inf), 0, 0.0
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "notes"), "w+") as notes:
        watched, line = ("benchmarks.watched", core, notes.name), ""
        with start_difftest(release, Path(folder), "run", "-b", backend, *flags, module=watched) as process:
            while spent < (limits.cap if math.inf in found_after.values() else limits.budget):
                if not (line := line + notes.readline()).endswith("\n"):
                    if process.poll() is not None:
                        raise RuntimeError(f"The run of {backend} in {release} ended early.")
                    time.sleep(1)
                    continue
                (spent, finding), line = json.loads(line), ""
                judged += not finding and spent <= limits.budget
                if finding and spent <= limits.cap and (cause := cause_shown(finding)):
                    found_after[cause] = min(found_after[cause], spent)
            process.terminate()
    return Run(found_after, judged, limits)


def main(limits: Mapping[str, Limits] = LIMITS, seeds: Sequence[int] = SEEDS) -> bool:
    idle_cores: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[:2]:
        idle_cores.put(core)

    def on_a_core(release: Path, backend: str, seed: int) -> Run:
        core = idle_cores.get()
        try:
            return measured(release, core, backend, seed, limits[backend])
        finally:
            idle_cores.put(core)

    runs: dict[tuple[str, int], list[Run]] = {}
    with both_releases() as releases, ThreadPoolExecutor(2) as threads:
        started = {
            (backend, seed): [threads.submit(on_a_core, release, backend, seed) for release in releases]
            for backend in limits
            for seed in seeds
        }
        for (backend, seed), futures in started.items():
            old, new = runs[backend, seed] = [future.result() for future in futures]
            times = (
                f"{cause} {old.found_after[cause]:.0f} -> {spent:.0f}"
                for cause, spent in new.found_after.items()
            )
            print(
                f"  {backend}, seed {seed}: {old.judged} -> {new.judged} cases; {', '.join(times)}",
                flush=True,
            )
    return all([_finds_sooner(runs), _loses_none(runs), _judges_more(runs)])


def _seconds_for_most(times: Sequence[float]) -> float:
    """The CPU time that each run must get, for nearly all their causes to be found."""
    return sorted(times)[math.ceil(SHARE_FOUND * len(times)) - 1]


def _finds_sooner(runs: Mapping[tuple[str, int], list[Run]]) -> bool:
    """A cause that the last release has missed counts as found at the cap, and ours as never."""
    old, new = zip(*runs.values(), strict=True)
    for label, side in (("last release", old), ("now", new)):
        times = [(spent, run.limits.budget) for run in side for spent in run.found_after.values()]
        early, found = (
            sum(spent <= budget for spent, budget in times),
            sum(one < math.inf for one, _ in times),
        )
        print(f"{label}: {early} of {len(times)} causes found within the budget, and {found} within the cap")
    before = _seconds_for_most([min(one, run.limits.cap) for run in old for one in run.found_after.values()])
    now = _seconds_for_most([one for run in new for one in run.found_after.values()])
    result = f"{now:.0f} s, at most {now / before:.2f}x" if now < math.inf else "not reached"
    print(f"CPU time for {SHARE_FOUND:.0%} of the causes: at least {before:.0f} s before, and now {result}")
    return now / before <= MOST_TIME_RATIO


def _loses_none(runs: Mapping[tuple[str, int], list[Run]]) -> bool:
    lost = [
        f"{cause} of {backend} on seed {seed}"
        for (backend, seed), (old, new) in runs.items()
        for cause in old.found_after
        if old.found_after[cause] <= old.limits.budget < new.found_after[cause]
    ]
    print(f"causes lost: {', '.join(lost) or 'none'}")
    return not lost


def _judges_more(runs: Mapping[tuple[str, int], list[Run]]) -> bool:
    ratios = []
    for backend in dict.fromkeys(name for name, _ in runs if name in SLOW):
        own = [pair for (name, _), pair in runs.items() if name == backend]
        before, now = (sum(run.judged for run in side) for side in zip(*own, strict=True))
        ratios.append(now / before)
        print(f"cases judged on {backend}: {now} against {before}, {ratios[-1]:.1f}x")
    return all(ratio >= LEAST_CASE_RATIO for ratio in ratios)
