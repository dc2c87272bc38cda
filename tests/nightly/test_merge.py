"""`difftest merge`, on the stores of real runs."""

import contextlib
import shutil

import pytest

from tests.nightly.project import Project, statuses


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Jobs a and b of one night, and two later nights of one job that started afresh each time."""
    with contextlib.closing(Project(tmp_path_factory.mktemp("jobs"))) as project:

        def shrink(state, case):
            (project.folder / "case.json").write_text(case)
            return project.json("shrink", "case.json", "-b", "planted.py:toy", "--state", state)[1]

        project.install("two_ways", "top_cell")
        project.night("--state", "a", cases=30)
        project.install("two_ways", "wide")
        # Another way into the same bug, which reduces to another case.
        (taken,) = (found.case for found in project.stored("a").values() if "y" in found.verdict.outputs)
        shrink("b", '{"steps": 6}' if taken.batch > 1 else '{"steps": 2, "batch": 3}')
        project.night("--state", "b", "--where", "steps<=2", "--where", "batch==1", cases=20)
        shutil.copytree(project.folder / "a", project.folder / "a-later")
        project.install("two_ways", version="2.0")
        project.night("--state", "a-later", cases=1)
        project.install("top_cell", version="3.0")
        shrink("afresh", '{"layers": 2}')
        yield project


def by_output(findings):
    return {finding.verdict.outputs[0]: finding for finding in findings.values()}


@pytest.mark.slow
def test_jobs_are_joined_with_one_finding_per_bug(jobs):
    a, b = by_output(jobs.stored("a")), by_output(jobs.stored("b"))
    assert a["y"].id != b["y"].id
    status, result = jobs.json("merge", "a", "b", "--state", "joined")
    assert status == 0
    assert statuses(result) == {found.id: "new" for found in (a["y"], a["c_n"], b["h_n"])}
    assert result["backends"]["toy"]["cases"] == 50
    assert len(result["runs"]) == 1
    # The id in job b's log still leads to the bug.
    exported = jobs.json("replay", b["y"].id, "-b", "planted.py:toy", "--state", "joined")[1]
    assert [verdict["id"] for verdict in exported["verdicts"]] == [a["y"].id]

    before = jobs.history("joined")
    for again in (["b", "a", "a"], ["joined"]):
        assert jobs.json("merge", *again, "--state", "joined")[1]["added_runs"] == 0
        assert jobs.history("joined") == before


@pytest.mark.slow
def test_statuses_follow_from_what_the_merged_store_knows(jobs):
    a = by_output(jobs.stored("a"))
    expected = {a["y"].id: "still failing", a["c_n"].id: "fixed"}
    assert statuses(jobs.json("merge", "a-later", "a", "--state", "nights")[1]) == expected
    result = jobs.json("merge", "afresh", "--state", "nights")[1]
    assert statuses(result) == {**expected, a["c_n"].id: "back again"}
    assert result["findings"][0]["changed_versions"] == {"planted_library": ["2.0", "3.0"]}


@pytest.mark.slow
def test_a_missing_job_changes_nothing(jobs):
    process = jobs.command("merge", "a", "nowhere", "--state", "untouched")
    assert process.returncode == 2
    assert "no run stored in nowhere" in process.stderr
    assert not (jobs.folder / "untouched").exists()
