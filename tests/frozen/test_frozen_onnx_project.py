"""A second user's project, as commit 03fb3ab left it. It must work with every later release.

It has an ONNX adapter with `declines`, a baseline with `excuses` and `same-as`, and a finding from a model
file. Never edit `onnx_project/`, or `onnx_stored.json`, which is that release's `difftest report --json`.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.frozen.test_frozen_project import python
from tests.support import difftest, difftest_json, lost

pytestmark = pytest.mark.converter
HERE = Path(__file__).parent
NEGATED, SAME_AS, NO_BIAS, EXCUSED = KNOWN = ("b46b3b96", "3385979c", "ce1569c6", "11a1abab")
DEEP, OF_THE_MODEL = OPEN = ("b0e83a38", "af62c336")


@pytest.fixture
def project(tmp_path):
    return Path(shutil.copytree(HERE / "onnx_project", tmp_path / "project"))


def test_the_store_opens_whole_and_reading_it_changes_nothing(project):
    before = (project / "state/store.sqlite").read_bytes()
    _, report = difftest_json("report", cwd=project)
    assert not lost(json.loads((HERE / "onnx_stored.json").read_text()), report)
    assert (project / "state/store.sqlite").read_bytes() == before


def test_the_next_runs_keep_each_id_until_all_is_fixed(project):
    process, result = difftest_json("run", "--seed", 3, "--fail-on", "new", cwd=project)
    states = {finding["id"]: (finding["status"], finding["known"]) for finding in result["findings"]}
    assert states == {name: ("still failing", name in KNOWN) for name in (*KNOWN, *OPEN)}
    assert process.returncode == 0

    process, result = difftest_json("run", "--max-cases", 5, cwd=project, variables={"MENDED": "1"})
    assert (process.returncode, {finding["id"] for finding in result["fixed"]}) == (0, {*KNOWN, *OPEN})


def test_without_the_store_the_suite_fails_for_the_open_bug_alone(project):
    shutil.rmtree(project / "state")
    process = python(project, "-m", "pytest", "-v")
    outcomes = dict(re.findall(r"^test_ours.py::(\S+) ([A-Z]+)", process.stdout, re.MULTILINE))
    assert [name for name in outcomes if outcomes[name] == "FAILED"] == ["test_ours[layers-2+]"]
    assert f"{DEEP}  ours: " in process.stdout
    assert {outcomes[f"test_ours[known-{name}]"] for name in (NEGATED, SAME_AS, NO_BIAS)} == {"XFAIL"}


def test_one_report_covers_the_entries_that_are_said_to_be_the_same(project):
    _, result = difftest_json("export", NEGATED, SAME_AS, "--max-time", "1s", cwd=project)
    assert {report["id"] for report in result["reports"]} == {NEGATED, SAME_AS}
    assert len({report["folder"] for report in result["reports"]}) == 1


@pytest.mark.parametrize(("mended", "status"), [("", 1), ("1", 0)])
def test_the_reports_replay(project, mended, status):
    process = difftest("replay", "reports", cwd=project, variables={"MENDED": mended})
    assert (process.returncode, process.stdout.count("still fails")) == (status, 2 * status)
