"""What it costs to shrink a failing case of production size, beside judging it once."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.faults import FAULTS
from benchmarks.held_out import HELD_OUT, shows
from benchmarks.large import CASE
from benchmarks.releases import both_releases, run_counted, run_planted
from difftest.case import Case, describe
from difftest.case.axes import SIZE_NAMES

MOST_RATIO = 3
_SIZES = {name: getattr(CASE, name) for name in SIZE_NAMES}
_SMALL_SIZES = {"layers": 2, "input_size": 32, "hidden_size": 32, "steps": 100, "batch": 16}


def _resized(case: Case, sizes: dict[str, int]) -> Case:
    lengths = case.lengths and tuple(sizes["steps"] - row for row in range(sizes["batch"]))
    return replace(case, **sizes, lengths=lengths)


def _seconds(release: Path, name: str, case: Case) -> tuple[float, float, str]:
    """To judge `case` and to shrink it, and what that ends with."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "case.json")).write_text(case.to_json())
        began = time.monotonic()
        run_planted(release, [name], Path(folder), "check", path)
        judged = time.monotonic()
        run = run_counted(release, [name], Path(folder), "shrink", path)
    minima = "; ".join(describe(Case.from_dict(one["case"])) for one in run.findings)
    return judged - began, time.monotonic() - judged, minima


def main(names: Sequence[str] = HELD_OUT[::5]) -> bool:
    """Each command is also timed on a small case, which stands for its start and the usual small cases."""
    ratios: dict[Path, list[float]] = {}
    with both_releases() as releases:
        for name in (name for name in names if FAULTS[name].minima):
            small, large = (_resized(FAULTS[name].minima[0], sizes) for sizes in (_SMALL_SIZES, _SIZES))
            for label, release in zip(("first release", "now"), releases, strict=True):
                if shows(name, small):
                    usual, own = (_seconds(release, name, case) for case in (small, large))
                    judging, shrinking = own[0] - usual[0], own[1] - usual[1]
                    ratios.setdefault(release, []).append(shrinking / judging)
                    print(
                        f"{name}, {label}: {shrinking:.0f} s to {judging:.0f} s, "
                        f"{shrinking / judging:.1f}x: {own[2]}",
                        flush=True,
                    )
    before, now = map(max, ratios.values())
    print(f"at most {now:.1f}x; in the first release {before:.1f}x")
    return now <= MOST_RATIO
