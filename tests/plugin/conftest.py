import os
import shlex
import sys

import pytest

from tests.plugin.project import Project


@pytest.fixture
def project(pytester, monkeypatch, tmp_path):
    """An empty repository, in which the plugin loads whether or not difftest's entry point is installed."""
    for name in ("difftest", "pytest"):
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m {name} "$@"\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable), os.defpath]))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "difftest.pytest_plugin")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("CI", raising=False)  # there, pytest repeats each failure in full in its summary
    monkeypatch.delenv("BUILD_NUMBER", raising=False)
    return Project(pytester)
