"""How many more cases two workers get through than one, on a backend that spends its time compiling."""

from __future__ import annotations

import sys

from benchmarks.loads import running

TARGET = 1.7
SECONDS = 45


def _cases(workers: int, seconds: float) -> int:
    arguments = ("-b", "benchmarks.loads:compiling", "--seed", 1, "--max-time", seconds, "--workers", workers)
    with running(*arguments) as command:
        return int(command.result()["backends"]["compiling"]["cases"])


def main(seconds: float = SECONDS) -> bool:
    cases = {1: 0, 2: 0}
    for workers in (1, 2, 2, 1):  # in this order, a drift in the machine's speed cancels out
        cases[workers] += _cases(workers, seconds)
    ratio = cases[2] / cases[1]
    print(f"Cases in 2 x {seconds:g} s, start-up included: {cases[1]} with one worker, {cases[2]} with two")
    print(f"Two workers over one: {ratio:.2f}x (target: {TARGET}x or more; needs two idle cores)")
    return ratio >= TARGET


if __name__ == "__main__":
    sys.exit(not main())
