from dataclasses import replace
from itertools import islice

from hypothesis import given

from difftest import Case
from difftest.case.axes import COUNTS, SIZE_NAMES
from difftest.case.cost import is_large, nominal_seconds
from difftest.case.space import Space
from difftest.runtime.pace import Pace
from difftest.search.enlarging import enlarged, with_large_cases
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from tests.support import quick

SMALL = sample(cases(), 0, 300)


def large_ones(supports=None, has_known_bug=lambda case: False, **more):
    space = Space.supporting(supports or {})
    stream = with_large_cases(filter(space.admits, SMALL), space, has_known_bug, **more)
    return [case for case in islice(stream, 600) if is_large(case)]


@quick(100)
@given(cases())
def test_the_strategy_stays_small(case):
    assert not is_large(case)


def test_a_few_cases_reach_production_sizes_on_one_or_two_axes():
    large = large_ones()
    assert 5 <= len(large) <= len(SMALL) / 10
    for name, size in {"hidden_size": 1024, "input_size": 1024, "batch": 256, "steps": 2000}.items():
        assert max(getattr(case, name) for case in large) > size
    assert {sum(getattr(case, name) > 3 for name in SIZE_NAMES) for case in large} == {1, 2}
    assert any(case.lengths for case in large)
    assert sum(map(nominal_seconds, large[:-1])) <= sum(map(nominal_seconds, SMALL)) / 2


def test_a_long_case_returns_every_step():
    space = Space.supporting({"returns": ["all", "state"], "head": ["none", "last_step"]})
    for case in (Case(returns="state"), Case(head="last_step")):
        assert enlarged(case, {"steps": 2049}, space) == Case(steps=2049)
        assert enlarged(case, {"batch": 257}, space) == replace(case, batch=257)


def test_they_keep_to_supports_to_what_is_affordable_and_away_from_known_bugs():
    assert max(case.hidden_size for case in large_ones({"hidden_size": range(1, 300)})) == 257
    assert max(case.steps for case in large_ones(is_affordable=lambda case: case.steps < 600)) == 513
    assert all(case.bias for case in large_ones(has_known_bug=lambda case: not case.bias))
    assert not large_ones({name: range(1, COUNTS[name].values[-1]) for name in SIZE_NAMES})


def test_a_converter_that_unrolls_is_expected_to_be_slow_on_many_steps_and_not_on_many_rows():
    pace = Pace()
    for steps in (1, 8, 64):
        pace.note(Case(steps=steps), 0.2 * steps)
    assert pace.most_seconds(Case(steps=2048)) > 0.2 * 2048 > pace.spare_seconds
    assert pace.most_seconds(Case(batch=256)) < pace.spare_seconds
    before = pace.spare_seconds
    pace.note(Case(batch=256), 3.0)
    assert pace.spare_seconds == before - 3
