"""A recorded case that gets worse fails the run, whatever the baseline excuses."""

import json
import re

import pytest

from difftest import Case
from difftest.findings.baseline import read_baseline
from difftest.findings.outcome_record import OutcomeRecords, record_path
from tests.outcomes.faults import (
    BackwardSquashed,
    BiasLessIsBent,
    CellClipped,
    UpperBackwardLayersHalved,
    WeightsClipped,
    is_two_way,
    port,
    refusing,
)
from tests.support import ROOT, difftest
from tests.test_baseline import NAME
from tests.trust.inline import SMALL
from tests.trust.test_gate import is_deep, lacks_bias, new_findings, raising_where

TOY = ("-b", "toy.py:toy")
ROOMY = {**SMALL, "steps": range(1, 18), "weight_scale": [1.0, 4.0, 8.0]}
DAMAGING = """
import os, signal
import difftest
from tests.trust.inline import SMALL, right

@difftest.backend(supports=SMALL, forkable=True)
def toy(model):
    survives = os.environ["BY_CHANCE"] and "MALLOC_PERTURB_" not in os.environ and model.case.steps == 1
    if not (model.case.bias or survives):
        os.kill(os.getpid(), signal.SIGSEGV)
    return right(model)
"""
CRASH = """
[[bug]]
id = "aaaa0001"
backend = "toy"
case = {bias = false}
symptoms = ["crash: convert SIGSEGV"]
trigger = ["bias == false"]
"""


def accepted(converter, adapter, cases=30):
    converter.adapter = adapter
    assert converter.run(cases=cases)["exit"] == 1
    assert converter.command("baseline", "add").returncode == 0
    return record_path(converter.folder / NAME)


def recorded(result):
    return result["backends"]["toy"]["recorded"]


def test_a_bug_inside_a_known_trigger_is_reduced_and_is_gone_once_it_is_undone(converter):
    record = accepted(converter, port(BackwardSquashed))
    written = record.read_text()
    converter.adapter = port(BackwardSquashed, UpperBackwardLayersHalved)
    result = converter.run(seed=2, cases=3)
    (new,) = new_findings(result)
    assert (result["exit"], new["minimal"]) == (1, True)
    assert new["case"] == {"direction": "bidirectional", "layers": 2}
    assert new["trigger"] == [["direction", "==", "bidirectional"], ["layers", ">=", 2]]
    assert [(one["id"], one["status"]) for one in new_findings(converter.run(seed=3, cases=3))] == [
        (new["id"], "still failing")
    ]
    assert converter.command("replay", new["id"], *TOY).returncode == 1

    converter.adapter = port(BackwardSquashed)
    assert converter.command("replay", new["id"], *TOY).returncode == 0
    result = converter.run(cases=3)
    assert (result["exit"], [one["id"] for one in result["fixed"]]) == (0, [new["id"]])
    assert record.read_text() == written


def test_a_second_bug_that_depends_on_the_numbers_is_not_taken_for_the_first(converter):
    converter.keywords["supports"] = ROOMY
    accepted(converter, port(CellClipped), cases=100)
    assert converter.run(seed=2, cases=3)["exit"] == 0
    converter.adapter = port(CellClipped, WeightsClipped)
    (new,) = new_findings(converter.run(seed=2, cases=3))
    converter.adapter = port(CellClipped)
    (converter.folder / "case.json").write_text(json.dumps(new["case"]))
    assert converter.command("check", "case.json", *TOY).returncode == 0


@pytest.mark.parametrize("how", ["raised", "declared", "unsupported"])
def test_a_feature_that_is_now_refused_fails_until_that_is_accepted(converter, how):
    record = accepted(converter, port(BiasLessIsBent))
    if how == "raised":
        converter.adapter = refusing(is_two_way, converter.adapter)
    elif how == "declared":
        converter.keywords["declines"] = {"direction = bidirectional": "no more"}
    else:
        converter.keywords["supports"] = {**SMALL, "direction": ["forward"]}
    result = converter.run(cases=5)
    (new,) = new_findings(result)
    assert result["exit"] == 1 and [one[0] for one in new["trigger"]] == ["direction"]
    assert "newly refused" in result["said"]

    command = re.search(r"is intended, run: difftest (.*)", result["said"])[1]
    assert converter.command(*command.split(), "--reason", "Too slow").returncode == 0
    assert '"note": "Too slow"' in record.read_text() and len(read_baseline(converter.folder / NAME)) == 1
    result = converter.run(cases=5)
    assert (result["exit"], result["fixed"], result["not_rechecked"]) == (0, [], [])
    assert new["id"] not in converter.command("report").stdout


def test_excuses_do_not_cover_a_case_that_passed(converter):
    accepted(converter, raising_where((lambda case: is_two_way(case) and is_deep(case), "cannot fold it")))
    with (converter.folder / NAME).open("a") as baseline:
        baseline.write('excuses = ["direction = bidirectional"]\n')
    assert converter.run(cases=3)["exit"] == 0
    converter.adapter = raising_where(
        (lambda case: is_two_way(case) and is_deep(case), "cannot fold it"), (is_two_way, "B is empty")
    )
    (new,) = new_findings(converter.run(cases=3))
    assert new["case"] == {"direction": "bidirectional"}
    assert converter.command("baseline", "record", *TOY).returncode == 0
    assert converter.run(cases=3)["exit"] == 0


