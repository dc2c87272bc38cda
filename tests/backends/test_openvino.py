import subprocess
import sys
from unittest import mock

import pytest

from difftest import Case, Unsupported
from tests.backends.expectations import (
    DECODER,
    DYNAMIC_BATCH,
    DYNAMIC_SHAPE,
    LAYERNORM,
    MASKED,
    PACKED,
    STACKED,
    UNUSED_INPUT,
    assert_outcomes,
    changed,
)

pytestmark = pytest.mark.converter

ANY_ROUTE = dict.fromkeys([STACKED, MASKED, LAYERNORM, DECODER, DYNAMIC_SHAPE, UNUSED_INPUT], "passed")
SHORT_ROW = Case(steps=2, batch=2, lengths=[2, 1])


@pytest.mark.slow
def test_from_torch():
    assert_outcomes(
        "openvino",
        {
            **ANY_ROUTE,
            changed(DYNAMIC_BATCH, options={"source": "exported"}): "passed",
            changed(UNUSED_INPUT, options={"source": "exported"}): "passed",
            changed(DYNAMIC_SHAPE, form="loop_append", options={"source": "scripted"}): "passed",
            # Converter bug: the packing before a GRU is left unconverted.
            changed(SHORT_ROW, cell="gru"): "OpConversionFailure at convert",
            # Converter bug: a projection is not refused, and fails an internal check.
            Case(hidden_size=2, proj_size=1): "OpConversionFailure at convert",
            # Converter bug: the lengths of a packed sequence are ignored.
            SHORT_ROW: "value in y, h_n, c_n",
            # Converter bug: the input is made dynamic, and the implicit zero state is not.
            Case(options={"source": "exported"}): "RuntimeError at convert",
        },
    )


def test_from_onnx():
    assert_outcomes(
        "openvino-onnx",
        {
            **ANY_ROUTE,
            PACKED: "passed",
            # Converter bug: the lengths are ignored once an axis is dynamic.
            changed(SHORT_ROW, traced_at={"steps": 2, "batch": 3}): "value in y, h_n, c_n",
        },
    )


@pytest.mark.parametrize(
    ("summary", "is_refusal"),
    [
        ("-- No conversion rule found for operations: my::RaiseException", True),
        ("-- Conversion is failed for: aten::lstm", False),
        (
            "-- No conversion rule found for operations: my::Op\n-- Conversion is failed for: aten::lstm",
            False,
        ),
    ],
)
def test_only_a_missing_rule_is_a_refusal(monkeypatch, summary, is_refusal):
    from difftest.backends import onnx_to_openvino

    failure = onnx_to_openvino.openvino.frontend.OpConversionFailure
    report = failure(f"Model wasn't fully converted.\nSummary:\n{summary}\n")
    monkeypatch.setattr(onnx_to_openvino.openvino, "convert_model", mock.Mock(side_effect=report))
    with pytest.raises(Unsupported if is_refusal else failure):
        onnx_to_openvino.convert_openvino(None)


def test_telemetry_package_is_never_imported():
    script = (
        "import difftest.backends.open_vino, openvino.tools.ovc.telemetry_utils as t; print(t.tm.__name__)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.strip() == "openvino.tools.ovc.telemetry_stub"
