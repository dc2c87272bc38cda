import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, difftest, difftest_json, own_backend

ADAPTER = '''
import difftest
from benchmarks.port import Port

@difftest.backend(name="mine")
def convert(model):
    if model.case.layers > 1: raise ValueError('```<b>[red]\\x1b[2J"""; import this')
    return Port(model)
'''


def run_script(folder, *flags, cwd=None):
    return subprocess.run(
        [sys.executable, *flags, folder / "repro.py"], capture_output=True, text=True, cwd=cwd
    )


def shrink_and_export(folder, backend, fields, *flags):
    (folder / "start.json").write_text(json.dumps(fields))
    assert difftest("shrink", "start.json", "-b", backend, *flags, cwd=folder).returncode == 1
    process, result = difftest_json("export", *flags, cwd=folder)
    assert process.returncode == 0 and all(report["verified"] for report in result["reports"]), process.stdout
    return [folder / report["folder"] for report in result["reports"]]


def test_the_script_for_a_users_backend_follows_their_adapter(tmp_path):
    adapter = tmp_path / "my adapter é.py"
    adapter.write_text(f"import sys; sys.path.append({str(ROOT)!r})\n{ADAPTER}")
    (report,) = shrink_and_export(tmp_path, f"{adapter.name}:convert", {"layers": 3})
    assert {path.name for path in report.iterdir()} == {
        "report.md",
        "repro.py",
        "case.json",
        "finding.json",
        "log.txt",
    }
    text = (report / "report.md").read_text()
    assert text.startswith("# mine raises ValueError for a stacked LSTM\n")
    assert "\x1b" not in text and "````text" in text and str(tmp_path) not in text
    assert run_script(report, cwd="/").returncode == 1

    without_backend = difftest("replay", report, cwd=tmp_path)
    assert without_backend.returncode == 2 and "Name the adapter with -b" in without_backend.stderr
    assert difftest("replay", report, "-b", f"{adapter}:convert", cwd=tmp_path).returncode == 1

    source = adapter.read_text()
    adapter.write_text(re.sub(r"ValueError\(.*", "KeyError('quite another mishap')", source))
    assert run_script(report).returncode == 2
    assert "it failed differently" in difftest("export", cwd=tmp_path).stdout

    adapter.write_text(source.replace("layers > 1", "layers > 100"))
    assert run_script(report).returncode == 0
    stale = difftest("export", cwd=tmp_path)
    assert "does not fail in the same way: it passed" in stale.stdout
    assert "did not fail in the same way" in (report / "report.md").read_text()

    adapter.unlink()
    assert run_script(report).returncode == 2


def test_a_store_from_elsewhere_starts_nothing_that_it_names(tmp_path):
    (tmp_path / "start.json").write_text('{"layers": 2}')
    difftest("shrink", "start.json", "-b", own_backend("raises"), cwd=tmp_path)
    shutil.copytree(tmp_path / ".difftest", tmp_path / "received")
    assert "repro.py was not run" in difftest("export", "--state", "received", cwd=tmp_path).stdout
    assert difftest("replay", "--state", "received", cwd=tmp_path).returncode == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("segfaults", ()),
        ("exits", ()),
        ("stuck_printing", ("--timeout", "0.5")),
        ("sleeps", ("--timeout", "0.3")),
        ("allocates", ("--max-memory", "200MB")),
        ("first_only", ()),
    ],
)
def test_scripts_show_failures_of_the_process_too(test_clock, tmp_path, name, flags):
    (report,) = shrink_and_export(tmp_path, own_backend(name), {"layers": 2}, *flags)
    assert run_script(report).returncode == 1


@pytest.mark.slow
@pytest.mark.converter
def test_a_real_bug_from_fuzzing_to_a_script_that_needs_no_difftest(tmp_path):
    process, result = difftest_json("run", "-b", "tvm-direct", "--max-cases", 1, cwd=tmp_path)
    (finding,) = result["findings"]
    assert process.returncode == 1 and (finding["case"], finding["outputs"]) == ({}, ["c_n"])
    assert "in place of the final states" in finding["diagnosis"]
    assert difftest("export", cwd=tmp_path).returncode == 0
    report = tmp_path / "reports" / f"tvm-direct-{finding['id']}"
    script = (report / "repro.py").read_text()
    assert "difftest" not in script and len(script.splitlines()) <= 25 and "weights" not in script
    assert result["backends"]["tvm-direct"]["versions"]["apache-tvm"] in (report / "report.md").read_text()
    shown = run_script(report)
    assert shown.returncode == 1 and "Not equal to tolerance" in shown.stderr
    assert run_script(report, "-S", "-E").returncode == 2  # without site-packages, nothing can be imported


STAGE = """
import numpy as np
import difftest

@difftest.stage("gates")
def gates(model, x):
    summed = x @ model.weights["weight_ih_l0"].T
    if model.case.bias:
        summed = summed + model.weights["bias_ih_l0"] + model.weights["bias_hh_l0"]
    return np.split(summed, 4, axis=-1)
"""
ONE_STEP = """
import os
import numpy as np
import difftest
from stages import gates

ONE_STEP = {"steps": 1, "layers": 1, "direction": "forward", "layout": "time_major", "initial_state": "none"}

@difftest.backend(name="mine", supports=ONE_STEP, forkable=True, standalone=True)
def convert(model):
    def run(x, lengths=None):
        i, _, g, o = gates(model, x)
        c = np.tanh(g) / (1 + np.exp(-i))
        h = np.tanh(c) / (1 + np.exp(-o))
        if not model.case.bias and not os.environ.get("MENDED"):
            return h, h, h
        return h, h, c
    return run
"""


@pytest.mark.converter
def test_a_users_backend_can_have_a_script_that_stands_alone(tmp_path, monkeypatch):
    (tmp_path / "stages.py").write_text(STAGE)
    (tmp_path / "adapter.py").write_text(ONE_STEP)
    (report,) = shrink_and_export(tmp_path, "adapter.py:convert", {"bias": False, "hidden_size": 3})
    script = (report / "repro.py").read_text()
    assert "difftest" not in script and "def gates(model, x):" in script
    (tmp_path / "stages.py").unlink()
    monkeypatch.setenv("MENDED", "1")
    assert run_script(report).returncode == 0


def test_a_source_that_cannot_stand_alone_still_gets_a_script(tmp_path):
    (tmp_path / "stages.py").write_text(STAGE)
    (tmp_path / "adapter.py").write_text(
        ONE_STEP.replace("    def run", "    held = difftest.Case()\n    def run")
    )
    (report,) = shrink_and_export(tmp_path, "adapter.py:convert", {"bias": False})
    assert "difftest.assert_matches" in (report / "repro.py").read_text()
