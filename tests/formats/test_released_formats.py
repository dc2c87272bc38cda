"""What users have stored must open, whole, in every later release.

Each folder here holds the files of one format version, as difftest wrote them. Never edit them: add a folder.
Those in `1` come from two nights of tests/nightly/planted.py, between which one of three bugs was fixed.
In `2`, only the store has that format.
"""

import json
import shutil
from pathlib import Path

import pytest

from difftest import Case
from difftest.export.folder import read_exported
from difftest.findings.baseline import read_baseline
from tests.nightly.project import TOY, Project, statuses
from tests.support import lost
from tests.test_baseline import EVERYTHING, changed

SAMPLES = Path(__file__).with_name("1")
KNOWN, RAISES, FIXED = "65992f27", "887f92d2", "c132676b"


def saved(name):
    return json.loads((SAMPLES / name).read_text())


@pytest.fixture
def project(tmp_path):
    """The user's folder as they left it."""
    project = Project(tmp_path)
    project.install("top_cell", "raises", version="1.1")
    (tmp_path / ".difftest").mkdir()
    shutil.copy(SAMPLES / "store.sqlite", tmp_path / ".difftest")
    shutil.copy(SAMPLES / "difftest-baseline.toml", tmp_path)
    return project


def test_a_case():
    case = Case.from_json((SAMPLES / "case.json").read_bytes())
    assert not lost(saved("case.json") | {"format": case.to_dict()["format"]}, case.to_dict())
    assert (case.mask, case.dynamic_steps, case.dynamic_batch) == (((0, 1, 1), (1, 0, 0)), True, False)


def test_a_baseline():
    known, elaborate = read_baseline(SAMPLES / "difftest-baseline.toml")
    assert (known.id, known.ways[0].case, known.reason) == (KNOWN, Case(layers=2), "Wrong since 1.0")
    assert elaborate == changed(EVERYTHING, backend="other")


def test_an_exported_report(project):
    assert not lost(saved("report/finding.json"), read_exported(SAMPLES / "report").to_dict())
    status, result = project.json("replay", SAMPLES / "report", *TOY[:2])
    assert (status, result["verdicts"][0]["outputs"]) == (1, ["c_n"])


def test_a_store_gives_back_the_result_of_its_last_run(project):
    status, report = project.json("report", "--html", "report.html")
    assert status == 0 and [run["seeds"] for run in report["runs"]] == [[1], [2]]
    result = saved("result.json")
    stored = {finding["id"]: finding for finding in (*report["findings"], *report["fixed"])}
    assert not lost({finding["id"]: finding for finding in (*result["findings"], *result["fixed"])}, stored)
    assert "ValueError" in project.stored()[RAISES].verdict.log


def test_the_next_night_goes_on_from_them_and_writes_every_key_of_the_old_result(project):
    project.install("top_cell", "raises", "wide", version="1.2")
    status, result = project.night(seed=3, cases=5)
    assert statuses(result) == {KNOWN: "still failing", RAISES: "still failing", FIXED: "back again"}
    assert status == 1 and [finding["id"] for finding in result["findings"] if finding["known"]] == [KNOWN]
    old = saved("result.json")
    assert set(old) <= set(result) and set(old["backends"]["toy"]) <= set(result["backends"]["toy"])
    assert set(old["findings"][0]) <= set(result["findings"][0])


def test_a_store_of_format_2_and_an_entry_with_two_ways(tmp_path):
    samples, project = SAMPLES.with_name("2"), Project(tmp_path)
    project.install("top_cell", "wide", version="1.2")
    shutil.copytree(samples, tmp_path / ".difftest")
    shutil.copy(samples / "difftest-baseline.toml", tmp_path)
    assert not lost(json.loads((samples / "report.json").read_text()), project.json("report")[1])
    status, result = project.night(seed=4, cases=5)
    assert (status, [len(finding["other_ways"]) for finding in result["findings"]]) == (0, [1])


def test_two_copies_of_a_store_of_format_1_merge_into_what_each_held(project):
    for job in "ab":
        shutil.copytree(project.folder / ".difftest", project.folder / job)
    _, merged = project.json("merge", "a", "b", "--state", "joined")
    _, alone = project.json("report")
    assert not lost(alone, merged)
