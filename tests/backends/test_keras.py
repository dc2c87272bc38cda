import pytest

from difftest import Case
from tests.backends.expectations import (
    DYNAMIC_BATCH,
    DYNAMIC_SHAPE,
    MASKED,
    PACKED,
    PLAIN,
    STACKED,
    assert_outcomes,
    changed,
)

pytestmark = pytest.mark.converter

ANY_ROUTE = dict.fromkeys(
    [
        STACKED,
        MASKED,
        changed(PLAIN, cell="rnn_relu", direction="reverse", returns="sequence", bias=False),
        changed(PLAIN, layers=2, lengths=[1, 2], returns="state"),
    ],
    "passed",
)
# Converter bug: an unrolled backward layer zeroes its outputs by the mask in forward order.
BACKWARD_MASKED = Case(direction="reverse", steps=2, lengths=[1])


def test_layers():
    graph = changed(DYNAMIC_SHAPE, lengths=[3, 1], dtype="float64", options={"graph": True})
    assert_outcomes("keras", {**ANY_ROUTE, **dict.fromkeys([PACKED, BACKWARD_MASKED, graph], "passed")})


@pytest.mark.slow
def test_unrolled():
    assert_outcomes("keras-unrolled", {**ANY_ROUTE, DYNAMIC_BATCH: "passed", BACKWARD_MASKED: "value in y"})


@pytest.mark.slow
def test_xla():
    assert_outcomes("keras-xla", dict.fromkeys([PACKED, MASKED, DYNAMIC_SHAPE], "passed"))


@pytest.mark.slow
def test_tflite():
    assert_outcomes(
        "tflite",
        {
            **ANY_ROUTE,
            changed(PLAIN, traced_at={"steps": 7, "batch": 2}): "passed",
            changed(DYNAMIC_BATCH, options={"unroll": True}): "passed",
            DYNAMIC_BATCH: "unsupported",
        },
    )


@pytest.mark.slow
def test_float64_on_pytorch():
    assert_outcomes("keras-torch", {changed(STACKED, dtype="float64"): "passed"})
