"""The backends that start from ONNX."""

import dataclasses

import pytest

from difftest import Case
from tests.backends.expectations import PLAIN, assert_outcomes, changed

pytestmark = pytest.mark.converter

STACKED = changed(PLAIN, layers=2, direction="bidirectional", initial_state="random")
EVERYWHERE = dict.fromkeys([STACKED, changed(STACKED, cell="gru", options={"opset": 22})], "passed")
SHORT_ROW, ALL_WRONG = Case(steps=2, lengths=[1]), "value in y, h_n, c_n"
# Each failure is a bug of that runtime.
OUTCOMES = {
    "onnx-to-onnxruntime": {
        changed(STACKED, lengths=[0, 2], clip=0.5, peepholes=True, options={"optimize": False}): "passed",
        changed(STACKED, weights_as="inputs", traced_at={"steps": 5, "batch": 4}): "passed",
        Case(layout="batch_first"): "unsupported",
    },
    "onnx-to-openvino": {
        changed(STACKED, layout="batch_first"): "passed",
        Case(peepholes=True): "value in y, h_n",
    },
    "onnx-to-reference": {changed(STACKED, layout="batch_first"): "passed", Case(clip=0.5): ALL_WRONG},
    "onnx-to-tract": {Case(direction="reverse", steps=2): ALL_WRONG, SHORT_ROW: "unsupported"},
    "onnx-to-opencv": {SHORT_ROW: ALL_WRONG, Case(activations="elu"): "unsupported"},
    "onnx-to-mnn": {
        Case(cell="gru", gru_reset="before", hidden_size=2, steps=2): "value in y, h_n",
        Case(peepholes=True): "unsupported",
        Case(cell="gru", weights_as="inputs"): "unsupported",
        Case(cell="gru", weights_as="inputs", bias=False): "passed",
        Case(cell="gru", weights_as="inputs", bias=False, lengths=[1]): "unsupported",
    },
}


@pytest.mark.parametrize("backend", OUTCOMES)
def test_a_runtime(backend):
    assert_outcomes(backend, {**EVERYWHERE, **OUTCOMES[backend]})


def test_a_sigmoid_that_stops_just_short_of_one_is_no_finding_where_a_peephole_holds_the_gate_open():
    case = Case(hidden_size=2, steps=53, seed=1, peepholes=True, frames="one_hot")
    assert_outcomes("onnx-to-tract", {case: "passed", dataclasses.replace(case, steps=513): "passed"})
