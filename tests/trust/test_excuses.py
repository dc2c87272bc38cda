"""A known finding excuses only itself."""

import re

import numpy as np
import pytest

from difftest import Case
from difftest.findings.outcome_record import record_path
from tests.test_baseline import NAME
from tests.trust.inline import negated_where, right, triggers


def off_by(error_of):
    return lambda model: right(model, y=lambda y: y + np.float32(error_of(model.case)))


def as_the_first_release_wrote_it(path):
    text = re.sub(r"(?m)^(error|exact|distortion|message|rate|checked-with) = .*\n", "", path.read_text())
    assert text != path.read_text()
    path.write_text(text)
    record_path(path).unlink()


def test_an_old_entry_is_not_held_to_one_lucky_draw_of_its_error(converter):
    converter.adapter = off_by(lambda case: 2e-5 if case == Case() else 4e-4)
    converter.run()
    converter.command("baseline", "add")
    as_the_first_release_wrote_it(converter.folder / NAME)
    converter.adapter = off_by(lambda case: 2e-5 if case == Case() else 4e-4 if case.layers == 1 else 6e-3)
    assert converter.run("--state", "fresh")["exit"] == 0


@pytest.mark.parametrize("old_entry", [False, True])
@pytest.mark.parametrize("state", [".difftest", "fresh"])
def test_a_slight_error_does_not_excuse_a_gross_one(converter, old_entry, state):
    converter.adapter = off_by(lambda case: 3e-5)
    (slight,) = converter.run()["findings"]
    converter.command("baseline", "add")
    if old_entry:
        as_the_first_release_wrote_it(converter.folder / NAME)
    assert converter.run("--state", "before", seed=2)["exit"] == 0

    converter.adapter = off_by(lambda case: 0.5 if case.layers >= 2 else 3e-5)
    result = converter.run("--state", state)
    assert result["exit"] == 1
    assert [(one["id"] == slight["id"], one["known"], one["case"]) for one in result["findings"]] == [
        (True, True, {}),
        (False, False, {"layers": 2}),
    ]


@pytest.mark.parametrize("state", [".difftest", "fresh"])
def test_a_trigger_narrows_with_its_bug_and_shows_the_one_behind_it(converter, state):
    converter.adapter = negated_where(lambda case: case.layers >= 2)
    assert triggers(converter.run()) == {"layers >= 2"}

    def edited(model):
        if model.case.layers >= 3 and not model.case.bias:
            return right(model, y=np.zeros_like)
        return negated_where(lambda case: case.layers == 2)(model)

    converter.adapter = edited
    result = converter.run("--state", state, cases=60)
    assert triggers(result) == {"layers = 2", "layers >= 3 and bias = false"}


def test_another_bug_of_the_same_size_inside_a_known_trigger_is_new(converter):
    stacked = negated_where(lambda case: case.layers >= 2)
    converter.adapter = stacked
    converter.run()
    converter.command("baseline", "add")
    converter.adapter = lambda model: (
        right(model, y=np.zeros_like) if model.case.layers >= 2 and not model.case.bias else stacked(model)
    )
    result = converter.run(cases=60)
    assert (result["exit"], triggers(result)) == (1, {"layers >= 2", "layers >= 2 and bias = false"})


def test_a_new_version_has_its_triggers_worked_out_again(converter):
    converter.adapter = negated_where(lambda case: case.layers >= 2)
    (before,) = converter.run()["findings"]
    converter.adapter = negated_where(lambda case: case.layers >= 2 and case.layout == "time_major")
    converter.version = "2.0"
    result = converter.run("--where", "layout=time_major", cases=1)  # no case of the run contradicts it
    assert [one["id"] for one in result["findings"]] == [before["id"]]
    assert triggers(result) == {"layers >= 2 and layout = time_major"}
