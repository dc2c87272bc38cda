"""Backends for what only a real process can show. They meet the test through files in the current folder."""

import itertools
import subprocess
import sys
import time
from pathlib import Path

import difftest
from difftest.network.reference import Reference
from tests.clock import spend

toy = difftest.backend(name="toy", supports={"steps": range(1, 5), "layers": [1, 2]}, forkable=True)
_calls = itertools.count(1)


def _right(model):
    return lambda **inputs: list(Reference(model.case, model.weights, "float32")(inputs).values())


def _use_up_the_runs_time():
    Path("stalled").touch()


@toy
def hangs_late(model):
    if next(_calls) > 3:
        spend(1)
        _use_up_the_runs_time()
        while True:
            spend(1)
    return _right(model)


@toy
def always_slow(model):
    spend(2)
    if next(_calls) > 3:
        _use_up_the_runs_time()
        time.sleep(3600)  # which the test's clock does not count
    return _right(model)


@toy
def starts_a_daemon(model):
    daemon = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"], start_new_session=True)
    with Path("daemons.txt").open("a") as daemons:
        print(daemon.pid, file=daemons)
    return _right(model)
