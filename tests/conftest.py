import functools
import os
from pathlib import Path
from unittest import mock

import pytest

from difftest.runtime.generator import Generator
from tests import clock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests use ONNX Runtime outside a worker


class SharedGenerator(Generator):
    """Starting one and drawing the first cases takes longer than most tests' whole campaign."""

    def __init__(self):
        super().__init__()
        self._draw = functools.cache(self._draw)

    def __exit__(self, *exception):
        pass


@pytest.fixture(scope="session", autouse=True)
def shared_generator():
    shared = SharedGenerator()
    with mock.patch("difftest.campaign.run.Generator", lambda: shared):
        yield
    Generator.__exit__(shared)


@pytest.fixture
def test_clock(tmp_path, monkeypatch):
    monkeypatch.setenv(clock.FOLDER, str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent.parent), prepend=os.pathsep)
    clock.install(monkeypatch.setattr)


@pytest.fixture(autouse=True)
def private_root(tmp_path_factory, monkeypatch):
    """So that no test writes to the real one."""
    folder = tmp_path_factory.getbasetemp() / "private"
    monkeypatch.setenv("DIFFTEST_PRIVATE_DIR", str(folder))
    return folder
