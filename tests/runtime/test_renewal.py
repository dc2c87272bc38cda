"""Fresh processes by forking, on a real built-in backend."""

import os
import signal
import sys

import psutil
import pytest

from difftest import Case
from difftest.judging.judge import BOTH_CALLS
from tests.support import own_backend, started

pytestmark = [pytest.mark.converter, pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")]


def fresh_process(runner):
    """The process that a fresh lease gives, and its parent."""
    with runner.pool.lease(runner.account, fresh=True) as worker:
        assert not worker.history and worker.run(Case(), BOTH_CALLS, 30).fault is None
        return worker.pid, psutil.Process(worker.pid).ppid()


def test_a_built_in_backend_is_forked_and_each_death_is_told_as_it_was():
    with started("torch") as runner:
        (first, parent), (second, same_parent) = fresh_process(runner), fresh_process(runner)
        assert first != second and not psutil.pid_exists(first) and parent == same_parent != os.getpid()
        for number in (signal.SIGSEGV, signal.SIGKILL):
            with runner.pool.lease(runner.account) as worker:
                os.kill(worker.pid, number)
                fault = worker.run(Case(), BOTH_CALLS, 30).fault
            assert (fault.kind, fault.exception) == ("crash", number.name)


def test_a_users_adapter_is_never_forked():
    with started(own_backend("correct")) as runner:
        (first, parent), (second, same_parent) = fresh_process(runner), fresh_process(runner)
        assert first != second and parent == same_parent == os.getpid()
