"""Stored cases mean their numbers, so these must never change."""

import hashlib

import numpy as np
import pytest

from difftest import Case
from difftest.case.calls import EXAMPLE, FIRST_CALL, SECOND_CALL
from difftest.network import data


def test_the_default_case_has_these_numbers():
    assert (
        data.weights(Case())["weight_ih_l0"].tolist()
        == np.float32([[0.548], [0.523], [-2.013], [-0.823]]).tolist()
    )
    assert data.inputs(Case())["x"].tolist() == np.float32([[[-0.82]]]).tolist()


@pytest.mark.parametrize(
    ("case", "digest"),
    [
        (
            Case(
                layers=2,
                direction="bidirectional",
                hidden_size=3,
                proj_size=2,
                initial_state="random",
                seed=7,
            ),
            "d8333d35cdda",
        ),
        (
            Case(cell="gru", steps=3, batch=2, lengths=[1, 3], layout="batch_first", weight_scale=4.0),
            "cf918cd32c06",
        ),
        (Case(cell="lstm_layernorm", form="loop", hidden_size=3, dtype="float64"), "1f1896220160"),
        (
            Case(cell="rnn_relu", form="decoder", layers=2, input_size=2, steps=2, mask=[[0, 1]]),
            "17890bf90cbe",
        ),
    ],
)
def test_golden_data(case, digest):
    arrays = data.weights(case)
    for which in (EXAMPLE, FIRST_CALL, SECOND_CALL):
        arrays.update({which + name: array for name, array in data.inputs(case, which).items()})
    text = repr({name: array.tolist() for name, array in arrays.items()})
    assert hashlib.sha256(text.encode()).hexdigest()[:12] == digest


def test_a_smaller_case_keeps_the_remaining_numbers():
    large, small = Case(steps=5, batch=3, hidden_size=4, layers=2), Case(steps=2, batch=2, hidden_size=2)
    assert np.array_equal(data.inputs(large)["x"][:2, :2], data.inputs(small)["x"])
    gates = data.weights(large)["weight_ih_l0"].reshape(4, 4)
    assert np.array_equal(gates[:, :2], data.weights(small)["weight_ih_l0"].reshape(4, 2))


def test_no_weight_is_exact_in_float16():
    for array in data.weights(Case(hidden_size=40, input_size=4)).values():
        assert (array.astype("float16") != array).all()


def test_the_example_has_other_data_and_no_padding():
    case = Case(steps=3, batch=2, lengths=[1, 2], initial_state="random", traced_at={"steps": 4, "batch": 2})
    example, run = data.inputs(case, EXAMPLE), data.inputs(case)
    assert list(run) == ["x", "lengths", "h0", "c0"]
    assert example["lengths"].tolist() == [4, 4] and run["lengths"].tolist() == [1, 2]
    assert (example["x"][:3] != run["x"]).all() and (example["h0"] != run["h0"]).all()
