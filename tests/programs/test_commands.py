"""A command through the other commands, from a finding to a report."""

import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from tests.programs.support import CLIPPED, command
from tests.support import difftest, difftest_json

pytestmark = [pytest.mark.converter, pytest.mark.slow]
THREE = ("clip=error1", "input_forget=error2", "reverse=segfault")


def lines_of(result):
    return sorted(finding["verdict"]["fault"]["message"].splitlines()[2] for finding in result["findings"])


def test_errors_that_differ_in_one_digit_and_a_segfault_are_three_findings_and_can_be_accepted(tmp_path):
    flags = ("--command", command(tmp_path, *THREE), "--name", "mine")
    budget = ("--max-cases", 40, "--where", "steps <= 4 and calls = 2")
    process, result = difftest_json("run", *flags, *budget, "--seed", 1, cwd=tmp_path)
    assert process.returncode == 1
    assert lines_of(result) == ["  entering the kernel", "  planted failure 1", "  planted failure 2"]
    replay = shlex.split(re.search(r"replay: +difftest (.*)", process.stdout)[1])
    assert "still fails" in difftest(*replay, cwd=tmp_path).stdout
    assert difftest("baseline", "add", cwd=tmp_path).returncode == 0
    assert "runtime.py" not in (tmp_path / "difftest-baseline.toml").read_text()
    assert difftest("run", *flags, *budget, "--seed", 2, cwd=tmp_path).returncode == 0
    worse = ("--command", command(tmp_path, *THREE, "GRU=error3"), "--name", "mine")
    assert difftest("run", *worse, *budget, "--seed", 2, cwd=tmp_path).returncode == 1


def test_two_assertions_and_a_segfault_are_three_findings(tmp_path):
    text = command(tmp_path, "clip=assertlimit", "input_forget=assertgates", "reverse=segfault")
    budget = ("--max-cases", 40, "--seed", 1, "--where", "steps <= 4 and calls = 2")
    _, result = difftest_json("run", "--command", text, *budget, cwd=tmp_path)
    assert [re.findall("kernel|limit|gates", line) for line in lines_of(result)] == [
        ["kernel"],
        ["gates"],
        ["limit"],
    ]


@pytest.mark.parametrize("fault", ["wrong", "error1", "segfault", "truncated", "endless", "hang"])
def test_a_report_holds_the_files_and_a_shell_line(tmp_path, fault):
    (tmp_path / "case.json").write_text(json.dumps({"clip": 0.5}))
    text = command(tmp_path, f"clip={fault}")
    difftest("shrink", "case.json", "--command", text, "--timeout", 2, cwd=tmp_path)
    _, result = difftest_json("export", "--max-time", 1, cwd=tmp_path)
    (report,) = result["reports"]
    folder = tmp_path / report["folder"]
    assert report["verified"] and "import difftest" not in (folder / "repro.py").read_text()

    def status(*arguments, cwd):
        return subprocess.run([sys.executable, folder / "repro.py", *arguments], cwd=cwd).returncode

    assert status(cwd="/") == 1
    assert status(command(tmp_path), cwd=tmp_path) == 0
    assert (
        status(command(tmp_path, "clip=error9" if fault != "error1" else "clip=segfault"), cwd=tmp_path) == 2
    )
    line = re.search(r"```sh\n(.*)", (folder / "report.md").read_text())[1]
    if fault == "wrong":
        subprocess.run(line, shell=True, cwd=tmp_path, check=True)
        assert np.allclose(np.load(folder / "outputs/0.npy") - np.load(folder / "expected/0.npy"), 0.25)
    if fault == "error1":
        assert (
            "failure 1"
            in subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, text=True).stderr
        )
        assert "planted failure 1" in (folder / "report.md").read_text()


def test_diff_takes_another_command_as_its_base(tmp_path):
    sides = ("--command", command(tmp_path, "clip=wrong"), "--base-command", command(tmp_path))
    budget = ("--max-cases", 3, "--seed", 1, "--where", "clip > 0 and steps <= 2 and layout = time_major")
    process, result = difftest_json("diff", *sides, *budget, cwd=tmp_path)
    assert (process.returncode, [one["change"] for one in result["differences"]]) == (1, ["broken"])


@pytest.mark.parametrize(("faults", "status"), [((), 0), (("LSTM=wrong",), 1)])
def test_compare_runs_a_whole_model(tmp_path, faults, status):
    from tests.models import graphs  # needs onnx

    graphs.saved(graphs.detector(), tmp_path)
    process = difftest("compare", "model.onnx", "--command", command(tmp_path, *faults), cwd=tmp_path)
    assert process.returncode == status, process.stdout + process.stderr


def test_a_suite_finds_the_program_from_any_folder(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "pytest.ini").touch()
    text = command(tmp_path, "clip=error1")
    suite = f"import difftest\ntest_mine = difftest.suite(command={text!r}, name='mine')\n"
    (tmp_path / "tests/test_mine.py").write_text(suite)
    arguments = [sys.executable, "-m", "pytest", f"--difftest-case={json.dumps(CLIPPED)}"]
    process = subprocess.run(arguments, cwd=tmp_path / "tests", capture_output=True, text=True)
    assert process.returncode == 1 and "planted failure 1" in process.stdout
