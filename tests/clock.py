"""A clock that only a test's backend moves, so that no verdict depends on how busy the machine is.

`python -m tests.clock ARGUMENTS` is the command line under that clock.
"""

import os
import sys
import time
from pathlib import Path

FOLDER = "TEST_CLOCK"  # the variable that names where workers and the coordinator meet


def _file(pid, name):
    return Path(os.environ[FOLDER], f"{pid}.{name}")


def spend(seconds):
    """In a worker: take this long. It returns once the coordinator has held that against the limit."""
    if FOLDER not in os.environ or not sys.argv[0].endswith("boot.py"):  # as in an exported script
        return time.sleep(seconds)
    with _file(os.getpid(), "spent").open("a") as spent:
        print(seconds, file=spent)
    while not _file(os.getpid(), f"seen-{_spent(os.getpid())}").exists():
        time.sleep(0.005)


def _spent(pid):
    path = _file(pid, "spent")
    return sum(map(float, path.read_text().split())) if path.exists() else 0.0


def install(setter):
    from difftest.runtime.meter import Meter

    class SpentMeter(Meter):
        def __init__(self, pid):
            super().__init__(pid)
            self.began = self.sampled = _spent(pid)

        @property
        def seconds(self):
            return self.sampled - self.began

        def sample(self):
            super().sample()
            _file(self._pid, f"seen-{self.sampled}").touch()  # the limit was enforced after the last sample
            self.sampled = _spent(self._pid)

    setter("difftest.runtime.worker.Meter", SpentMeter)
    # A run's own time limit passes at the moment when its backend stalls.
    real = time.monotonic
    setter("time.monotonic", lambda: real() + 3600 * Path(os.environ[FOLDER], "stalled").exists())


if __name__ == "__main__":
    from unittest import mock

    from difftest.cli import main

    install(lambda name, value: mock.patch(name, value).start())
    main()
