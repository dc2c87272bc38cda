"""What it costs to shrink a failing case of production size, beside judging it once."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.faults import FAULTS
from benchmarks.large import CASE
from benchmarks.releases import CHECKOUT, run_difftest
from difftest.case import Case, describe
from difftest.case.axes import SIZE_NAMES

MOST_RATIO = 3
_SIZES = {name: getattr(CASE, name) for name in SIZE_NAMES}
_SMALL_SIZES = {"layers": 2, "input_size": 32, "hidden_size": 32, "steps": 100, "batch": 16}


def _resized(case: Case, sizes: dict[str, int]) -> Case:
    lengths = case.lengths and tuple(sizes["steps"] - row for row in range(sizes["batch"]))
    return replace(case, **sizes, lengths=lengths)


def _seconds(name: str, case: Case) -> tuple[float, float, str]:
    """To judge `case` and to shrink it, and what that ends with."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "case.json")).write_text(case.to_json())
        backend = ("-b", f"benchmarks.faults:backends.{name}")
        began = time.monotonic()
        run_difftest(CHECKOUT, Path(folder), "check", path, *backend)
        judged = time.monotonic()
        run = run_difftest(CHECKOUT, Path(folder), "shrink", path, *backend, "--baseline", os.devnull)
    minima = "; ".join(describe(Case.from_dict(one["case"])) for one in run["findings"])
    return judged - began, time.monotonic() - judged, minima


def _ratio(name: str) -> float:
    """Each command is also timed on a small case, which stands for its start and the usual small cases."""
    usual, own = (_seconds(name, _resized(FAULTS[name].minima[0], sizes)) for sizes in (_SMALL_SIZES, _SIZES))
    judging, shrinking = own[0] - usual[0], own[1] - usual[1]
    print(f"  {name}: {shrinking:.0f} s to {judging:.0f} s, {shrinking / judging:.1f}x: {own[2]}", flush=True)
    return shrinking / judging


def main(names: Sequence[str] = tuple(FAULTS)[::10]) -> bool:
    return max(map(_ratio, names)) <= MOST_RATIO
