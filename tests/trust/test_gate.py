"""An entry of the baseline excuses what is written in it, and nothing else. Grouping only shows."""

import random
import re

import numpy as np
import pytest

from difftest import Case
from difftest.case.conditions import Condition
from difftest.findings.baseline import read_baseline
from tests.support import ROOT, difftest, difftest_json
from tests.test_baseline import NAME
from tests.trust.inline import SMALL, negated_where, right, triggers

DICE = random.Random(0)
CRASHING = """
import os, signal
import difftest
from tests.trust.inline import SMALL, right

@difftest.backend(supports=SMALL, forkable=True)
def toy(model):
    case = model.case
    if case.layout == "batch_first" and case.steps >= 3:
        os.kill(os.getpid(), signal.SIGSEGV)
    if "BOTH" in os.environ and case.layout == "batch_first" and not case.bias:
        os.kill(os.getpid(), signal.SIGABRT)
    return right(model)
"""


def raising_where(*faults):
    def adapter(model):
        for applies, cause in faults:
            if applies(model.case):
                raise RuntimeError(f"Error in graph.cc:88:\n{cause}\nWhile lowering node 'rnn'")
        return right(model)

    return adapter


def short_states_where(*conditions):
    def adapter(model):
        shorten = (lambda state: state[:1]) if any(one(model.case) for one in conditions) else (lambda s: s)
        return right(model, h_n=shorten, c_n=shorten)

    return adapter


def is_deep(case):
    return case.layers >= 2


def is_two_way(case):
    return case.direction == "bidirectional"


def lacks_bias(case):
    return not case.bias


def new_findings(result):
    return [one for one in result["findings"] if not one["known"]]


@pytest.mark.parametrize(
    ("make", "first", "second"),
    [
        (raising_where, (is_deep, "the scan body has two outputs"), (lacks_bias, "B is empty")),
        (raising_where, (is_deep, "cannot fold it"), (lacks_bias, "cannot fold it")),
        (short_states_where, is_deep, is_two_way),
    ],
    ids=["another line", "the same message", "the same shape"],
)
def test_a_failure_outside_an_entry_exits_1_until_one_command_adds_it(converter, make, first, second):
    converter.adapter = make(first)
    (entry,) = converter.run()["findings"]
    converter.command("baseline", "add", "--reason", "Later")
    written = (converter.folder / NAME).read_text()

    converter.adapter = make(first, second)
    for state in ("fresh", "fresh", ".difftest"):
        result = converter.run("--state", state, seed=2)
        (new,) = new_findings(result)
        assert (result["exit"], new["resembles"]) == (1, entry["id"])
    assert (converter.folder / NAME).read_text() == written

    command = re.search(r"run: difftest (baseline add \w+ --to \w+)", result["said"])[1]
    assert converter.command(*command.split()).returncode == 0
    (bug,) = read_baseline(converter.folder / NAME)
    assert (bug.id, bug.reason, len(bug.ways)) == (entry["id"], "Later", 2)
    for state in ("again", ".difftest"):
        result = converter.run("--state", state, seed=3)
        assert (result["exit"], [len(one["other_ways"]) for one in result["findings"]]) == (0, [1])


def test_another_message_inside_an_entrys_trigger_is_new(converter):
    deep = (is_deep, "the scan body has two outputs")
    converter.adapter = raising_where(deep)
    converter.run()
    converter.command("baseline", "add")
    converter.adapter = raising_where((lambda case: is_deep(case) and lacks_bias(case), "B is empty"), deep)
    result = converter.run(cases=60)
    assert [one["case"] for one in new_findings(result)] == [{"layers": 2, "bias": False}]


def test_a_second_crash_is_not_excused_by_the_first(tmp_path):
    (tmp_path / "toy.py").write_text(CRASHING)
    run = ("run", "-b", "toy.py:toy", "--max-cases", 30, "--workers", 1, "--where", "layout=batch_first")
    variables = {"PYTHONPATH": str(ROOT)}
    difftest(*run, "--seed", 1, cwd=tmp_path, variables=variables)
    difftest("baseline", "add", cwd=tmp_path)
    process, result = difftest_json(*run, "--seed", 2, cwd=tmp_path, variables={**variables, "BOTH": "1"})
    (new,) = new_findings(result)
    assert (process.returncode, new["case"]) == (1, {"bias": False, "layout": "batch_first"})
    assert new["resembles"]


