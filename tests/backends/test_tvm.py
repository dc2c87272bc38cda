import pytest

from difftest import Case
from tests.backends.expectations import (
    DYNAMIC_BATCH,
    LAYERNORM,
    MASKED,
    PLAIN,
    PROJECTED,
    STACKED,
    UNBATCHED,
    assert_outcomes,
    changed,
)

pytestmark = pytest.mark.converter


@pytest.mark.slow
def test_decomposed():
    assert_outcomes(
        "tvm",
        {
            changed(STACKED, steps=2): "passed",
            **dict.fromkeys([MASKED, PROJECTED, UNBATCHED, LAYERNORM, DYNAMIC_BATCH], "passed"),
            # Converter bug: every matrix product is computed as float32.
            Case(form="decoder", dtype="float64", returns="sequence"): "shape in y",
        },
    )


def test_direct():
    assert_outcomes(
        "tvm-direct",
        {
            changed(STACKED, layers=1, returns="sequence"): "passed",
            changed(PLAIN, cell="rnn_tanh", options={"fuse_ops": True}): "passed",
            Case(layers=2): "unsupported",
            # Converter bug: the sequence comes back in place of both states.
            Case(): "value in c_n",
            Case(steps=2): "shape in h_n, c_n",
        },
    )
