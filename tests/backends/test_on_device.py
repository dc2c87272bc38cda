"""The routes to the runtimes of phones and small devices. Each failure here is a bug of that converter."""

import onnx
import pytest

from difftest import Case
from difftest.campaign.session import Session
from difftest.export.exported_graphs import ExportedGraphs
from difftest.runtime.target import Limits
from difftest.settings import Settings
from tests.backends.expectations import (
    DYNAMIC_SHAPE,
    LAYERNORM,
    MASKED,
    PLAIN,
    PROJECTED,
    STACKED,
    assert_outcomes,
    changed,
)
from tests.support import needs, verdicts

pytestmark = pytest.mark.converter


def test_ncnn():
    assert_outcomes(
        "pytorch-to-ncnn",
        {
            **{changed(case, returns="sequence"): "passed" for case in (STACKED, PROJECTED, DYNAMIC_SHAPE)},
            MASKED: "unsupported",
            Case(cell="rnn_relu"): "unsupported",
            PLAIN: "shape in h_n, c_n",
        },
    )


@pytest.mark.slow
@needs("executorch")
def test_executorch():
    cases = [STACKED, MASKED, changed(LAYERNORM, options={"xnnpack": True})]
    assert_outcomes("pytorch-to-executorch", dict.fromkeys(cases, "passed"))


@pytest.mark.slow
@needs("executorch")
def test_the_version_of_a_namespace_package_is_recorded():
    assert "executorch" in verdicts("pytorch-to-executorch", [Case()])[0].versions


@pytest.mark.slow
@needs("litert-torch")
def test_litert_torch():
    cases = [STACKED, MASKED, changed(LAYERNORM, lengths=[3, 1])]
    assert_outcomes("pytorch-to-litert", dict.fromkeys(cases, "passed"))


@pytest.mark.slow
@pytest.mark.slow
@needs("onnx2tf")
def test_onnx2tf_takes_the_names_that_tensorflow_writes():
    case = Case(layout="batch_first", direction="bidirectional", returns="last", steps=3)
    with ExportedGraphs(Limits()) as graphs, Session(Settings(), print).started("onnx-to-litert") as runner:
        graph, _ = graphs.graph(graphs.runner("tf2onnx"), case)
        assert ":" in onnx.load(graph).graph.output[0].name
        assert runner.given(graph, "keras").fresh_verdict([changed(case, options={"onnxsim": True})]).passed


@needs("onnx2tf")
def test_onnx2tf():
    assert_outcomes(
        "onnx-to-litert",
        {
            changed(PLAIN, cell="gru", layers=2, initial_state="random"): "passed",
            Case(peepholes=True): "unsupported",
            Case(cell="gru", clip=0.5): "unsupported",
            Case(cell="gru", lengths=[1]): "unsupported",
            Case(cell="rnn_tanh", weights_as="inputs"): "unsupported",
            PLAIN: "passed",
            Case(activations="relu"): "value in y, h_n, c_n",
            Case(direction="bidirectional", layers=2): "value in h_n, c_n",
            Case(direction="bidirectional", layers=2, options={"xnnpack": False}): "passed",
        },
    )
