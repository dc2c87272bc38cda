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
    REVERSED,
    STACKED,
    UNBATCHED,
    UNUSED_INPUT,
    assert_outcomes,
    changed,
)

pytestmark = pytest.mark.converter

SCRIPTED = {"scripted": True}
EXPORTED = {
    **dict.fromkeys([STACKED, MASKED, UNBATCHED, LAYERNORM, DECODER, UNUSED_INPUT], "passed"),
    DYNAMIC_SHAPE: "passed",
    changed(DYNAMIC_SHAPE, form="loop", dtype="float64", options={**SCRIPTED, "opset": 14}): "passed",
    PROJECTED: "unsupported",
    changed(PACKED, options=SCRIPTED): "unsupported",
    # Converter bug: the exporter writes a layer norm that works in float32.
    Case(cell="lstm_layernorm", form="loop", hidden_size=3, dtype="float64"): "value in y, h_n, c_n",
}


def test_onnx_runtime():
    assert_outcomes(
        "onnxruntime",
        {**EXPORTED, PACKED: "passed", REVERSED: "passed", Case(dtype="float64"): "unsupported"},
    )


def test_reference_evaluator():
    assert_outcomes(
        "onnx-reference",
        {
            **EXPORTED,
            Case(dtype="float64"): "passed",
            # Converter bug: the recurrent operators ignore `sequence_lens`.
            Case(steps=2, batch=2, lengths=[2, 1]): "value in y, h_n, c_n",
        },
    )


@pytest.mark.slow
def test_dynamo_exporter():
    dynamic_steps = Case(steps=3, traced_at={"steps": 2, "batch": 1})
    assert_outcomes(
        "onnxruntime-dynamo",
        {
            # Converter bugs: the first export bakes the step count in, and the same export then raises.
            dynamic_steps: "Fail at run",
            changed(dynamic_steps, seed=1): "ValueError at convert",
            **dict.fromkeys([STACKED, MASKED, DYNAMIC_BATCH, UNUSED_INPUT], "passed"),
            changed(UNBATCHED, dtype="float64", options={"optimize": False}): "passed",
            Case(lengths=[1], initial_state="zeros"): "unsupported",
            # Converter bug: a projection exports quietly, as an invalid graph.
            Case(hidden_size=2, proj_size=1): "Fail at run",
        },
    )
