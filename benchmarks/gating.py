"""Does a regression behind a known bug fail a run, and does a run without one pass?"""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.gating_faults import FAULT_NAMES, LATER, OLDER
from benchmarks.releases import CHECKOUT, run_difftest
from difftest.findings.outcome_record import record_path

CASES = 150
SEEDS = range(1, 11)
LEAST_CAUGHT = 0.95
_BACKEND = ("-b", "benchmarks.gating_faults:planted")


class Gated(NamedTuple):
    missed: list[str]
    missed_without_a_record: list[str]
    red_seeds: list[int]  # with the first fault alone


def gated(first: str, seconds: Sequence[str]) -> Gated:
    """The first fault is found on seed 0 and accepted. Each later run has an empty store, as CI would."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        flags = (*_BACKEND, "--baseline", folder / "baseline.toml")

        def is_red(seed: int, *more: str, state: Path | None = None) -> bool:
            result = run_difftest(
                CHECKOUT,
                state or Path(tempfile.mkdtemp(dir=folder)),
                *("run", *flags, "--seed", seed, "--max-cases", CASES, "--workers", 1),
                variables={FAULT_NAMES: " ".join((first, *more))},
            )
            return not all(finding["known"] for finding in result["findings"])

        if not is_red(0, state=folder):
            raise RuntimeError(f"{first} was not found.")
        run_difftest(CHECKOUT, folder, "baseline", "add", *flags, variables={FAULT_NAMES: first})
        red_seeds = [seed for seed in SEEDS if is_red(seed)]
        green = next((seed for seed in SEEDS if seed not in red_seeds), None)
        missed = [second for second in seconds if green is None or not is_red(green, second)]
        record_path(folder / "baseline.toml").unlink()
        result = Gated(missed, [second for second in seconds if not is_red(green or 1, second)], red_seeds)
    print(f"  {first}: {result}", flush=True)
    return result


def main(halves: Sequence[Mapping[str, Sequence[str]]] = (OLDER, LATER)) -> bool:
    pairs = missed = reds = 0
    for half in halves:
        with ThreadPoolExecutor(2) as threads:
            results = list(threads.map(gated, half, half.values()))
        own, (now, before, red) = (
            sum(map(len, half.values())),
            (sum(map(len, one)) for one in zip(*results, strict=True)),
        )
        print(f"{own - now} of {own} regressions fail a run; without the record, {own - before}")
        print(f"{red} of {len(half) * len(SEEDS)} runs with the first fault alone fail")
        pairs, missed, reds = pairs + own, missed + now, reds + red
    return missed <= (1 - LEAST_CAUGHT) * pairs and not reds
