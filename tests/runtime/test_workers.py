import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from difftest import Case, DifftestError
from difftest.runtime.pool import Pool, default_workers
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits, Target
from tests.support import own_backend, verdicts

GOOD, BAD = Case(), Case(layers=2)
TIGHT = Limits(timeout=1.0)


@pytest.mark.parametrize(
    ("name", "limits", "kind", "stage", "how"),
    [
        ("segfaults", None, "crash", "run", "SIGSEGV"),
        ("exits", None, "crash", "convert", "exit status 0"),
        ("sleeps", TIGHT, "timeout", "convert", ""),
        ("spins", TIGHT, "timeout", "run", ""),
        ("allocates", Limits(memory=300 * 2**20), "memory", "convert", ""),
        ("floods", TIGHT, "flood", "convert", ""),
        ("raises", None, "exception", "convert", "KeyError"),
    ],
)
def test_misbehaviour_costs_one_case_and_gets_its_own_verdict(name, limits, kind, stage, how):
    before, bad, after = verdicts(own_backend(name), [GOOD, BAD, GOOD], limits=limits)
    assert before.passed and after.passed
    assert (bad.status, bad.kind, bad.stage, bad.fault.exception) == ("failed", kind, stage, how)
    assert len(bad.log) < 2**21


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
def test_warm_up_does_not_count_against_a_case(name):
    assert all(
        verdict.passed for verdict in verdicts(own_backend(name), [GOOD, BAD], limits=Limits(timeout=0.5))
    )


def test_a_slow_case_times_out_even_as_a_workers_first():
    assert verdicts(own_backend("slow"), [GOOD], limits=Limits(timeout=0.3))[0].kind == "timeout"


def test_warm_up_has_its_own_limit_and_passing_it_is_no_finding():
    with pytest.raises(DifftestError, match="Raise --warm-up-timeout"):
        verdicts(own_backend("never_warm"), [GOOD], limits=Limits(warm_up_timeout=2))


@pytest.mark.skipif(sys.platform != "linux", reason="pins processes to one core")
def test_waiting_for_a_core_is_not_counted():
    core = [min(os.sched_getaffinity(0))]
    with Pool(1, TIGHT) as pool:
        runner = Runner(pool, Target(own_backend("computes"))).start()
        runner.verdict(GOOD)
        (worker,) = [
            child for child in psutil.Process().children() if "unruly.py:computes" in str(child.cmdline())
        ]
        # Sessions of their own, since Linux shares a core between sessions first.
        hogs = [
            subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True) for _ in range(6)
        ]
        try:
            for process in (worker, *(psutil.Process(hog.pid) for hog in hogs)):
                process.cpu_affinity(core)
            verdict = runner.verdict(BAD)  # 0.4 s of work, on a seventh of a core
        finally:
            for hog in hogs:
                hog.kill()
                hog.wait()
    assert verdict.passed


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
