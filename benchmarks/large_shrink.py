"""What it costs to shrink a failing case of production size, beside judging it once."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.faults import FAULTS
from benchmarks.held_out import HELD_OUT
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


def _ratio(release: Path, name: str) -> float:
    """Each command is also timed on a small case, which stands for its start and the usual small cases."""
    usual, own = (
        _seconds(release, name, _resized(FAULTS[name].minima[0], sizes)) for sizes in (_SMALL_SIZES, _SIZES)
    )
    judging, shrinking = own[0] - usual[0], own[1] - usual[1]
    print(f"  {name}: {shrinking:.0f} s to {judging:.0f} s, {shrinking / judging:.1f}x: {own[2]}", flush=True)
    return shrinking / judging


def main(names: Sequence[str] = HELD_OUT[::5]) -> bool:
    with both_releases() as (first, now):
        print("first release, on one fault, since others take it minutes:")
        _ratio(first, names[0])
        print("now:")
        ratios = [_ratio(now, name) for name in names]
    return max(ratios) <= MOST_RATIO
