import dataclasses

import pytest
from adapter import convert
from hypothesis import given, settings

import difftest
from difftest.strategies import cases

test_homemade = difftest.suite(convert, regressions="regressions", max_cases=30, seed=0, timeout="1m")


@settings(deadline=None, derandomize=True, database=None, max_examples=15)
@given(cases(convert, direction="forward", bias=True, layers=range(1, 3), options={"fused": False}))
def test_forward_stacks(case):
    difftest.assert_matches(convert, case)


def test_one_case():
    case = difftest.Case.from_json('{"steps": 2, "lengths": [1]}')
    assert difftest.Case.from_dict(case.to_dict()) == case and case.masking == "lengths"
    difftest.assert_matches("adapter.py:convert", case)
    with pytest.raises(difftest.Unsupported):
        difftest.assert_matches(convert, dataclasses.replace(case, hidden_size=61))
    with pytest.raises(difftest.DifftestError):
        difftest.Case(layers=0)
