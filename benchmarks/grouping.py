"""Findings per cause, and causes that are left without a finding of their own, beside the last release."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.grouping_faults import SCENARIO, SCENARIOS
from benchmarks.published import Document, cause_shown
from benchmarks.releases import both_releases, run_difftest
from difftest.case import Case

RUNTIMES = tuple(
    f"onnx-to-{name}" for name in ("mnn", "opencv", "tract", "openvino", "onnxruntime", "reference")
)
TUNING, HELD_OUT = ((*list(SCENARIOS)[half::2], *RUNTIMES[half::2]) for half in (0, 1))
SEEDS = (1, 2)
_PLANTED_CASES, _REAL_CASES = 100, 300


class Score(NamedTuple):
    findings: int
    causes: int  # that have a finding of their own
    joined: int  # causes that show only in another cause's finding, or not at all


def findings_of(release: Path, name: str, seed: int) -> list[Document]:
    is_planted = name in SCENARIOS
    backend, cases = (
        ("benchmarks.grouping_faults:planted", _PLANTED_CASES) if is_planted else (name, _REAL_CASES)
    )
    arguments = ("run", "-b", backend, "--seed", seed, "--max-cases", cases, "--workers", 1)
    with tempfile.TemporaryDirectory() as folder:
        result = run_difftest(
            release, Path(folder), *arguments, "--baseline", os.devnull, variables={SCENARIO: name}
        )
    return list(result["findings"])


def _planted_cause(name: str, finding: Document) -> str | None:
    effects = SCENARIOS[name](Case.from_dict(finding["case"]))
    return max((str(number) for number, effect in enumerate(effects) if effect), default=None)


def scores(name: str, sides: Sequence[list[Document]]) -> list[Score]:
    """A real runtime's causes are those that either release has met."""
    cause_of = functools.partial(_planted_cause, name) if name in SCENARIOS else cause_shown
    ways = (way for side in sides for finding in side for way in (finding, *finding.get("other_ways", ())))
    count = len(SCENARIOS[name](Case())) if name in SCENARIOS else len(set(map(cause_of, ways)) - {None})
    own = [len(set(map(cause_of, side)) - {None}) for side in sides]
    return [Score(len(side), causes, count - causes) for side, causes in zip(sides, own, strict=True)]


def main(names: Sequence[str] = HELD_OUT, seeds: Sequence[int] = SEEDS) -> bool:
    runs = [(name, seed) for name in names for seed in seeds]
    with both_releases() as releases, ThreadPoolExecutor(2) as threads:
        pairs = threads.map(lambda run: scores(run[0], [findings_of(one, *run) for one in releases]), runs)
        results = dict(zip(runs, pairs, strict=True))
    for (name, seed), (before, now) in results.items():
        print(f"  {name}, seed {seed}: {before} -> {now}")
    old, new = (Score(*map(sum, zip(*side, strict=True))) for side in zip(*results.values(), strict=True))
    for label, total in (("last release", old), ("now", new)):
        print(
            f"{label}: {total.findings} findings for {total.causes} causes, "
            f"{total.findings / total.causes:.2f} each; {total.joined} causes have none of their own"
        )
    return new.findings / new.causes < old.findings / old.causes and new.joined <= old.joined
