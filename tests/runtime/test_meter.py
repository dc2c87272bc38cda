"""Which time counts against a case, for a process whose state the test dictates."""

from types import SimpleNamespace

import psutil
import pytest

from difftest.runtime import meter


@pytest.mark.parametrize(
    ("status", "gap", "cpu", "counted"),
    [
        pytest.param(psutil.STATUS_RUNNING, 0.5, 0.5, 0.5, id="computing"),
        pytest.param(psutil.STATUS_SLEEPING, 0.5, 0.0, 0.5, id="sleeping"),
        pytest.param(psutil.STATUS_RUNNING, 0.5, 0.125, 0.125, id="waiting-for-a-core"),
        pytest.param(psutil.STATUS_RUNNING, 0.5, 2.0, 0.5, id="on-several-cores"),
        pytest.param(psutil.STATUS_RUNNING, 0.5, 0.0, 0.5, id="deadlocked-on-macos"),
        pytest.param(psutil.STATUS_RUNNING, 0.5, 2**-9, 0.5, id="polling-on-macos"),
        pytest.param(psutil.STATUS_STOPPED, 0.5, 0.0, 0.0, id="stopped"),
        pytest.param(psutil.STATUS_SLEEPING, 900.0, 0.0, 1.0, id="machine-suspended"),
    ],
)
def test_what_counts(monkeypatch, status, gap, cpu, counted):
    clock = SimpleNamespace(now=0.0, cpu=0.0)
    process = SimpleNamespace(
        status=lambda: status,
        cpu_times=lambda: (clock.cpu, 0, 0, 0),
        memory_info=lambda: SimpleNamespace(rss=1),
        threads=list,
        children=lambda recursive: [],
    )
    monkeypatch.setattr(meter, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(psutil, "Process", lambda pid: process)
    measured = meter.Meter(1)
    measured.sample()
    for _ in range(4):
        clock.now, clock.cpu = clock.now + gap, clock.cpu + cpu
        measured.sample()
    assert measured.seconds == 4 * counted
