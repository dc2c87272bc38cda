import json
import os
import pty
import re
import shlex
import subprocess
import sys

import pytest

from difftest.backends.catalogue import BUILT_IN
from tests.support import difftest, difftest_command, difftest_json, own_backend, planted_backend

BUGGY = planted_backend("BidirectionalStateDropped")


def case_file(folder, **fields):
    (folder / "case.json").write_text(json.dumps(fields))
    return "case.json"


def test_a_run_prints_each_finding_with_a_replay_command_that_works(tmp_path):
    process, result = difftest_json(
        "run", "-b", BUGGY, "--max-cases", 30, "--seed", 0, "--state", "my state", cwd=tmp_path
    )
    assert process.returncode == 1 and "\x1b" not in process.stdout
    (finding,) = result["findings"]
    assert (result["format"], result["seed"], result["backends"]["BidirectionalStateDropped"]["cases"]) == (
        1,
        0,
        30,
    )
    assert finding["case"] == {"direction": "bidirectional", "initial_state": "random"}
    assert finding["trigger"] == [["direction", "==", "bidirectional"], ["initial_state", "==", "random"]]
    assert finding["nearest_passing"] == {"initial_state": "random"}
    for text in (
        "direction = bidirectional and initial_state = random",
        "the initial state is dropped",
        "expected [",
        "actual   [",
    ):
        assert text in process.stdout
    command = shlex.split(re.search(r"replay: +(.*)", process.stdout)[1])
    replayed = difftest(*command[1:], cwd=tmp_path)
    assert replayed.returncode == 1 and "still fails" in replayed.stdout
    assert (
        difftest(
            "replay", finding["id"], "--state", "my state", "-b", planted_backend(), cwd=tmp_path
        ).returncode
        == 0
    )


def test_without_a_seed_each_run_differs_and_prints_its_own(tmp_path):
    runs = [
        difftest_json(
            "run", "-b", planted_backend(), "--max-cases", 15, cwd=tmp_path, variables={"CI": "true"}
        )
        for _ in range(2)
    ]
    assert all(
        process.returncode == 0 and f"seed {result['seed']}" in process.stdout for process, result in runs
    )
    assert runs[0][1]["backends"] != runs[1][1]["backends"]


def test_a_terminal_gets_live_progress(tmp_path):
    ours, theirs = pty.openpty()
    command = difftest_command("run", "-b", own_backend("waits"), "--max-cases", 2)
    variables = {"TERM": "xterm", "COLUMNS": "120", **{name: os.environ[name] for name in ("PATH", "HOME")}}
    with subprocess.Popen(command, cwd=tmp_path, stdout=theirs, env=variables) as process:
        os.close(theirs)
        output = b""
        while b"No findings" not in output:
            output += os.read(ours, 4096)
            if b"testing" in output:
                (tmp_path / "go").touch()
    os.close(ours)
    assert process.returncode == 0 and b"testing" in output and b"\x1b[" in output


@pytest.mark.parametrize(
    ("fields", "status", "word"),
    [
        ({}, 0, "passed"),
        ({"direction": "bidirectional", "initial_state": "random"}, 1, "failed"),
        ({"cell": "rnn_relu"}, 2, "unsupported"),
    ],
)
def test_check(tmp_path, fields, status, word):
    process, result = difftest_json("check", case_file(tmp_path, **fields), "-b", BUGGY, cwd=tmp_path)
    assert (process.returncode, result["status"]) == (status, word) and word in process.stdout
    assert not (tmp_path / ".difftest").exists()


def test_shrink(tmp_path):
    large = case_file(
        tmp_path, direction="bidirectional", initial_state="random", layers=3, steps=40, hidden_size=20
    )
    process, result = difftest_json("shrink", large, "-b", BUGGY, cwd=tmp_path)
    assert process.returncode == 1
    assert [finding["case"] for finding in result["findings"]] == [
        {"direction": "bidirectional", "initial_state": "random"}
    ]
    passing = difftest("shrink", case_file(tmp_path), "-b", BUGGY, cwd=tmp_path)
    assert passing.returncode == 0 and "nothing to reduce" in passing.stdout


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["run", "-b", "onnxruntim"], "Did you mean 'onnxruntime'"),
        (["run", "-b", "torch", "--where", "layer>1"], "Did you mean 'layers'"),
        (["run", "--max-cases", "0"], "--max-cases must be"),
        (["run", "-b", "missing.py:mine"], "There is no file missing.py"),
        (["check", "missing.json", "-b", "torch"], "missing.json: No such file"),
        (["check", "case.json"], "Name a backend with -b"),
        (["export"], "Run `difftest run` first"),
        (["replay", "reports/missing"], "No such file"),
    ],
)
def test_bad_usage_exits_2_with_the_remedy(tmp_path, arguments, remedy):
    case_file(tmp_path)
    process = difftest(*arguments, cwd=tmp_path)
    assert process.returncode == 2 and remedy in process.stderr and "Traceback" not in process.stderr