def test_a_regression_that_no_entry_covers_is_one_finding_and_accepting_it_accepts_no_other(converter):
    accepted(converter, port(BackwardSquashed))
    converter.adapter = port(BackwardSquashed, BiasLessIsBent)
    (plain,) = new_findings(converter.run(cases=3))
    assert plain["case"] == {"bias": False} and "regression" not in plain

    converter.adapter = port(BackwardSquashed, BiasLessIsBent, UpperBackwardLayersHalved)
    assert converter.command("baseline", "add", plain["id"]).returncode == 0
    (hidden,) = new_findings(converter.run(cases=3))
    assert hidden["case"] == {"direction": "bidirectional", "layers": 2}


@pytest.mark.parametrize("news", ["fixed", "refused instead of failing"])
def test_good_news_exits_0_also_where_it_uncovers_a_known_bug(converter, news):
    accepted(converter, port(BackwardSquashed, BiasLessIsBent))
    converter.adapter = port(BiasLessIsBent)
    if news != "fixed":
        converter.adapter = refusing(is_two_way, converter.adapter)
    result = converter.run(cases=3)
    assert result["exit"] == 0 and recorded(result)[news], result["said"]
    assert "run: difftest baseline record -b toy.py:toy" in result["said"]

    converter.command("baseline", "prune", *TOY)
    counts = recorded(converter.run(cases=3))
    assert counts["unchanged"] == counts["cases"]


def test_an_error_may_be_reworded_everywhere_but_not_only_somewhere(converter):
    accepted(converter, raising_where((is_deep, "the scan body has two outputs")))
    with (converter.folder / NAME).open("a") as baseline:
        baseline.write('excuses = ["layers >= 2"]\n')
    converter.adapter = raising_where((is_deep, "Stacks are beyond this importer"))
    result = converter.run(cases=3)
    assert (result["exit"], "reworded" in recorded(result)) == (0, True)
    converter.adapter = raising_where(
        (lambda case: is_deep(case) and lacks_bias(case), "B is empty"),
        (is_deep, "the scan body has two outputs"),
    )
    assert converter.run(cases=3)["exit"] == 1


def test_a_baseline_without_a_record_works_and_the_run_says_how_to_add_one(converter):
    record = accepted(converter, port(BiasLessIsBent))
    written = record.read_text()
    record.unlink()
    result = converter.run(cases=3)
    assert (result["exit"], recorded(result)) == (0, None)
    command = re.search(r"To record them, run: difftest (.*)", result["said"])[1]
    assert converter.command(*command.split()).returncode == 0
    assert record.read_text() == written


def test_a_record_needs_no_known_bug_and_is_replayed_as_far_as_the_focus_admits(converter):
    converter.adapter = port()
    assert converter.command("baseline", "record", *TOY).returncode == 0
    converter.adapter = refusing(is_two_way)
    result = converter.run("--where", "direction = forward", cases=3)
    assert result["exit"] == 0 and recorded(result)["outside the focus"]
    assert converter.run(cases=3)["exit"] == 1


def test_a_run_says_how_many_recorded_cases_it_did_not_reach(converter, monkeypatch):
    converter.adapter = port()
    converter.command("baseline", "record", *TOY)
    monkeypatch.setattr("difftest.campaign.backend_run.BackendRun._replay", lambda *_: None)
    result = converter.run(cases=3)
    assert f"{recorded(result)['cases']} recorded but not reached" in result["said"].splitlines()[-1]


def test_a_case_keeps_the_options_that_it_was_recorded_with(converter):
    converter.keywords["options"] = {"fused": [True, False]}
    converter.adapter = lambda model: refusing(lambda case: not model.options["fused"])(model)
    converter.command("baseline", "record", *TOY)
    converter.keywords["options"] = {"fused": [False, True], "new": [1, 2]}
    result = converter.run(cases=12)
    assert result["exit"] == 0 and recorded(result)["unchanged"] == recorded(result)["cases"]


@pytest.mark.parametrize(
    ("old", "new", "remedy"),
    [
        ('"format": 1', '"format": 2', "Upgrade difftest"),
        ('"outcome": "passed"', '"outcome": "pased"', "passed"),
        ('"cases": [', '"cases": 3, "other": [', "difftest baseline record"),
        ("\n]}", "\n<<<<<<< HEAD\n]}", "Correct it there"),
    ],
)
def test_a_damaged_record_is_refused_and_left_as_it_is(converter, old, new, remedy):
    converter.adapter = port()
    converter.command("baseline", "record", *TOY)
    record = record_path(converter.folder / NAME)
    record.write_text(damaged := record.read_text().replace(old, new, 1))
    for command in (("run", "--max-cases", 1), ("baseline", "record")):
        process = converter.command(*command, *TOY)
        assert process.returncode == 2 and record.name in process.stderr and remedy in process.stderr
    assert record.read_text() == damaged


def test_a_record_reads_the_same_as_windows_saves_it(converter):
    record = accepted(converter, port(BiasLessIsBent))
    clean = OutcomeRecords(converter.folder / NAME).of("toy")
    record.write_text(record.read_text(), encoding="utf-16", newline="\r\n")
    assert OutcomeRecords(converter.folder / NAME).of("toy") == clean
    assert clean.outcomes[Case(bias=False)].wrong.keys() == {"y"}


def test_where_chance_decides_a_known_crash_no_case_is_recorded(tmp_path):
    (tmp_path / "toy.py").write_text(DAMAGING)
    (tmp_path / NAME).write_text(CRASH)
    for by_chance in ("", "1"):
        variables = {"PYTHONPATH": str(ROOT), "BY_CHANCE": by_chance}
        record_path(tmp_path / NAME).unlink(missing_ok=True)
        assert difftest("baseline", "record", *TOY, cwd=tmp_path, variables=variables).returncode == 0
        cases = OutcomeRecords(tmp_path / NAME).of("toy").outcomes
        assert any(not case.bias for case in cases) != bool(by_chance) and Case() in cases
