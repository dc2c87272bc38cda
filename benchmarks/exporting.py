"""The time to export a real finding with a tested trigger, and how right that is, beside the last release.

The findings here give the figures. Tune on others.
"""

from __future__ import annotations

import json
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.published import cause_of, cause_shown, entries
from benchmarks.releases import CHECKOUT, both_releases, run_difftest
from difftest.campaign.recheck import known_bugs
from difftest.campaign.session import Session
from difftest.case.conditions import phrase
from difftest.export.folder import read_exported
from difftest.export.trigger_check import TriggerTester
from difftest.findings.baseline import read_baseline
from difftest.findings.finding import Finding
from difftest.runtime.generator import Generator
from difftest.settings import Settings

# OpenVINO's lengths, TVM's last step, TFLite's mask, the dynamo exporter's projection, OpenVINO's peepholes.
FINDINGS = ("dfaf931b", "07b42a4c", "12824658", "4cbc9b91", "c50bee69")
MOST_TIME = "8m"
MOST_RATIO = 0.2
_FRESH_SEED = 1_000_000  # export counts up from 0


class Export(NamedTuple):
    seconds: float
    finding: Finding
    is_tested: bool


def _find(release: Path, folder: Path, name: str) -> str:
    """The id of the finding that this release makes of the published case."""
    entry = entries()[name]
    folder.mkdir()
    (case := folder / "case.json").write_text(json.dumps({"format": 1, **entry["case"]}))
    result = run_difftest(release, folder, "shrink", case, "-b", entry["backend"], "--baseline", os.devnull)
    return next(str(one["id"]) for one in result["findings"] if cause_shown(one) == cause_of(entry))


def _export(release: Path, folder: Path, identifier: str) -> Export:
    began = time.monotonic()
    flags = ("--out", folder / "reports", "--max-time", MOST_TIME, "--baseline", os.devnull)
    (report,) = run_difftest(release, folder, "export", identifier, *flags)["reports"]
    return Export(
        time.monotonic() - began, read_exported(Path(report["folder"])), bool(report["trigger_test"])
    )


def _misjudged_shares(findings: Sequence[Finding]) -> list[float]:
    """Of fresh random cases inside each one's trigger and just outside it. Equal triggers get equal cases."""
    shares = {}
    with Session(Settings(), print).started(findings[0].backend, 2) as runner, Generator() as generator:
        runner.pool.start_workers(runner.account)
        known = known_bugs(read_baseline(CHECKOUT / "difftest-baseline.toml"), runner.declaration)
        own = cause_shown(findings[0].to_dict())
        others = known.without(*(way.id for way in known.firm() if cause_shown(way.to_dict()) == own))
        for triggers, finding in {one.triggers: one for one in findings}.items():
            check = TriggerTester([finding], others, runner, generator, _FRESH_SEED).measured()
            shares[triggers] = check.misses / (check.inside + check.outside)
    return [shares[finding.triggers] for finding in findings]


def main(names: Sequence[str] = FINDINGS) -> bool:
    with both_releases() as releases, tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(2) as threads:
        sides = []
        # The last release exports with one worker, so two of its exports can run at once.
        for release, each in zip(releases, (threads.map, map), strict=True):
            folders = [Path(root, f"{len(sides)}-{name}") for name in names]
            identifiers = list(threads.map(_find, [release] * len(names), folders, names))
            sides.append(list(each(_export, [release] * len(names), folders, identifiers)))
    ratios, shares = [], []
    for name, *pair in zip(names, *sides, strict=True):
        ratios.append(pair[1].seconds / pair[0].seconds)
        shares.append(_misjudged_shares([one.finding for one in pair]))
        print(f"{name} of {pair[0].finding.backend}: {ratios[-1]:.2f}x")
        for label, export, share in zip(("last release", "now"), pair, shares[-1], strict=True):
            triggers = "; or ".join(map(phrase, export.finding.triggers))
            tested = "tested" if export.is_tested else "not tested"
            print(
                f"  {label}: {export.seconds:.0f} s, {tested}, misjudges {share:.0%}: {triggers}", flush=True
            )
    before, now = map(statistics.mean, zip(*shares, strict=True))
    print(
        f"median {statistics.median(ratios):.2f}x; triggers misjudge {now:.1%} of cases, and did {before:.1%}"
    )
    return (
        statistics.median(ratios) <= MOST_RATIO and now <= before and all(one.is_tested for one in sides[1])
    )
