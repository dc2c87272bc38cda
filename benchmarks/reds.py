"""Runs that fail although the baseline has their bugs and nothing has changed, beside the last release."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.grouping import RUNTIMES
from benchmarks.grouping_faults import SCENARIO
from benchmarks.releases import CHECKOUT, both_releases, run_difftest

ROUGH = {
    **dict.fromkeys(("seldom", "race"), "benchmarks.grouping_faults:flaky"),
    **{
        name: f"benchmarks.faults:backends.{name}"
        for name in ("CellClipped", "TanhOverflows", "SaturatedGatesSnap")
    },
}
SEEDS = range(1, 6)
_CASES, _PLANTED_CASES = 300, 80


def reds(release: Path, name: str) -> int:
    """A planted fault is first found on another seed, and added to a baseline of its own."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        baseline = folder / "baseline.toml" if name in ROUGH else CHECKOUT / "difftest-baseline.toml"

        def is_red(seed: int, state: Path) -> bool:
            state.mkdir(exist_ok=True)
            flags = ("--max-cases", _PLANTED_CASES if name in ROUGH else _CASES, "--baseline", baseline)
            arguments = ("run", "-b", ROUGH.get(name, name), "--seed", seed, "--workers", 1, *flags)
            result = run_difftest(release, state, *arguments, variables={SCENARIO: name})
            return not all(finding["known"] for finding in result["findings"])

        if name in ROUGH and is_red(0, folder):
            run_difftest(release, folder, "baseline", "add", "--baseline", baseline)
        return sum(is_red(seed, folder / str(seed)) for seed in SEEDS)


def main(names: Sequence[str] = (*ROUGH, *RUNTIMES)) -> bool:
    with both_releases() as releases, ThreadPoolExecutor(2) as threads:
        counts = {name: list(threads.map(reds, releases, (name, name))) for name in names}
    for name, (before, now) in counts.items():
        print(f"{name}: {now} of {len(SEEDS)} runs fail; with the last release {before}")
    return sum(now for _, now in counts.values()) <= sum(before for before, _ in counts.values())
