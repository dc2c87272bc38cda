"""A user's project, as the first release (commit 3e42eed) left it. It must work with every later one.

Never edit `project/` or the two JSON files, which that release wrote: `stored.json` is its
`difftest report --json`, and `surface.json` the output of `project/surface.py`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import difftest, difftest_json, lost

HERE = Path(__file__).parent
OPEN, KNOWN, RAISES, BUILT_IN = "a611ae3c", "d65cf0ca", "985efcc0", "de317302"


@pytest.fixture
def project(tmp_path):
    return Path(shutil.copytree(HERE / "project", tmp_path / "project"))


def python(project, *arguments, **variables):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=project,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )


def test_every_name_argument_and_flag_is_there_and_cases_keep_their_numbers(project):
    then, now = (
        json.loads((HERE / "surface.json").read_text()),
        json.loads(python(project, "surface.py").stdout),
    )
    assert set(then["names"]) <= set(now["names"])
    assert all(then["numbers"]) and then["numbers"] == now["numbers"]


def test_the_suite_fails_for_the_open_bug_alone(project):
    process = python(project, "-m", "pytest", "-v")
    outcomes = dict(re.findall(r"^test_homemade.py::(\S+) ([A-Z]+)", process.stdout, re.MULTILINE))
    assert [name for name in outcomes if outcomes[name] == "FAILED"] == ["test_homemade[layers-2+]"]
    assert f"{OPEN}  homemade: " in process.stdout
    assert {
        "test_homemade[regression-unsorted]": "PASSED",
        f"test_homemade[known-{KNOWN}]": "XFAIL",
        f"test_homemade[known-{RAISES}]": "XFAIL",
        "test_forward_stacks": "PASSED",
        "test_one_case": "PASSED",
    }.items() <= outcomes.items()


def test_the_store_opens_whole(project):
    _, report = difftest_json("report", "--html", "report.html", cwd=project)
    assert not lost(json.loads((HERE / "stored.json").read_text()), report)
    assert "from onnx.reference import ReferenceEvaluator" in (project / "report.html").read_text()


def test_the_next_run_goes_on_from_the_settings_baseline_and_store(project):
    process, result = difftest_json("run", cwd=project)
    states = {finding["id"]: (finding["status"], finding["known"]) for finding in result["findings"]}
    assert states == {name: ("still failing", name != OPEN) for name in (OPEN, KNOWN, RAISES)}
    assert (process.returncode, result["seed"], result["backends"]["homemade"]["cases"]) == (1, 1, 30)

    process, result = difftest_json("run", cwd=project, variables={"MENDED": "1"})
    assert (process.returncode, {finding["id"] for finding in result["fixed"]}) == (0, {OPEN, KNOWN, RAISES})


def test_the_same_bugs_get_the_same_ids_when_found_anew(project):
    _, result = difftest_json("run", "--state", "empty", "--baseline", os.devnull, cwd=project)
    keys = ("id", "case", "trigger", "kind", "stage", "outputs")
    exported = [json.loads(path.read_text()) for path in project.glob("reports/homemade-*/finding.json")]
    then, now = (
        {one["id"]: [one[key] for key in keys] for one in side} for side in (exported, result["findings"])
    )
    assert len(then) == 3 and now == then


@pytest.mark.parametrize(("mended", "status"), [("", 1), ("1", 0)])
def test_the_reports_of_the_users_backend_replay_and_their_scripts_run(project, mended, status):
    folders = [project / "reports" / f"homemade-{name}" for name in (OPEN, RAISES)]
    process = difftest(
        "replay", *folders, "-b", "adapter.py:convert", cwd=project, variables={"MENDED": mended}
    )
    assert (process.returncode, process.stdout.count("still fails")) == (status, 2 * status)
    for folder in folders:
        process = python(project, folder / "repro.py", MENDED=mended)
        assert (process.returncode, "WRONG: homemade: " in process.stdout) == (status, bool(status))


@pytest.mark.converter
def test_the_report_of_a_built_in_backend_replays_and_is_exported_again(project):
    folder = project / "reports" / f"onnx-reference-{BUILT_IN}"
    assert "y is WRONG" in python(project, folder / "repro.py").stdout
    assert "still fails" in difftest("replay", folder, cwd=project).stdout
    _, result = difftest_json("export", BUILT_IN, "--out", "again", "--max-time", 1, cwd=project)
    assert result["reports"][0]["verified"]
    again = project / "again" / folder.name
    assert "difftest" not in (again / "repro.py").read_text()
    assert not lost(*(json.loads((place / "finding.json").read_text()) for place in (folder, again)))
