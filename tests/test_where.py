import pytest
from hypothesis import given
from hypothesis import strategies as st

import difftest
from difftest import DifftestError
from difftest.case.conditions import phrase
from difftest.case.space import Space
from tests.support import quick

SPACE = Space.supporting(
    {},
    {
        "scripted": [False, True],
        "opset": [20, 17],
        "fuse-ops": [False, True],
        "mode": ["17", "a, b and c", "-O 2"],
    },
)


@pytest.mark.parametrize(
    ("text", "conditions"),
    [
        ("layers>=2", [("layers", ">=", 2)]),
        (" cell = GRU and steps<5 ", [("cell", "==", "gru"), ("steps", "<", 5)]),
        ("layers>0, bias==false", [("layers", ">", 0), ("bias", "==", False)]),
        ("cell in lstm,gru", [("cell", "in", ("lstm", "gru"))]),
        ("batch not in [1, 2]", [("batch", "not in", (1, 2))]),
        ("projection and not bias", [("projection", "==", True), ("bias", "==", False)]),
        ("options.opset=17", [("options.opset", "==", 17)]),
        ("weight_scale>0", [("weight_scale", ">", 0)]),
        (
            "options.fuse-ops and options.mode = 17",
            [("options.fuse-ops", "==", True), ("options.mode", "==", "17")],
        ),
        ('options.mode in ["a, b and c", -O 2]', [("options.mode", "in", ("a, b and c", "-O 2"))]),
        ("direction != 'reverse'", [("direction", "!=", "reverse")]),
    ],
)
def test_conditions_are_read_and_print_as_they_can_be_typed(text, conditions):
    parsed = SPACE.read_where([text])
    assert parsed == conditions
    assert all(SPACE.overridden(parsed).values(name) for name in SPACE.axes)
    assert SPACE.read_where([phrase(parsed)]) == conditions


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("layres>=2", "Did you mean 'layers'"),
        ("scripted=true", "options.scripted"),
        ("cell>gru", "has no order"),
        ("layers>=two", "with a number"),
        ("layers=0", "whole number, 1 or more"),
        ("layers", "such as 'layers>=2'"),
        ("layers=1 or layers=2", "axis in"),
    ],
)
def test_errors_name_the_remedy(text, remedy):
    with pytest.raises(DifftestError, match=remedy):
        SPACE.read_where([text])


@quick(300)
@given(
    st.lists(
        st.sampled_from([*SPACE.axes, *"=<>!,[] 012.-", " in ", " and ", "not ", "gru", "1e999"]), max_size=6
    )
)
def test_any_text_gives_usable_conditions_or_a_clear_error(words):
    try:
        space = SPACE.narrowed(SPACE.read_where(["".join(words)]))
    except DifftestError as error:
        assert "In the condition" in str(error)
    else:
        assert all(isinstance(space.values(name), list) for name in space.axes)


def test_an_option_that_has_only_one_truth_value_is_still_a_flag():
    @difftest.backend(options={"scripted": [False]}, declines={"not options.scripted and layers > 1": None})
    def convert(model):
        raise NotImplementedError

    (refusal,) = convert.declaration.refusals
    assert ("options.scripted", "==", False) in map(tuple, refusal.conditions)
