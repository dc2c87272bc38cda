import hypothesis
import pytest
from hypothesis import Phase

from benchmarks.faults import with_faults
from difftest import Case, DifftestError
from difftest.case.axes import AXES
from difftest.case.space import Space
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from tests.support import EVERYTHING, quick


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "simplest"),
    [
        (lambda case: True, Case()),
        (lambda case: case.layers >= 3, Case(layers=3)),
        (lambda case: case.hidden_size >= 12, Case(hidden_size=12)),
        (
            lambda case: case.direction == "bidirectional" and case.steps > 1,
            Case(direction="bidirectional", steps=2),
        ),
        (
            lambda case: case.initial_state == "random" and not case.bias,
            Case(initial_state="random", bias=False),
        ),
        (lambda case: case.lengths and len(set(case.lengths)) > 1, Case(steps=2, batch=2, lengths=[2, 1])),
        (lambda case: case.cell == "lstm_layernorm", Case(cell="lstm_layernorm", form="loop", hidden_size=3)),
    ],
)
def test_hypothesis_shrinks_to_the_simplest_case(condition, simplest):
    assert (
        hypothesis.find(
            cases(**EVERYTHING),
            condition,
            settings=hypothesis.settings(quick(1000), phases=[Phase.generate, Phase.shrink]),
        )
        == simplest
    )


def test_axes_left_out_take_their_standard_values():
    drawn = sample(cases(), 0, 300)
    assert {case.cell for case in drawn} == {"lstm"}
    assert {case.direction for case in drawn} == {"forward", "bidirectional"}
    assert {case.masking for case in drawn} == {"none", "lengths"}
    assert not any(case.projection or case.traced_at for case in drawn)


def test_a_generator_that_comes_up_short_is_an_error():
    """As in releases of Hypothesis that give up on a large example."""
    left = iter(range(5))
    with pytest.raises(DifftestError, match="drew too few cases"):
        sample(cases().filter(lambda case: next(left, None) is not None), 0, 40)


def test_generation_reaches_every_value_and_the_edges():
    drawn = [case for seed in range(6) for case in sample(cases(**EVERYTHING), seed, 150)]
    for name, values in EVERYTHING.items():
        assert {getattr(case, name) for case in drawn} == set(values)
    assert {8, 16, 32, 33, 64} <= {size for case in drawn for size in (case.hidden_size, case.input_size)}
    assert max(case.layers for case in drawn) == 8 and max(case.batch for case in drawn) > 8
    assert sum(case.steps >= 100 for case in drawn) >= 10
    assert any(case.steps == case.batch == case.input_size > 1 for case in drawn)
    assert any(case.mask and not all(map(any, case.mask)) for case in drawn)
    assert sum(case.steps <= 5 for case in drawn) > len(drawn) / 2


@pytest.mark.parametrize(
    "axes",
    [
        {"layers": range(2, 5), "hidden_size": [7, 300]},
        {"steps": range(500, 600), "short_rows": True},
        {"masking": "mask", "steps": 1, "short_rows": [False, True]},
        {"proj_size": [3], "hidden_size": range(1, 6)},
        {"layout": "unbatched", "dynamic_steps": True},
        {"weight_scale": [3.0], "seed": range(5, 8), "batch": range(2, 30, 4)},
    ],
)
def test_every_case_is_within_the_narrowing(axes):
    drawn = sample(cases(**axes), 0, 40)
    assert len(drawn) > 10 and all(map(Space.supporting(axes).admits, drawn))
    for name, allowed in axes.items():
        assert all(
            getattr(case, name) in (allowed if isinstance(allowed, (list, range)) else [allowed])
            for case in drawn
        )


def test_keywords_narrow_what_a_backend_supports():
    drawn = sample(cases(with_faults(), layers=2), 0, 100)
    assert {(case.cell, case.layers) for case in drawn} == {("lstm", 2), ("gru", 2)}
    with pytest.raises(DifftestError, match="Allow more values of cell"):
        cases(with_faults(), cell="rnn_relu")


@pytest.mark.parametrize(
    ("axes", "remedy"),
    [
        ({"layer": 2}, "Did you mean 'layers'"),
        ({"cell": []}, "List at least one"),
        ({"lengths": [None]}, "Use masking"),
        ({"cell": "lstm_layernorm"}, r"needs form in \[loop"),
        (
            {"projection": True, "hidden_size": 1},
            "proj_size < hidden_size, and projection = true needs proj_size > 0",
        ),
    ],
)
def test_impossible_narrowing_is_refused_at_once(axes, remedy):
    with pytest.raises(DifftestError, match=remedy):
        cases(**axes)


def test_each_axis_is_an_attribute_whose_default_is_the_simplest():
    assert {name: getattr(Case(), name) for name in AXES} == {
        name: axis.default for name, axis in AXES.items()
    }
