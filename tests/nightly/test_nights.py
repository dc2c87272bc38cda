"""What one night knows of the nights before."""

import json
import sqlite3

import pytest

from tests.nightly.project import TOY, statuses


def test_a_bug_keeps_its_id_from_new_to_back_again(project):
    project.install("top_cell", version="1.0")
    status, first = project.night("--fail-on", "new")
    (identifier,) = statuses(first)
    assert (status, statuses(first)) == (1, {identifier: "new"})

    # One case is too few to find it again: the replay does.
    status, second = project.night("--fail-on", "new", "--where", "steps>=1", seed=2, cases=1)
    assert (status, statuses(second)) == (0, {identifier: "still failing"})
    assert project.night(seed=2, cases=1)[0] == 1

    project.install(version="1.1")
    status, third = project.night(cases=1)
    assert (status, statuses(third)) == (0, {identifier: "fixed"})
    assert third["fixed"][0]["changed_versions"] == {"planted_library": ["1.0", "1.1"]}

    project.install(version="1.2")
    assert statuses(project.night(cases=1)[1]) == {}

    project.install("top_cell", version="1.0")
    status, last = project.night("--fail-on", "new", seed=3)
    assert (status, statuses(last)) == (1, {identifier: "back again"})
    assert last["findings"][0]["changed_versions"] == {"planted_library": ["1.2", "1.0"]}
    assert list(project.stored()) == [identifier]


@pytest.mark.slow
def test_other_seeds_find_the_same_bugs_under_the_same_ids(project):
    project.install("top_cell", "wide", "two_ways", "raises")
    first = statuses(project.night(cases=40)[1])
    assert len(first) == 4
    for seed in (2, 3):
        status, result = project.night("--fail-on", "new", seed=seed, cases=40)
        assert (status, statuses(result)) == (0, dict.fromkeys(first, "still failing"))
    assert project.stored().keys() == first.keys()


def test_a_wider_bug_does_not_hide_behind_a_known_one(project):
    project.install("top_cell")
    (known,) = statuses(project.night()[1])
    project.install("top_cell", "always")
    status, result = project.night("--fail-on", "new", cases=5)
    assert status == 1
    assert [found["case"] for found in result["findings"] if found["id"] != known] == [{}]


def test_a_finding_that_is_not_replayed_is_not_called_fixed(project):
    project.install("top_cell")
    (identifier,) = statuses(project.night()[1])
    status, result = project.night("--where", "layers==1", cases=3)
    assert (status, statuses(result)) == (0, {})
    assert project.stored()[identifier].status != "fixed"


@pytest.mark.slow
def test_two_runs_share_a_state_folder(project):
    project.install("top_cell", "two_ways")
    runs = [
        project.start("run", *TOY, "--seed", seed, "--max-cases", 30, "--json", f"{seed}.json")
        for seed in (1, 2)
    ]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [1, 1]
    history = project.history()
    assert len(history.records) == 2
    assert all(record.finding.complete for record in history.records.values())
    assert [run.backends["toy"]["cases"] for run in history.runs.values()] == [30, 30]
    for seed in (1, 2):
        shown = statuses(json.loads((project.folder / f"{seed}.json").read_text()))
        assert {history.aliases.get(name, name) for name in shown} == history.records.keys()


@pytest.mark.parametrize(
    ("statement", "remedy"),
    [
        ("PRAGMA user_version = 99", "Upgrade difftest"),
        ("CREATE TABLE invoices (total)", "another program's database"),
        (None, "name another state folder"),
    ],
)
def test_a_file_that_is_no_store_is_refused_and_left_alone(project, statement, remedy):
    project.install()
    path = project.folder / "state" / "store.sqlite"
    path.parent.mkdir()
    if statement:
        database = sqlite3.connect(path)
        database.execute(statement)
        database.close()
    else:
        path.write_text("not a database\n" * 100)
    before = path.read_bytes()
    process = project.command("run", *TOY, "--max-cases", 1, "--state", "state")
    assert process.returncode == 2
    assert remedy in process.stderr
    assert path.read_bytes() == before


def test_a_bug_that_the_baseline_has_under_another_id_is_one_known_finding(project):
    project.install("top_cell")
    (own,) = statuses(project.night(cases=10)[1])
    assert project.command("baseline", "add", own).returncode == 0
    baseline = project.folder / "difftest-baseline.toml"
    baseline.write_text(baseline.read_text().replace(own, "0123abcd"))
    assert project.night(cases=1)[0] == 0
    assert list(project.stored()) == ["0123abcd"]
    project.command("report", "--junit", "r.xml")
    assert 'failures="0" errors="0" skipped="1"' in (project.folder / "r.xml").read_text()
