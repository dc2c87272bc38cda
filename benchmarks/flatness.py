"""Whether the coordinator's memory and CPU time per case stay flat over a long run."""

from __future__ import annotations

import sys
import time
from typing import NamedTuple

import psutil

from benchmarks.loads import running

EARLY, LATE = 2_000, 20_000
WINDOW = 1_000  # cases on each side of a mark, over which the time is taken
MOST_MEMORY, MOST_TIME = 1.15, 1.25


class Sample(NamedTuple):
    cases: int
    seconds: float
    memory: int


def _around(samples: list[Sample], mark: int) -> tuple[float, int]:
    """CPU seconds per case, and resident bytes."""
    first, middle, last = (
        min(samples, key=lambda sample: abs(sample.cases - cases))
        for cases in (mark - WINDOW, mark, mark + WINDOW)
    )
    return (last.seconds - first.seconds) / (last.cases - first.cases), middle.memory


def main() -> bool:
    samples: list[Sample] = []
    arguments = ("-b", "benchmarks.loads:quick", "--seed", 1, "--max-cases", 2 * LATE, "--workers", 1)
    with running(*arguments) as command:
        coordinator = psutil.Process(command.process.pid)
        while not samples or samples[-1].cases < LATE + WINDOW:
            if command.process.poll() is not None:
                raise RuntimeError("The run ended early.")
            # Its own CPU time, without its workers', and whatever else the machine is doing.
            seconds = sum(coordinator.cpu_times()[:2])
            samples.append(Sample(command.tally.stat().st_size, seconds, coordinator.memory_info().rss))
            time.sleep(0.2)
    (early_time, early_memory), (late_time, late_memory) = _around(samples, EARLY), _around(samples, LATE)
    memory, seconds = late_memory / early_memory, late_time / early_time
    print(f"The coordinator at {LATE:,} cases over at {EARLY:,}:")
    for label, ratio, target, values in (
        ("memory", memory, MOST_MEMORY, f"{early_memory / 2**20:.0f} to {late_memory / 2**20:.0f} MB"),
        ("CPU per case", seconds, MOST_TIME, f"{early_time * 1e3:.1f} to {late_time * 1e3:.1f} ms"),
    ):
        print(f"  {label:14}{ratio:.2f}x  ({values}; target: {target}x or less)")
    return memory <= MOST_MEMORY and seconds <= MOST_TIME


if __name__ == "__main__":
    sys.exit(not main())
