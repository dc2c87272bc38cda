"""The store only grows, and a merge is the union of the logs."""

import contextlib
import itertools
import shutil
import sqlite3

from difftest.findings.store import FILE_NAME, Store
from tests.trust.inline import negated_where, right
from tests.trust.test_gate import is_deep, lacks_bias, raising_where


def observations(folder):
    with contextlib.closing(sqlite3.connect(folder / FILE_NAME)) as database:
        return set(database.execute("SELECT * FROM observations"))


def statuses(folder):
    with Store(folder, create=False) as store:
        return {finding.id: finding.status for finding in store.findings()}


def test_no_command_changes_or_removes_an_observation(converter):
    state, before = converter.folder / ".difftest", set()
    for adapter, status in (
        (negated_where(is_deep), "new"),
        (right, "fixed"),
        (negated_where(is_deep), "back again"),
    ):
        converter.adapter = adapter
        converter.run(cases=10)
        assert before < (before := observations(state))
        assert list(statuses(state).values()) == [status]


def test_the_order_in_which_jobs_are_named_changes_no_status(converter):
    converter.adapter = negated_where(is_deep)
    (first,) = converter.run("--state", "start")["findings"]
    for job, adapter in {
        "a": right,
        "b": negated_where(is_deep),
        "c": raising_where((lacks_bias, "no B")),
    }.items():
        shutil.copytree(converter.folder / "start", converter.folder / job)
        converter.adapter = adapter
        converter.run("--state", job)
    union = set().union(*(observations(converter.folder / job) for job in "abc"))
    merged = []
    for jobs in itertools.permutations("abc"):
        converter.json("merge", *jobs, "--state", state := converter.folder / "".join(jobs))
        assert observations(state) == union
        merged.append(statuses(state))
    assert all(one == merged[0] for one in merged)
    assert (merged[0][first["id"]], sorted(merged[0].values())) == ("still failing", ["new", "still failing"])


def test_two_jobs_that_reach_one_bug_in_two_ways_give_one_finding(converter):
    converter.adapter = raising_where((is_deep, "cannot fold it"), (lacks_bias, "cannot fold it"))
    for job, case in {"a": '{"layers": 2}', "b": '{"bias": false}'}.items():
        (converter.folder / "case.json").write_text(case)
        converter.keywords["supports"] = {"bias": [True]} if job == "a" else {"layers": [1]}
        converter.command("shrink", "case.json", "-b", "toy.py:toy", "--state", job)
    (finding,) = converter.json("merge", "a", "b")["findings"]
    assert [way["case"] for way in (finding, *finding["other_ways"])] == [{"layers": 2}, {"bias": False}]
