import dataclasses

import numpy as np
import pytest
from hypothesis import given

from difftest import Case, Model
from difftest.network import data
from difftest.network.reference import Reference
from difftest.strategies import cases
from tests.support import EVERYTHING, quick

pytestmark = pytest.mark.converter

# In float64 and at mild weights, any difference is a mistake and not rounding.
EXACT = {
    **EVERYTHING,
    "dtype": "float64",
    "weight_scale": [0.5, 1.0],
    "steps": range(1, 9),
    "layers": range(1, 4),
}
KINDS = [
    (cell, form)
    for cell in EVERYTHING["cell"]
    for form in EVERYTHING["form"]
    if cell != "lstm_layernorm" or form.startswith("loop")
]


def assert_agree(case, module):
    import torch

    inputs = data.inputs(case)
    expected = Reference(case, data.weights(case))(inputs)
    actual = module(*map(torch.tensor, inputs.values()))
    assert isinstance(actual, tuple)
    for want, got in zip(expected.values(), actual, strict=True):
        assert (got.numpy().shape, got.numpy().dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got.numpy(), want, atol=1e-9, rtol=1e-9)


@pytest.mark.parametrize(("cell", "form"), KINDS)
def test_the_reference_and_the_module_agree(cell, form):
    @quick(40)
    @given(cases(**{**EXACT, "cell": cell, "form": form}))
    def agree(case):
        assert_agree(case, Model(case).module)

    agree()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@quick(40)
@given(cases(**EXACT))
def test_every_module_can_be_scripted(case):
    import torch

    assert_agree(case, torch.jit.script(Model(case).module))


def test_the_module_is_frozen_and_in_eval_mode():
    module = Model(Case(form="loop")).module
    assert not module.training and not any(parameter.requires_grad for parameter in module.parameters())


def test_masked_steps_are_as_if_they_were_not_there():
    case = Case(steps=4, mask=[[0, 1, 0, 1]], direction="bidirectional", layers=2, initial_state="random")
    weights, inputs = data.weights(case), data.inputs(case)
    masked = Reference(case, weights)(inputs)
    dense = dataclasses.replace(case, steps=2, mask=None)
    plain = Reference(dense, weights)({"x": inputs["x"][[1, 3]], "h0": inputs["h0"], "c0": inputs["c0"]})
    assert np.array_equal(masked["y"][[1, 3]], plain["y"]) and not masked["y"][[0, 2]].any()
    assert np.array_equal(masked["c_n"], plain["c_n"])


def test_dynamic_axes_follow_the_layout():
    case = Case(steps=2, batch=2, lengths=[2, 1], layout="batch_first", traced_at={"steps": 2, "batch": 3})
    assert Model(case).dynamic_axes == {"x": {0: "batch"}, "lengths": {0: "batch"}}
    assert Model(case).example_args[0].shape == (3, 2, 1)


def test_a_sequence_too_long_for_one_input_product_agrees_in_both_directions():
    lengths = [1 + row * 7 % 50 for row in range(50)]
    case = Case(
        steps=50, batch=50, hidden_size=2, lengths=lengths, direction="bidirectional", dtype="float64"
    )
    assert_agree(case, Model(case).module)
