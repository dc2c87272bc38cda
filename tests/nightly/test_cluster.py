"""`difftest run --scheduler`, on a real Dask cluster on loopback."""

import json
import signal

import pytest

from tests.nightly.project import statuses, wait_for

TOY = ("-b", "planted.py:toy")


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as started:
        yield started


@pytest.mark.slow
def test_a_lost_worker_loses_no_finding_and_invents_none(project, cluster):
    project.install("top_cell", "two_ways")
    # Three tasks, so that one is sure to begin after a finding has been shown.
    process = project.start(
        "run",
        *TOY,
        "--scheduler",
        cluster.scheduler_address,
        "--seed",
        1,
        "--max-cases",
        101,
        "--json",
        "r.json",
    )
    first = project.stall_after_a_finding(process)
    victim = project.live_workers()[-1].parent()
    assert victim.pid in {worker.pid for worker in cluster.workers.values()}
    victim.kill()
    (project.folder / "stall").unlink()
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 1, output
    result = json.loads((project.folder / "r.json").read_text())
    assert first in statuses(result)
    assert sorted(finding["outputs"] for finding in result["findings"]) == [["c_n"], ["y"]]
    assert {finding["adapter"] for finding in result["findings"]} == {"planted.py:toy"}
    assert result["backends"]["toy"]["cases"] == 101
    assert project.stored().keys() == statuses(result).keys()

    project.install("top_cell")
    _, later = project.json("run", *TOY, "--scheduler", cluster.scheduler_address, "--max-cases", 1)
    assert statuses(later) == {
        finding["id"]: "fixed" if finding["outputs"] == ["y"] else "still failing"
        for finding in result["findings"]
    }


@pytest.mark.slow
def test_a_signal_stops_the_tasks_too(project, cluster):
    project.install("top_cell")
    process = project.start(
        "run", *TOY, "--scheduler", cluster.scheduler_address, "--max-time", "1h", "--timeout", "1h"
    )
    identifier = project.stall_after_a_finding(process)
    process.send_signal(signal.SIGINT)
    output, _ = process.communicate(timeout=240)
    assert process.returncode == 130, output
    assert list(project.stored()) == [identifier]
    wait_for(lambda: not project.live_workers(), "the hanging workers to end")


def test_an_address_without_a_scheduler_is_an_error(project):
    project.install()
    process = project.command("run", *TOY, "--scheduler", "pigeon://127.0.0.1:1")
    assert process.returncode == 2
    assert "Cannot reach a Dask scheduler" in process.stderr
