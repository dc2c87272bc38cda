import tinyrnn
from hypothesis import given, settings

import difftest
from difftest.strategies import cases


@difftest.backend(name="tinyrnn", supports={"layout": ["time_major"], "initial_state": ["none"]})
def adapter(model):
    return tinyrnn.convert(model.weights)


# In worker processes, with reduction and the baseline.
test_tinyrnn = difftest.suite(adapter, regressions="regressions")


# In this process, where a debugger and coverage can follow.
@settings(deadline=None, max_examples=20)
@given(cases(adapter, layers=range(2, 5), direction="forward"))
def test_forward_stacks(case):
    difftest.assert_matches(adapter, case)
