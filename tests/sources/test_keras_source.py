"""The Keras source, against Keras itself."""

import pytest

from benchmarks.agreement import tally
from difftest import Case
from tests.backends.expectations import PLAIN, assert_outcomes, changed

pytestmark = pytest.mark.converter

MASKED = changed(PLAIN, mask=[[0, 1, 0], [1, 0, 1]])
BOTH_WAYS = changed(MASKED, direction="bidirectional", layers=2, initial_state="random")
EVERY_AXIS = [
    changed(
        BOTH_WAYS,
        merge="mul",
        activations="hard_sigmoid",
        activation_place="gates",
        activation_direction="backward",
    ),
    changed(BOTH_WAYS, merge="none", returns="last", cell="gru", gru_reset="before", reloaded=True),
    changed(
        MASKED, direction="reverse", zero_output_for_mask=False, mask_from="embedding", activations="elu"
    ),
    changed(MASKED, layers=3, stacked_cells=True, mask_from="masking_layer", stateful=True),
    changed(PLAIN, layers=2, stacked_cells=True, initial_state="random", activations="leaky_relu"),
    changed(
        PLAIN, stateful=True, stateful_with="given_state", initial_state="random", idle_setting="dropout"
    ),
    changed(PLAIN, stateful=True, stateful_with="unknown_batch", layers=2, idle_setting="recurrent_dropout"),
    changed(PLAIN, stateful=True, stateful_with="reset", direction="bidirectional", calls=4),
]
# Keras's bug: a layer that is given an initial state loses the mask of an earlier layer.
LOSES_ITS_MASK = Case(steps=2, lengths=[1], initial_state="zeros", mask_from="masking_layer")


def slow(name):
    return pytest.param(name, marks=pytest.mark.slow)


@pytest.mark.parametrize("backend", ["keras", "keras-torch", slow("keras-jax")])
def test_each_axis_on_each_engine(backend):
    predicted = changed(BOTH_WAYS, merge="ave", options={"predict": True})
    expected = dict.fromkeys([*EVERY_AXIS, predicted], "passed")
    assert_outcomes(backend, {**expected, LOSES_ITS_MASK: "value in y, h_n, c_n"})


@pytest.mark.slow
def test_the_export_to_onnx():
    assert_outcomes(
        "keras-to-onnx", {**dict.fromkeys(EVERY_AXIS[:3], "passed"), EVERY_AXIS[3]: "unsupported"}
    )


@pytest.mark.slow
def test_the_reference_agrees_with_keras():
    counts = tally("keras", 150)
    assert counts["passed"] >= 100 and not counts["untraced"]
