"""Whatever difftest prints as a condition, it takes as one."""

import re

import pytest

from tests.trust.inline import negated_where, right


def printed_trigger(result):
    return re.search(r"(?m)^  trigger: +(.*?)(; or .*)?$", result["said"])[1]


@pytest.mark.parametrize(
    ("is_wrong", "term"),
    [
        (lambda case: case.lengths and min(case.lengths) < case.steps, "padded = true"),
        (lambda case: case.steps * case.batch >= 6, "steps"),
        (lambda case: case.hidden_size == case.batch > 1, "hidden_size"),
        (lambda case: case.layers in (2, 4) and not case.bias, "bias = false"),
    ],
)
def test_a_printed_trigger_steers_a_run_to_its_bug(converter, is_wrong, term):
    converter.adapter = negated_where(is_wrong)
    trigger = printed_trigger(converter.run(cases=60))
    assert term in trigger
    result = converter.run("--where", trigger, "--state", "fresh", cases=10)
    assert result["backends"]["toy"]["failed"] == result["backends"]["toy"]["cases"] == 10


@pytest.mark.parametrize("value", ["two\nlines", "a, b and c", 'say "x"', " ", "é\x1b[2J", "17", 17, None])
def test_any_option_value_gives_a_title_of_one_line_and_a_trigger_that_can_be_typed(converter, value):
    converter.keywords["options"] = {"fuse-mode": ["plain", value]}
    converter.adapter = lambda model: right(
        model, y=lambda y: y if model.options["fuse-mode"] == "plain" else -y
    )
    result = converter.run(cases=10)
    trigger = printed_trigger(result)
    (heading,) = re.findall(rf"(?m)^{result['findings'][0]['id']}  (.*)\n  minimal case", result["said"])
    assert heading.endswith(f" when {trigger}")
    assert converter.run("--where", trigger, "--state", "fresh", cases=3)["backends"]["toy"]["failed"] == 3


@pytest.mark.parametrize(
    "text", ["weight_scale>0", "weight_scale<1e-9", "steps * batch > 8", "hidden_size % 2 != 0", "not padded"]
)
def test_a_condition_is_met_by_every_case_of_the_run(converter, text):
    seen = []
    converter.keywords["supports"] = {"steps": range(1, 6), "hidden_size": range(1, 6)}
    converter.adapter = lambda model: seen.append(model.case) or right(model)
    assert converter.run("--where", text, cases=10)["exit"] == 0
    assert len(seen) >= 10
    for case in seen:
        assert eval(text, {**vars(case), "padded": min(case.lengths or [case.steps]) < case.steps})


@pytest.mark.parametrize(
    "text",
    ["steps % 0 = 0", "steps * nothing > 1", "padded and masking=none", "weight_scale<0", "steps>1e999"],
)
def test_a_condition_that_cannot_be_met_is_refused(converter, text):
    process = converter.command("run", "-b", "toy.py:toy", "--max-cases", 2, "--where", text)
    assert process.returncode == 2 and process.stderr and "Traceback" not in process.stderr
