import pytest

from difftest import Case
from tests.backends.expectations import (
    DECODER,
    DYNAMIC_BATCH,
    DYNAMIC_SHAPE,
    LAYERNORM,
    MASKED,
    PACKED,
    PROJECTED,
    STACKED,
    UNBATCHED,
    assert_outcomes,
    changed,
)

pytestmark = pytest.mark.converter

ANY_ROUTE = dict.fromkeys(
    [STACKED, MASKED, PROJECTED, LAYERNORM, DECODER, DYNAMIC_BATCH, changed(UNBATCHED, dtype="float64")],
    "passed",
)


def test_eager():
    assert_outcomes("torch", {**ANY_ROUTE, PACKED: "passed"})


def test_torchscript():
    dynamic_loop = changed(DYNAMIC_SHAPE, form="loop")
    assert_outcomes(
        "torchscript",
        {
            **ANY_ROUTE,
            PACKED: "passed",
            DYNAMIC_SHAPE: "passed",
            dynamic_loop: "unsupported",
            changed(dynamic_loop, options={"scripted": True}): "passed",
            changed(PACKED, options={"scripted": True}): "passed",
        },
    )


def test_export():
    assert_outcomes("torch-export", {**ANY_ROUTE, Case(lengths=[1]): "unsupported"})