def test_a_new_way_of_a_stored_finding_is_listed_under_it_and_still_fails_the_night(converter):
    deep, unbiased = (is_deep, "cannot fold it"), (lacks_bias, "cannot fold it")
    converter.adapter = raising_where(deep)
    (before,) = converter.run()["findings"]
    converter.adapter = raising_where(deep, unbiased)
    result = converter.run("--fail-on", "new")
    (finding,) = result["findings"]
    assert (result["exit"], finding["id"]) == (1, before["id"])
    assert [(way["case"], way["status"]) for way in finding["other_ways"]] == [({"bias": False}, "new")]
    assert converter.run("--fail-on", "new")["exit"] == 0


def test_a_finding_keeps_its_id_until_its_last_way_is_fixed(converter):
    deep, unbiased = (is_deep, "cannot fold it"), (lacks_bias, "cannot fold it")
    converter.adapter = raising_where(deep, unbiased)
    (both,) = converter.run()["findings"]
    converter.command("baseline", "add")
    left = both["other_ways"][0]["case"]
    converter.adapter = raising_where(deep if "layers" in left else unbiased)
    for _ in range(2):  # before and after the fixed way is pruned
        result = converter.run()
        assert [(one["id"], one["case"], one["other_ways"]) for one in result["findings"]] == [
            (both["id"], left, [])
        ]
        assert (result["exit"], result["fixed"]) == (0, [])
        assert converter.json("baseline", "prune", "-b", "toy.py:toy")["kept"] == [both["id"]]
    (bug,) = read_baseline(converter.folder / NAME)
    assert [way.case for way in bug.ways] == [Case(**left)]

    converter.adapter = right
    assert [one["id"] for one in converter.run()["fixed"]] == [both["id"]]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [(("--to", "ENTRY"), "Name the findings"), (("ENTRY", "--to", "nothing"), "has no entry 'nothing'")],
)
def test_adding_to_an_entry_needs_the_entry_and_a_finding(converter, arguments, remedy):
    converter.adapter = negated_where(is_deep)
    (finding,) = converter.run()["findings"]
    converter.command("baseline", "add")
    process = converter.command(
        "baseline", "add", *(word.replace("ENTRY", finding["id"]) for word in arguments)
    )
    assert process.returncode == 2 and remedy in process.stderr


def past_the_buffer(model):
    case = model.case
    if case.bias:
        return right(model)
    behind = (np.nan, 0.3, 1e20, None)[(case.steps + 2 * case.hidden_size + 3 * case.batch + case.layers) % 4]
    if behind is None:
        raise MemoryError("corrupted size")
    return right(model, y=lambda y: y + np.float32(behind) * (1 + y * y))


def test_a_symptom_that_changes_with_the_sizes_is_one_finding_with_one_trigger(converter):
    converter.adapter = past_the_buffer
    result = converter.run(cases=60)
    (finding,) = result["findings"]
    ways = [finding, *finding["other_ways"]]
    assert triggers({"findings": ways}) == {"bias = false"}
    assert len({way["kind"] for way in ways}) == 3 and len(ways) <= 5
    assert result["said"].count("also fails with:") == len(ways) - 1
    converter.command("baseline", "add")
    assert [converter.run("--state", seed, seed=seed, cases=60)["exit"] for seed in (2, 3)] == [0, 0]


def clipped(model):
    return right(model, c_n=lambda c: np.clip(c, -2, 2))


def flaky(model):
    chance = min(0.9, 0.1 * model.case.steps * model.case.batch) if lacks_bias(model.case) else 0
    return right(model, y=lambda y: -y if DICE.random() < chance else y)


@pytest.mark.parametrize("adapter", [clipped, pytest.param(flaky, marks=pytest.mark.slow)])
def test_a_rough_trigger_does_not_turn_other_seeds_red(converter, adapter):
    converter.keywords["supports"] = {**SMALL, "steps": range(1, 9), "weight_scale": [1.0, 0.25, 4.0]}
    converter.adapter = adapter
    assert len(converter.run(cases=60)["findings"]) == 1
    converter.command("baseline", "add")
    for seed in (2, 3, 4):
        result = converter.run("--state", seed, seed=seed, cases=60)
        assert result["backends"]["toy"]["failed"] and result["exit"] == 0, result["said"]


def test_a_pass_among_the_runs_own_cases_narrows_a_trigger(converter):
    def is_wrong(case):
        return is_deep(case) and not (lacks_bias(case) and case.initial_state == "zeros" and is_two_way(case))

    converter.adapter = negated_where(is_wrong)
    (finding,) = converter.run("--where", "layers >= 2", cases=120)["findings"]
    case = Case(layers=2, bias=False, initial_state="zeros", direction="bidirectional")
    assert not any(
        all(Condition(*one).holds(case, {}) for one in trigger) for trigger in finding["pattern"]["triggers"]
    )
