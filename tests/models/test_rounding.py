"""What `compare` takes for rounding. Each number answers for itself."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from difftest.judging.whole import RELATIVE_TOLERANCE, Truth, judge_whole
from difftest.worker.outcome import Outcome
from tests.models import graphs
from tests.models.support import MODULES, compared, planted

pytestmark = [pytest.mark.converter, pytest.mark.usefixtures("warm_workers")]


@pytest.mark.parametrize(
    ("expected", "actual", "noise", "status"),
    [
        ([-1e9, 0.5], [-1e9 - 64, 0.5], 0, "passed"),
        ([-1e9, 0.5], [-1e9, 0.5001], 0, "failed"),
        ([1e-12, 2e-12], [1e-12, 1e-12], 0, "failed"),
        ([0.0, 0.5], [1e-6, 0.5], [1e-6, 0], "passed"),
        ([0.0, 0.5], [1e-6, 0.5], [0, 1e-6], "failed"),
        ([0.0, 0.5], [0.3, 0.5], 1, "inconclusive"),
        ([0.0, 0.5], [np.nan, 0.5], 1, "failed"),
        ([np.nan, 0.5], [np.nan, 0.5], 0, "inconclusive"),
        ([-np.inf, 0.5], [-np.inf, 0.6], 0, "failed"),
        ([2**60, 1], [2**60 + 1, 1], 0, "failed"),
    ],
)
def test_a_number_is_held_to_its_own_size_and_noise(expected, actual, noise, status):
    dtype = "f4" if isinstance(expected[0], float) else "i8"
    moves = [[np.broadcast_to(np.float64(noise), 2)]]
    truth = Truth(["y"], [[np.array(expected, dtype)]], RELATIVE_TOLERANCE, lambda runs: moves)
    assert judge_whole(truth, Outcome([[np.array(actual, dtype)]])).status == status


def test_a_masked_logit_does_not_hide_lost_weights(tmp_path):
    backend = planted("without_weights", file="modules")
    assert compared(f"{MODULES}:masked", *backend, cwd=tmp_path)[1]["without_weights"]["status"] == "failed"


def test_a_constant_in_half_precision_loosens_nothing(tmp_path):
    widening = [
        make_node("Cast", ["gain"], ["wide"], to=TensorProto.FLOAT),
        make_node("Mul", ["x", "wide"], ["frames"]),
    ]
    model = graphs.saved(graphs.around_an_lstm(widening, constants={"gain": np.float16(1.1)}), tmp_path)
    _, verdicts = compared(model, *planted("scales_its_outputs", "correct"), cwd=tmp_path)
    assert [(one["status"], one["cause"]) for one in verdicts.values()] == [
        ("failed", "bug"),
        ("passed", None),
    ]


def test_a_model_that_computes_in_half_precision_may_round_as_that_does(tmp_path):
    halving = [
        make_node("Cast", ["memory"], ["narrow"], to=TensorProto.FLOAT16),
        make_node("MatMul", ["narrow", "head"], ["product"]),
        make_node("Tanh", ["product"], ["squashed"]),
        make_node("Cast", ["squashed"], ["y"], to=TensorProto.FLOAT),
    ]
    head = np.random.default_rng(0).normal(size=(graphs.UNITS,) * 2).astype("f2")
    model = graphs.saved(graphs.around_an_lstm(after=halving, constants={"head": head}), tmp_path)
    _, verdicts = compared(model, "-b", "onnx-to-reference", cwd=tmp_path)
    assert verdicts["onnx-to-reference"]["status"] == "passed"
    assert verdicts["onnx-to-reference"]["difference"] > 1e-5


def test_a_random_operator_leaves_nothing_to_compare(tmp_path):
    noisy = [make_node("RandomUniformLike", ["x"], ["noise"]), make_node("Add", ["x", "noise"], ["frames"])]
    model = graphs.saved(graphs.around_an_lstm(noisy), tmp_path)
    runs = {
        "RandomUniformLike": (model, "-b", "onnx-to-onnxruntime"),
        "randn_like": (f"{MODULES}:noisy", "-b", "torch"),
    }
    for operator, arguments in runs.items():
        process, verdicts = compared(*arguments, cwd=tmp_path)
        (verdict,) = verdicts.values()
        assert (process.returncode, verdict["status"]) == (2, "inconclusive") and operator in verdict[
            "reason"
        ]
