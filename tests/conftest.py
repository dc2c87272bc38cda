import os
from pathlib import Path

import pytest

from tests import clock


@pytest.fixture
def test_clock(tmp_path, monkeypatch):
    monkeypatch.setenv(clock.FOLDER, str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent.parent), prepend=os.pathsep)
    clock.install(monkeypatch.setattr)
