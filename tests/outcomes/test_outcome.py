"""What counts as a change of one case, and which cases are standard."""

import itertools

import numpy as np
import pytest

import difftest
from difftest import Case
from difftest.case.covering import feature_names, standard_cases, varied_cases
from difftest.case.space import Space
from difftest.findings.outcome import CaseOutcome, Change, agreed, change_between
from difftest.judging.assertion import judge_here
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from tests.trust.inline import right

CASE = Case(steps=4, batch=3, hidden_size=6)


def outcome(**spoilers):
    backend = difftest.backend(name="toy")(lambda model: right(model, **spoilers))
    return CaseOutcome.of(judge_here(backend, CASE))


def jittered(array):
    return array + np.random.default_rng(0).uniform(-2e-6, 2e-6, array.shape).astype("f4")


def one_value_moved(array):
    array = array.copy()
    array.flat[5] += 0.01
    return array


@pytest.mark.parametrize(
    ("was", "now", "change"),
    [
        ({"y": np.negative}, {"y": lambda y: jittered(-y)}, None),
        ({"y": np.negative}, {"y": lambda y: one_value_moved(-y)}, Change.CHANGED),
        ({"y": np.negative}, {"y": lambda y: -y[::-1]}, Change.CHANGED),
        ({"y": np.negative}, {"y": lambda y: y * np.nan}, Change.CHANGED),
        ({"y": np.negative}, {"y": np.negative, "c_n": np.negative}, Change.CHANGED),
        ({"y": np.negative}, {"y": np.negative, "c_n": lambda c: c + np.float32(3e-5)}, None),
        ({"y": np.negative, "c_n": np.negative}, {"y": np.negative}, Change.PARTLY_FIXED),
        ({"y": lambda y: y[1:]}, {"y": lambda y: y[2:]}, Change.CHANGED),
        ({"y": lambda y: y[1:]}, {"y": lambda y: -y[1:]}, Change.CHANGED),
        ({"y": lambda y: y + np.float32(2e-4)}, {"y": lambda y: y - np.float32(3e-4)}, None),
        ({"y": lambda y: y + np.float32(2e-4)}, {"y": lambda y: y + np.float32(6e-3)}, Change.CHANGED),
        ({}, {"y": lambda y: y + np.float32(3e-5)}, None),
        ({}, {"y": lambda y: y + np.float32(2e-4)}, Change.BROKEN),
    ],
)
def test_rounding_is_no_change_and_a_second_mistake_is(was, now, change):
    assert change_between(outcome(**was), outcome(**now)) == change


def test_of_a_failure_that_differs_from_try_to_try_only_that_it_fails_is_kept():
    varying = agreed([outcome(y=np.negative), outcome(y=np.exp)])
    assert change_between(varying, outcome(c_n=np.exp)) is None
    assert change_between(varying, outcome()) == Change.FIXED
    unsteady = agreed([outcome(), outcome(y=np.exp)])
    assert change_between(unsteady, outcome(y=np.exp)) is None


@pytest.mark.parametrize("source", ["pytorch", "keras"])
def test_the_standard_cases_hold_every_pair_and_each_kind_of_data(source):
    space = Space.supporting({}, source=source)
    standard = standard_cases(space)

    def pairs(some):
        names = feature_names(space)[1:]
        features = ([case.layers > 1, *((name, getattr(case, name)) for name in names)] for case in some)
        return {pair for own in features for pair in itertools.combinations(own, 2)}

    assert all(map(space.admits, standard)) and len(standard) < 200
    assert not pairs(sample(cases(source=source), 0, 150)) - pairs(standard)
    for name in ("frames", "weight_spread", "weight_scale", "later_calls"):
        assert {getattr(case, name) for case in standard} == set(space.values(name))


@pytest.mark.parametrize("where", ["hidden_size % 4 != 0", "steps * batch >= 40", "padded and layers = 1"])
def test_varied_cases_lie_in_their_region(where):
    space = Space.supporting({})
    region = space.narrowed(space.read_where([where]))
    varied = varied_cases(region, 6)
    assert len(varied) >= 3 and all(map(region.admits, varied))