def test_a_backend_that_cannot_start_outranks_a_finding_and_does_not_hide_it(tmp_path):
    process, result = difftest_json(
        "run", "-b", "missing.py:mine", "-b", BUGGY, "--max-cases", 30, "--seed", 0, cwd=tmp_path
    )
    assert process.returncode == 2 and len(result["findings"]) == 1


def test_backends_lists_built_in_and_registered_ones(tmp_path):
    metadata = tmp_path / "mine-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[difftest.backends]\ncorrect = tests.unruly:correct\n")
    variables = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    _, result = difftest_json("backends", cwd=tmp_path, variables=variables)
    assert list(result["backends"]) == [*BUILT_IN, "correct"] and result["backends"]["torch"]["available"]
    assert (
        difftest("check", case_file(tmp_path), "-b", "correct", cwd=tmp_path, variables=variables).returncode
        == 0
    )


@pytest.mark.slow
def test_another_package_lists_a_backend_as_the_built_in_ones_are(tmp_path):
    site = tmp_path / "site"
    (site / "mine-1.0.dist-info").mkdir(parents=True)
    (site / "mine-1.0.dist-info/METADATA").write_text("Name: mine\nVersion: 1.0\n")
    points = "[difftest.listings]\nraises = listed:HERE\nabsent = listed:ABSENT\n"
    (site / "mine-1.0.dist-info/entry_points.txt").write_text(points)
    (site / "listed.py").write_text(
        "HERE = dict(adapter='tests.unruly:raises', route='A into B', modules=['numpy'], install='make')\n"
        "ABSENT = {**HERE, 'adapter': 'nowhere:convert', 'modules': ['nowhere']}"
    )
    how = {"cwd": tmp_path, "variables": {"PYTHONPATH": os.pathsep.join([str(site), *sys.path])}}
    listed = difftest_json("backends", **how)[1]["backends"]
    assert listed["raises"]["available"] and listed["absent"] == {
        "route": "A into B",
        "available": False,
        "install": "make",
    }
    assert "Run: make" in difftest("check", case_file(tmp_path, layers=2), "-b", "absent", **how).stderr
    assert difftest("shrink", "case.json", "-b", "raises", **how).returncode == 1
    assert "fails as reported" in difftest("export", **how).stdout
    (report,) = tmp_path.glob("reports/*")
    assert "Route: A into B" in (report / "report.md").read_text()
    assert "still fails" in difftest("replay", report, **how).stdout

    (site / "listed.py").write_text("HERE = ABSENT = {}")
    assert "listing listed:HERE cannot be read" in difftest("backends", **how).stderr


@pytest.mark.converter
def test_the_coordinator_imports_no_converter_and_no_hypothesis(tmp_path):
    script = (
        "import sys\nfrom difftest.cli import main\n"
        "try: main(['run', '-b', 'torch', '--max-cases', '3'])\n"
        "except SystemExit as end: print(end.code, {'torch', 'hypothesis'} & set(sys.modules))"
    )
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout.endswith("0 set()\n")


def test_a_title_is_printed_in_a_locale_that_lacks_its_characters(tmp_path):
    source = "import difftest\n@difftest.backend\ndef toy(model):\n    raise ValueError('r\\xe9seau')\n"
    (tmp_path / "toy.py").write_text(source)
    variables = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": ""}
    for words, status in [
        (("run", "-b", "toy.py:toy", "--max-cases", 1), 1),
        (("report", "--markdown", "summary.md"), 0),
    ]:
        process = difftest(*words, cwd=tmp_path, variables=variables)
        assert process.returncode == status and "Traceback" not in process.stderr
        assert "r\\xe9seau" in process.stdout or "réseau" in (tmp_path / "summary.md").read_text("utf-8")
