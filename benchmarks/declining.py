"""How many of a run's cases each built-in backend declines, and whether steering around them leaves gaps."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.releases import CHECKOUT, run_difftest
from difftest.backends.catalogue import BUILT_IN
from difftest.campaign.events import Finished, Ready
from difftest.campaign.run import Campaign
from difftest.campaign.setup import plan_of, target_of
from difftest.cli.backends import installed_backends
from difftest.judging.verdict import UNSUPPORTED
from difftest.settings import Settings
from difftest.triage.failures import Triage

MOST_SHARE = 0.05
CASES = 200
CASES_WITHOUT_REFUSALS = 30  # for a backend that declares none, and declines none of these
WHOLE_RUNS = ("onnxruntime", "onnx-reference")
WHOLE_RUN_CASES = 400
# No refusal depends on them, and some converters take seconds for each step and layer.
_SHORT = ("steps <= 2", "layers <= 2", "calls = 2")


def _steered(name: str, most_cases: int) -> tuple[int, Counter[str], int, list[str]]:
    """Its cases, the declined ones by reason, its refusals, and what is amiss with those."""
    settings = Settings(seed=0, max_cases=most_cases, workers=1, where=_SHORT, baseline=Path(os.devnull))
    for event in Campaign(plan_of(settings, [target_of(name, settings, print)])).events():
        if isinstance(event, Ready):
            declared = event.declaration.refusals
        elif isinstance(event, Finished):
            result = event.result.backends[name]
    amiss = [f"outdated: {one.reason}" for one in result.refusals if 0 < one.right == one.probes]
    probed = {trigger for one in result.refusals if one.probes for trigger in one.triggers}
    amiss += [f"not probed: {one.reason}" for one in declared if one.reason and one.conditions not in probed]
    return result.cases, result.declined, len(declared), amiss


def _is_seldom_declined(name: str) -> bool:
    cases, declined, refusals, amiss = _steered(name, CASES_WITHOUT_REFUSALS)
    if declined or refusals:
        cases, declined, refusals, amiss = _steered(name, CASES)
    share = declined.total() / cases
    if share >= MOST_SHARE / 2:
        print(*(f"  {name}, {count} times: {reason}" for reason, count in declined.items()), sep="\n")
    print(f"{name}: {declined.total()} of {cases} declined, {share:.1%}", *amiss, sep="\n  ", flush=True)
    return share < MOST_SHARE and not amiss


def _whole_run(name: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        limits = ("--seed", 0, "--max-cases", WHOLE_RUN_CASES, "--workers", 1)
        return dict(run_difftest(CHECKOUT, Path(folder), "run", "-b", name, *limits)["backends"][name])


def main(names: Sequence[str] = tuple(BUILT_IN), whole_runs: Sequence[str] = WHOLE_RUNS) -> bool:
    installed, _ = installed_backends(Settings())
    if missing := [name for name in names if name not in installed]:
        print(f"Not installed, and so not measured: {', '.join(missing)}")
    # Failures are left uninvestigated, which would take hours on the slow converters.
    with mock.patch.object(Triage, "account_for", return_value=[]), ThreadPoolExecutor(2) as threads:
        met = list(threads.map(_is_seldom_declined, (name for name in names if name in installed)))
    with ThreadPoolExecutor(2) as threads:
        for name, run in zip(whole_runs, threads.map(_whole_run, whole_runs), strict=True):
            share, pairs = run[UNSUPPORTED] / run["cases"], run["coverage"]["pairs"]
            unseen, total = len(pairs["unseen"]), sum(map(len, pairs.values()))
            print(f"a whole run of {name}: {share:.1%} declined; {unseen} of {total} pairs unseen")
            for pair in pairs["unseen"]:
                print(f"  {pair}")
            met.append(share < MOST_SHARE and not unseen)
    return all(met) and not missing
