"""coverage.py, set up as its own manual says for subprocesses, measures what runs in a worker."""

import json
import subprocess
import sys

import pytest

CONVERTER = """\
def convert(case):
    if case.layers > 1:
        raise ValueError("deep")
    if case.cell == "gru":
        raise ValueError("never reached")
    raise ValueError("shallow")
"""
ADAPTER = """\
import converter, difftest
@difftest.backend(forkable={})
def mine(model):
    try:
        converter.convert(model.case)
    except ValueError as error:
        raise difftest.Unsupported(str(error))
"""


@pytest.mark.parametrize(
    ("forkable", "patches"),
    [
        (True, "subprocess"),
        pytest.param(False, "subprocess", marks=pytest.mark.slow),
        pytest.param(True, "subprocess, fork, _exit", marks=pytest.mark.slow),
    ],
)
def test_only_the_branch_that_no_case_takes_is_missing(tmp_path, forkable, patches):
    def coverage(*arguments):
        subprocess.run([sys.executable, "-m", "coverage", *arguments], cwd=tmp_path)

    (tmp_path / "converter.py").write_text(CONVERTER)
    (tmp_path / "adapter.py").write_text(ADAPTER.format(forkable))
    (tmp_path / ".coveragerc").write_text(f"[run]\nbranch = true\nsource = converter\npatch = {patches}\n")
    budget = ("--where", "cell = lstm", "--max-cases", "6", "--seed", "1")
    coverage("run", "-m", "difftest", "run", "-b", "adapter.py:mine", *budget)
    coverage("combine")
    coverage("json")
    measured = json.loads((tmp_path / "coverage.json").read_text())["files"]["converter.py"]
    assert (measured["missing_lines"], measured["missing_branches"]) == ([5], [[4, 5]])
