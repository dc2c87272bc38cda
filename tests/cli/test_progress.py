import contextlib
import os
import pty
import re
import subprocess
import threading

from difftest.reporting import display
from difftest.runtime.progress import Progress
from tests.support import difftest, difftest_command, planted_backend

RUN = ("run", "-b", planted_backend("OnlyTopState"), "--max-cases", 8, "--seed", 1)


def test_a_long_step_is_told_again_in_a_log(monkeypatch):
    lines, said = [], threading.Event()
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(display.Terminal, "say", lambda self, text, style: (lines.append(text), said.set()))
    activity = (progress := Progress()).of("mine")
    activity.begin("testing the trigger", "case 3 of 100")
    with contextlib.closing(display.Display(progress)) as shown:
        shown.start()
        assert said.wait(60)
    assert lines[0].endswith("mine is testing the trigger: case 3 of 100")


def test_verbose_gives_the_time_of_each_step_and_export_says_how_far_it_is(tmp_path):
    times = difftest(*RUN, "--verbose", cwd=tmp_path).stderr
    for step in ("starting", "testing", "reducing a failure", "conversion", "calls"):
        assert re.search(rf"OnlyTopState +{step} +\d+\.\d\d", times), times
    log = difftest("export", "--max-time", 0.01, cwd=tmp_path).stderr
    assert re.search(r"writing reports: \w+, 1 of 1", log) and "\x1b" not in log


def test_a_terminal_gets_a_live_table(tmp_path):
    ours, theirs = pty.openpty()
    variables = {**os.environ, "TERM": "xterm", "COLUMNS": "160"}
    process = subprocess.Popen(
        difftest_command(*RUN), cwd=tmp_path, env=variables, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    screen = b""
    with contextlib.suppress(OSError):  # the end of a terminal's output
        while chunk := os.read(ours, 2**16):
            screen += chunk
    os.close(ours)
    assert process.wait() == 1
    assert re.search(rb"\d of 8", screen) and b"\x1b[2K" in screen and b"cases so far" not in screen
