"""int8: rounding passes, and a mistake behind it does not."""

import numpy as np
import pytest

import difftest
from difftest import Case
from difftest.judging.assertion import judge_here
from difftest.network.reference import Reference
from tests.backends.expectations import assert_outcomes, changed
from tests.support import difftest_json

CASE = Case(input_size=8, hidden_size=16, steps=5, batch=3, layers=2, precision="int8")


class Quantized(Reference):
    """Not as the judge simulates it: a scale for each row of weights, and a zero point for the values."""

    def product(self, values, matrix):
        step = np.abs(matrix).max(axis=1, keepdims=True) / 127
        low, high = min(0, values.min()), max(0, values.max())
        grain = (high - low) / 255 or 1
        return super().product(np.rint(values / grain) * grain, np.rint(matrix / step) * step)


def backend_with(change=lambda name, array: array):
    @difftest.backend(supports={"precision": ["int8"]})
    def quantized(model):
        network = Quantized(model.case, {name: change(name, one) for name, one in model.weights.items()})
        return lambda **inputs: [one.astype("float32") for one in network(inputs).values()]

    return quantized


def swapped_gates(name, array):
    i, f, g, o = np.split(array, 4)
    return np.concatenate([f, i, g, o])


def doubled_scale(name, array):
    return 2 * array if name.startswith("weight_hh") else array


@pytest.mark.parametrize("seed", range(3))
def test_rounding_is_no_failure_even_where_loud_frames_make_it_large(seed):
    assert judge_here(backend_with(), changed(CASE, seed=seed)).passed
    loud = changed(CASE, seed=seed, frames="loud")
    assert not judge_here(backend_with(), loud).failed
    flat = difftest.backend(tolerance=0.05)(backend_with().convert)
    assert not judge_here(flat, changed(loud, precision="full")).passed


@pytest.mark.parametrize("mistake", [swapped_gates, doubled_scale])
def test_a_mistake_fails_on_a_calm_case_and_does_not_pass_on_a_wild_one(mistake):
    assert judge_here(backend_with(mistake), CASE).kind == "value"
    assert not judge_here(backend_with(mistake), changed(CASE, weight_scale=8, steps=30)).passed


def test_nan_fails_unless_the_case_is_near_overflow():
    nan = backend_with(lambda name, array: array * np.nan)
    assert judge_here(nan, changed(CASE, weight_scale=8, steps=30)).kind == "nonfinite"
    growing = {"cell": "gru", "activations": "affine", "activation_place": "gates", "gru_reset": "before"}
    case = Case(**growing, layers=7, hidden_size=32, steps=3, initial_state="random", weight_scale=2, seed=1)
    overflowing = Case(hidden_size=16, activations="softplus", frames="loud")
    for one in (case, overflowing):
        supports = {"precision": "int8", **{name: getattr(one, name) for name in growing}}
        declared = difftest.backend(supports=supports)(nan.convert)
        assert judge_here(declared, changed(one, precision="int8")).status == "inconclusive"


@pytest.mark.converter
def test_onnx_runtime():
    assert_outcomes("onnx-to-onnxruntime-int8", {CASE: "passed", changed(CASE, cell="gru"): "unsupported"})


@pytest.mark.slow
def test_pytorch():
    assert_outcomes("torch-int8", {CASE: "passed", changed(CASE, cell="gru", lengths=[5, 1, 2]): "passed"})


@pytest.mark.slow
def test_tflite_counts_only_what_it_has_quantised():
    gru = changed(CASE, cell="gru", input_size=64)  # its input matrix is quantised, and its recurrent one not
    expected = {CASE: "passed", gru: "unsupported", changed(gru, hidden_size=19): "passed"}
    assert_outcomes("tflite-int8", expected)


SPOILED = """
import difftest, numpy as np
from onnx import numpy_helper
from difftest.backends.onnx_quantized import on_quantized

SUPPORTS = {"precision": ["int8"], "cell": ["lstm"], "layout": ["time_major"], "weights_as": ["initializers"],
            "activation_parameters": ["usual"], "spellings": False}

def spoiling(names, change):
    @difftest.backend(name="spoiled", source="onnx", supports=SUPPORTS, options={"per_channel": [False]})
    def convert(model):
        for one in model.onnx.graph.initializer:
            if one.name.partition("_")[0] in names:
                one.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(one)), one.name))
        return on_quantized(model)
    return convert

swapped = spoiling(("W", "R"), lambda a: np.concatenate([np.split(a, 4, 1)[n] for n in (2, 1, 0, 3)], 1))
doubled = spoiling(("R",), lambda a: 2 * a)
"""


@pytest.mark.slow
@pytest.mark.parametrize("mistake", ["swapped", "doubled"])
def test_a_run_finds_a_mistake_behind_the_real_quantiser(tmp_path, mistake):
    (tmp_path / "spoiled.py").write_text(SPOILED)
    process, result = difftest_json(
        "run", "-b", f"spoiled.py:{mistake}", "--max-cases", 30, "--seed", 1, cwd=tmp_path
    )
    assert process.returncode == 1
    assert {finding["kind"] for finding in result["findings"]} == {"value"}
