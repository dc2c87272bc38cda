import os
from types import SimpleNamespace

import psutil
import pytest

import difftest
from difftest import Case, DifftestError
from difftest.case.calls import call_names
from difftest.runtime.machine import default_workers
from difftest.runtime.target import Limits
from tests.support import own_backend, started, verdicts

GOOD, BAD = Case(), Case(layers=2)
TIGHT = Limits(timeout=1.0)


@pytest.mark.parametrize(
    ("name", "limits", "kind", "stage", "how"),
    [
        ("segfaults", None, "crash", "run", "SIGSEGV"),
        ("exits", None, "crash", "convert", "exit status 0"),
        ("sleeps", TIGHT, "timeout", "convert", ""),
        ("allocates", Limits(memory=300 * 2**20), "memory", "convert", ""),
        ("floods", None, "flood", "convert", ""),
        ("stuck_printing", TIGHT, "flood", "convert", ""),
        ("raises", None, "exception", "convert", "KeyError"),
    ],
)
def test_misbehaviour_costs_one_case_and_gets_its_own_verdict(
    test_clock, monkeypatch, name, limits, kind, stage, how
):
    monkeypatch.setattr("difftest.runtime.worker.FLOOD_BYTES", 2**25)
    before, bad, after = verdicts(own_backend(name), [GOOD, BAD, GOOD], limits=limits)
    assert before.passed and after.passed
    assert (bad.status, bad.kind, bad.stage, bad.fault.exception) == ("failed", kind, stage, how)
    assert len(bad.log) < 2**21


@pytest.mark.parametrize(
    ("name", "stage"), [("sleeps", "convert"), ("spins", "run"), ("spins_in_stages", "convert")]
)
def test_the_real_clock_ends_a_case_that_never_would(name, stage):
    with started(own_backend(name)) as runner, runner.pool.lease(runner.account) as worker:
        worker.run(GOOD, call_names(Case()), 30)
        fault = worker.run(BAD, call_names(Case()), 0.5).fault
    assert fault.kind == "timeout" and fault.stage in ("convert", stage)


def test_a_verdict_names_the_stages_that_were_passed_and_the_one_that_failed():
    cases = [GOOD, Case(bias=False), Case(batch=2), Case(layers=2), Case(steps=2)]
    results = verdicts(own_backend("staged"), cases)
    assert [(verdict.kind, verdict.route, verdict.failed_in) for verdict in results] == [
        (None, ("exporter", "runtime"), None),
        ("exception", (), "exporter"),
        ("crash", (), "exporter"),
        ("exception", ("exporter",), "runtime"),
        ("exception", ("exporter", "runtime"), None),
    ]
    assert results[1].fault.function == "_export"
    with pytest.raises(AssertionError, match="in the stage exporter"):
        difftest.assert_matches(own_backend("staged"), cases[1])


def test_a_kill_that_does_not_come_again_is_no_failure():
    assert all(verdict.passed for verdict in verdicts(own_backend("killed_once"), [GOOD, BAD]))


def test_a_leaking_worker_is_replaced_with_no_finding(monkeypatch):
    monkeypatch.setattr("difftest.runtime.worker._RECYCLE_GROWTH_BYTES", 160 * 2**20)
    processes = [verdict.reason for verdict in verdicts(own_backend("leaks"), [GOOD] * 6)]
    assert processes == [processes[0]] * 3 + [processes[3]] * 3 and processes[0] != processes[3]


@pytest.mark.parametrize(("cores", "gigabytes", "workers"), [(8, 64, 8), (8, 7, 3), (8, 1, 1), (96, 512, 16)])
def test_the_default_workers_go_by_cores_and_memory(monkeypatch, cores, gigabytes, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(cores), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=gigabytes * 2**30))
    assert default_workers() == workers


def test_much_output_alone_is_no_failure():
    assert all(verdict.passed for verdict in verdicts(own_backend("chatters"), [BAD, BAD]))


@pytest.mark.parametrize("name", ["slow_to_warm", "slow_first_case"])
def test_warm_up_does_not_count_against_a_case(test_clock, name):
    assert all(
        verdict.passed for verdict in verdicts(own_backend(name), [GOOD, BAD], limits=Limits(timeout=0.5))
    )


def test_a_slow_case_times_out_even_as_a_workers_first(test_clock):
    assert verdicts(own_backend("slow"), [GOOD], limits=Limits(timeout=0.3))[0].kind == "timeout"


def test_warm_up_has_its_own_limit_and_passing_it_is_no_finding():
    with pytest.raises(DifftestError, match="Raise --warm-up-timeout"):
        verdicts(own_backend("never_warm"), [GOOD], limits=Limits(warm_up_timeout=0.2))


def test_workers_turn_telemetry_off(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    assert verdicts(own_backend("reports_variables"), [GOOD])[0].reason == "1None"


@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        ("import difftest\nimport no_such_converter", r"adapter.py:2: ModuleNotFoundError"),
        ("import difftest\n@difftest.backend\ndef mien(model): ...", "Did you mean 'mien'"),
        (
            "import difftest\n@difftest.backend(supports={'cel': []})\ndef mine(model): ...",
            "adapter.py:2.*Did you mean 'cell'",
        ),
        ("import os\nos.abort()", "did not start.*SIGABRT"),
    ],
)
def test_a_backend_that_cannot_start_is_an_error(tmp_path, source, remedy):
    (tmp_path / "adapter.py").write_text(source)
    with pytest.raises(DifftestError, match=remedy):
        verdicts(f"{tmp_path}/adapter.py:mine", [GOOD])
