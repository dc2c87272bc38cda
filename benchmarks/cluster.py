"""Whether a Dask cluster that loses a worker finds the same planted bugs as a local run."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

import psutil
from distributed import LocalCluster

from benchmarks.faults import FAULTS
from benchmarks.loads import running
from difftest.case import Case

PLANTED = (
    "BiasAssumed",
    "FinalStatesByDirection",
    "CellStateNotMasked",
    "FirstRowStateBroadcast",
    "BatchTileRepeats",
)
CASES = 400
_BACKEND = "_".join(PLANTED)
_ARGUMENTS = (
    "-b",
    f"benchmarks.faults:backends.{_BACKEND}",
    "--seed",
    1,
    "--max-cases",
    CASES,
    "--workers",
    1,
)
_OTHER = "no planted bug"


def _bugs(result: Any) -> Counter[str]:
    """How many findings there are of each fault, going by the minimal cases that are known for it."""
    cases = (Case.from_dict(finding["case"]) for finding in result["findings"])
    return Counter(next((name for name in PLANTED if case in FAULTS[name].minima), _OTHER) for case in cases)


def _on_cluster() -> tuple[Any, bool]:
    """The result, and whether a worker was killed in the middle of a task."""
    loopback = "127.0.0.1"
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host=loopback,
            dashboard_address=f"{loopback}:0",
            worker_dashboard_address=f"{loopback}:0",
        ) as cluster,
        running(*_ARGUMENTS, "--scheduler", cluster.scheduler_address) as command,
    ):
        assert command.process.stdout is not None
        next(line for line in command.process.stdout if "] found " in line)
        workers = (psutil.Process(nanny.pid) for nanny in cluster.workers.values())
        if busy := next((worker for worker in workers if worker.children()), None):
            busy.kill()
        return command.result(), busy is not None


def main() -> bool:
    with running(*_ARGUMENTS) as command:
        local = _bugs(command.result())
    result, killed = _on_cluster()
    cluster, cases = _bugs(result), result["backends"][_BACKEND]["cases"]
    print(f"{'findings of':26}local  cluster")
    for name in (*PLANTED, _OTHER):
        print(f"{name:26}{local[name]:5}{cluster[name]:9}")
    shared = sum(bool(local[name] and cluster[name]) for name in PLANTED)
    print(
        f"Planted bugs found by both: {shared}/{len(PLANTED)}. Cases counted on the cluster: {cases}/{CASES}."
    )
    print(f"Dask workers killed during a task: {int(killed)}/2.")
    return killed and cases == CASES and local == cluster == Counter(PLANTED)


if __name__ == "__main__":
    sys.exit(not main())
