import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from difftest.errors import DifftestError
from difftest.runtime.environments.cache import build_once
from tests.support import ROOT


def finish(draft):
    (draft / "whole").touch()


def test_an_interrupted_build_leaves_nothing(tmp_path):
    def interrupted(draft):
        (draft / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_once(tmp_path / "env", interrupted, print)
    assert not list(tmp_path.rglob("half"))
    assert not (tmp_path / "env").exists()


def test_what_a_killed_build_left_is_never_used_and_is_cleared(tmp_path):
    script = (
        "import os, pathlib, sys\n"
        "from difftest.runtime.environments.cache import build_once\n"
        "def fill(draft): (draft / 'half').touch(); os.kill(os.getpid(), 9)\n"
        "build_once(pathlib.Path(sys.argv[1]), fill, print)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, tmp_path / "env"], cwd=ROOT).returncode
        == -signal.SIGKILL
    )
    assert list(tmp_path.rglob("half"))
    assert os.listdir(build_once(tmp_path / "env", finish, print)) == ["whole"]
    assert not list(tmp_path.rglob("half"))


def test_a_second_builder_waits_for_the_first_and_takes_its_work(tmp_path):
    begun, second_waits = threading.Event(), threading.Event()

    def slow(draft):
        begun.set()
        assert second_waits.wait(30)
        finish(draft)

    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(build_once, tmp_path / "env", slow, print)
        assert begun.wait(30)
        folder = build_once(
            tmp_path / "env", lambda draft: pytest.fail("built twice"), lambda _: second_waits.set()
        )
        assert os.listdir(folder) == ["whole"]
        first.result()


def test_an_unwritable_cache_names_the_variable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DifftestError, match="DIFFTEST_CACHE_DIR"):
        build_once(tmp_path / "file" / "env", finish, print)
