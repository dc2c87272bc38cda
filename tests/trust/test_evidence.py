"""A bug is reported once, and is called fixed only on evidence."""

import random
from collections import Counter

import numpy as np
import pytest

import difftest
from tests.nightly.project import TOY, statuses, wait_for
from tests.trust.inline import negated_where, right


def wrong_now_and_then(share, seed):
    dice = random.Random(seed)
    return lambda model: right(model, y=lambda y: -y if dice.random() < share else y)


def test_a_flaky_bug_is_one_finding_with_its_rate_until_enough_passes_rule_it_out(converter):
    converter.adapter = wrong_now_and_then(0.01, seed=0)
    seen = set()
    for seed in (1, 2, 3):
        result = converter.run(seed=seed, cases=150)
        (finding,) = result["findings"]
        assert (result["exit"], result["fixed"]) == (1, [])
        assert (finding["reproduces"], finding["trigger"]) == ("flaky", [])
        failures, tries = finding["rate"]
        assert 0.005 < failures / tries < 0.06  # a try is two calls
        assert f"flaky: {failures} of {tries} tries" in result["said"]
        seen.add(finding["id"])
    assert len(seen) == 1

    tried = []
    converter.adapter = lambda model: tried.append(model.case) or right(model)
    result = converter.run(cases=1)
    assert (result["exit"], statuses(result)) == (0, dict.fromkeys(seen, "fixed"))
    assert (1 - failures / tries) ** tried.count(difftest.Case()) < 0.01


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_unset_memory_is_one_finding_whatever_lay_there(converter, seed):
    tries = Counter()

    def adapter(model):
        tries[model.case] += 1  # dice for each try, since threads decide the order of the cases
        dice = np.random.default_rng([seed, tries[model.case], *model.case.to_json().encode()])
        leftovers = np.float32([0, 0, 0.3, 1e30, np.nan])
        return right(model, y=lambda y: np.where(y == 0, dice.choice(leftovers, y.shape), y))

    converter.adapter = adapter
    assert len(converter.run(seed=seed, cases=60)["findings"]) == 1


def test_an_open_finding_that_is_declined_or_left_out_is_named(converter):
    converter.adapter = negated_where(lambda case: case.layers >= 2)
    (finding,) = converter.run()["findings"]

    def declining(model):
        if model.case.layers >= 2:
            raise difftest.Unsupported("one layer only")
        return right(model)

    converter.adapter = declining
    for flags, reason in [
        ((), "it is now declined: one layer only"),
        (("--where", "layers=1"), "its case is outside the focus of this run"),
    ]:
        result = converter.run(*flags)
        assert (result["exit"], result["fixed"]) == (0, [])
        assert [(one["id"], one["reason"]) for one in result["not_rechecked"]] == [(finding["id"], reason)]
        assert f"{finding['id']}  toy: {reason}." in result["said"]
        assert "1 open finding was not rechecked" in result["said"]


def test_float16_inside_is_diagnosed_and_the_remedy_works(converter):
    converter.adapter = lambda model: right(model, y=lambda y: y.astype("float16").astype("float32"))
    (finding,) = converter.run()["findings"]
    assert "rounded to float16" in finding["diagnosis"] and "tolerance=" in finding["diagnosis"]
    converter.keywords["tolerance"] = 1e-3
    assert converter.run()["exit"] == 0


def test_two_runs_at_once_both_recheck(project):
    project.install("top_cell")
    (identifier,) = statuses(project.night()[1])
    (project.folder / "stall").touch()
    runs = [project.start("run", *TOY, "--max-cases", 3, "--timeout", "1h") for _ in range(2)]
    wait_for(lambda: len(project.history().runs) == 3, "both runs to begin")
    (project.folder / "stall").unlink()
    said = [run.communicate(timeout=240)[0] for run in runs]
    assert all(identifier in one and "[still failing]" in one for one in said), said
    assert project.command("report", "--markdown", "summary.md").returncode == 0
    summary = (project.folder / "summary.md").read_text().lower()
    assert "still failing" in summary and "not rechecked" not in summary
