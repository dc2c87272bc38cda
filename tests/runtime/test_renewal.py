"""Fresh processes by forking."""

import contextlib
import os
import signal
import sys

import psutil
import pytest

from difftest import Case
from difftest.case.calls import call_names
from tests.support import own_backend, started

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def fresh_process(runner):
    """The process that a fresh lease gives, and its parent."""
    with runner.pool.lease(runner.account, fresh=True) as worker:
        assert not worker.history and worker.run(Case(), call_names(Case()), 30).fault is None
        return worker.pid, psutil.Process(worker.pid).ppid()


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("torch", marks=[pytest.mark.converter, pytest.mark.slow]),
        pytest.param(own_backend("correct"), id="own"),
    ],
)
def test_a_forkable_backend_is_forked_and_each_death_is_told_as_it_was(backend):
    with started(backend) as runner:
        (first, parent), (second, same_parent) = fresh_process(runner), fresh_process(runner)
        assert first != second and not psutil.pid_exists(first) and parent == same_parent != os.getpid()
        for number in (signal.SIGSEGV, signal.SIGKILL):
            with runner.pool.lease(runner.account) as worker:
                os.kill(worker.pid, number)
                fault = worker.run(Case(), call_names(Case()), 30).fault
            assert (fault.kind, fault.exception) == ("crash", number.name)


def test_a_crash_costs_only_the_fork():
    with started(own_backend("segfaults")) as runner:
        _, parent = fresh_process(runner)
        for _ in range(2):
            fault = runner.verdict(Case(layers=2)).fault
            assert (fault.kind, fault.stage, fault.exception) == ("crash", "run", "SIGSEGV")
            assert fault.function == "string_at"
        assert runner.verdict(Case()).passed and fresh_process(runner)[1] == parent


def test_what_a_crashed_fork_has_started_ends_with_it():
    with started(own_backend("crashes_with_a_child")) as runner:
        child = int(runner.verdict(Case(layers=2)).log.split()[0])
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.wait_procs([process := psutil.Process(child)], timeout=0.5)
            assert process.status() == psutil.STATUS_ZOMBIE


def test_an_adapter_is_not_forked_unless_it_says_so():
    with started(own_backend("never_forked")) as runner:
        (first, parent), (second, same_parent) = fresh_process(runner), fresh_process(runner)
        assert first != second and parent == same_parent == os.getpid()
