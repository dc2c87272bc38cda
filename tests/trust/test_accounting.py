"""Every case that was started, and everything that was found, is accounted for."""

import dataclasses
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from unittest import mock

import psutil
import pytest
import tomlkit

from difftest.findings.baseline import add_to_baseline, read_baseline
from difftest.findings.store import Store
from difftest.runtime.machine import default_workers
from tests.nightly.project import TOY, wait_for
from tests.support import difftest_command
from tests.test_baseline import NAME, PLAIN, changed
from tests.trust.inline import negated_where, right

GIB = 2**30


def run_of(project, backend, *flags):
    spec = f"{Path(__file__).with_name('processes.py')}:{backend}"
    process = project.start("run", "-b", spec, "--workers", 1, "--seed", 1, "--json", "out.json", *flags)
    said, _ = process.communicate(timeout=240)
    return process.returncode, said, json.loads((project.folder / "out.json").read_text())


def test_a_case_that_is_overdue_at_the_end_gets_its_limit_and_is_a_finding(test_clock, project):
    status, said, result = run_of(project, "hangs_late", "--max-time", "30m", "--timeout", "5s")
    assert (status, [finding["kind"] for finding in result["findings"]]) == (1, ["timeout"]), said
    assert "That case gets its limit of 5 s" in said


def test_a_slow_converter_that_is_right_passes_and_its_last_case_is_counted(test_clock, project):
    status, said, result = run_of(project, "always_slow", "--max-time", "30m")
    counts = result["backends"]["toy"]
    assert (status, result["findings"]) == (0, []), said
    assert (counts["cases"], counts["passed"], counts["cut_short"]) == (4, 3, 1)


@pytest.mark.parametrize("odd", [None, "text", {"y": 1}])
def test_an_odd_return_value_costs_only_its_own_cases(converter, odd):
    stacked = negated_where(lambda case: case.layers >= 3)
    converter.adapter = lambda model: stacked(model) if model.case.bias else right(model, y=lambda y: odd)
    result = converter.run()
    assert (result["exit"], result["backends"]["toy"]["cases"]) == (2, 30)
    assert [finding["case"] for finding in result["findings"]] == [{"layers": 3}]
    named = result["said"].partition("untested, such as: ")[2].splitlines()[0].split("; ")
    assert all("bias=false" in case for case in named)


def test_a_closed_pipe_changes_neither_the_result_nor_the_status(project):
    project.install()
    reading, writing = os.pipe()
    os.close(reading)
    command = difftest_command("run", *TOY, "--max-cases", 3, "--json", "out.json")
    variables = {**os.environ, **project.variables}
    status = subprocess.call(command, cwd=project.folder, env=variables, stdout=writing, stderr=writing)
    os.close(writing)
    assert status == 0
    assert json.loads((project.folder / "out.json").read_text())["backends"]["toy"]["passed"] == 3


def test_a_killed_run_keeps_its_counts(project):
    project.install("top_cell")
    process = project.start("run", *TOY, "--seed", 1, "--max-time", "1h", "--timeout", "1h")
    project.stall_after_a_finding(process)

    def stored_run():
        (run,) = project.history().runs.values()
        return run

    wait_for(lambda: stored_run().backends.get("toy", {}).get("passed"), "the counts to be stored")
    process.kill()
    process.wait()
    assert not stored_run().finished and stored_run().backends["toy"]["passed"]


def test_a_child_in_a_session_of_its_own_ends_with_the_run(test_clock, project):
    assert run_of(project, "starts_a_daemon", "--max-cases", 2)[0] == 0
    daemons = list(map(int, (project.folder / "daemons.txt").read_text().split()))

    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert len(daemons) == 2
    wait_for(lambda: not any(map(is_alive, daemons)), "the daemons to end")


@pytest.mark.parametrize(
    ("groups", "limits", "workers"),
    [
        ("0::/", {"memory.max": 5 * GIB}, 2),
        ("0::/", {"memory.max": GIB}, 1),
        ("0::/", {"memory.max": "max"}, 8),
        ("0::/jobs/one", {"jobs/memory.max": 6 * GIB, "jobs/one/memory.max": "max"}, 3),
        ("5:cpu:/other\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 4 * GIB}, 2),
    ],
)
def test_the_default_worker_count_respects_a_containers_memory(
    tmp_path, monkeypatch, groups, limits, workers
):
    files = {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{name}": text for name, text in limits.items()}}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: mock.Mock(available=64 * GIB))
    assert default_workers(tmp_path) == workers


def entries(count):
    return [changed(PLAIN, id=f"{number:08x}") for number in range(count)]


def test_additions_to_the_baseline_at_once_lose_nothing(tmp_path):
    together = Barrier(8)

    def add(entry):
        together.wait()
        add_to_baseline(tmp_path / NAME, [entry])

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(add, entries(8)))
    assert sorted(read_baseline(tmp_path / NAME), key=lambda entry: entry.id) == entries(8)


def test_adding_300_findings_parses_the_baseline_no_more_often_than_adding_two(converter):
    converter.adapter = negated_where(lambda case: case.layers >= 2)
    converter.run()

    def parses_to_add(count):
        (converter.folder / NAME).write_text("format = 1\n")
        with Store(converter.folder / ".difftest") as store, store.transaction():
            run, finding = store.begin_run(0), store.findings()[0]
            for entry in entries(count - 1):
                store.save(run.id, dataclasses.replace(finding, id=entry.id))
        with mock.patch("tomlkit.parse", wraps=tomlkit.parse) as parse:
            assert converter.command("baseline", "add").returncode == 0
        assert len(read_baseline(converter.folder / NAME)) == count
        return parse.call_count

    assert 0 < parses_to_add(2) == parses_to_add(300)


def test_an_unfinished_finding_is_named_and_keeps_no_other_out_of_the_baseline(converter):
    converter.adapter = negated_where(lambda case: case.layers >= 2)
    (finished,) = converter.run()["findings"]
    with Store(converter.folder / ".difftest") as store:
        finding = store.finding(finished["id"])
        store.save(store.begin_run(0).id, dataclasses.replace(finding, id="00000000", triggers=()))
    result = converter.json("baseline", "add")
    assert (result["exit"], result["added"]) == (2, [finished["id"]])
    assert "00000000" in result["said"]
    assert [entry.id for entry in read_baseline(converter.folder / NAME)] == [finished["id"]]


@pytest.mark.parametrize(("flags", "status"), [((), 1), (("--fail-on", "new"), 0)])
def test_an_open_finding_that_time_leaves_unchecked_fails_the_run(converter, monkeypatch, flags, status):
    converter.adapter = negated_where(lambda case: case.layers >= 2)
    converter.run()
    converter.adapter = negated_where(lambda case: False)
    monkeypatch.setattr("difftest.campaign.earlier_findings.EarlierFindings._seconds_left", lambda self: -1)
    result = converter.run(*flags, cases=3)
    assert (result["exit"], result["findings"]) == (status, [])
    assert [one["out_of_time"] for one in result["not_rechecked"]] == [True]
