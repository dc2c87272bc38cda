import hashlib

import numpy as np
import pytest

import difftest
from benchmarks.deployment_faults import FAULTS
from benchmarks.faults import FAULTS as OLDER_FAULTS
from benchmarks.port import Port
from difftest import Case
from difftest.case.calls import EXAMPLE, call_names
from difftest.judging import wrong_recurrences
from difftest.judging.assertion import judge_here
from difftest.judging.prediction import Prediction
from difftest.judging.variants import variants
from difftest.network import data
from tests.deployment.test_faults import findings
from tests.trust.inline import right

SIZES = {"steps": 6, "batch": 2, "input_size": 4, "hidden_size": 20}


def frames(kind, which="first"):
    return data.inputs(Case(**SIZES, frames=kind), which)["x"]


@pytest.mark.parametrize(
    ("kind", "is_special"),
    [("silent", lambda size: size == 0), ("tiny", lambda size: size < 1e-2), ("loud", lambda size: size > 4)],
)
def test_special_frames_stand_among_ordinary_ones_and_then_fill_a_whole_call(kind, is_special):
    first, second, example = (abs(frames(kind, which)).max(axis=2) for which in ("first", "second", EXAMPLE))
    assert 0.3 < is_special(first).mean() < 0.8
    assert is_special(second).all() and not is_special(example).any()


def test_repeated_and_one_hot_frames():
    repeated = frames("repeated")
    assert (repeated[:3] == repeated[0, 0]).all() and (repeated[3] != repeated[0]).any()
    assert np.array_equal(repeated, frames("repeated", "second"))
    assert (np.sort(frames("one_hot")) == [0, 0, 0, 1]).all()


def test_trained_weights_are_mostly_small_with_some_zeros_and_a_few_very_large():
    even, trained = (
        abs(data.weights(Case(**SIZES, weight_spread=spread))["weight_hh_l0"])
        for spread in ("even", "trained")
    )
    assert np.median(trained) < even.min() and (trained == 0).any() and (trained >= 8).sum() == 2


@pytest.mark.parametrize(
    ("fields", "digest"),
    [
        (
            {"frames": "loud", "weight_spread": "trained", "front": "convolution", "head": "per_step"},
            "54119c91a4d2",
        ),
        ({"front": "embedding", "lengths": [6, 2], "later_calls": "varied", "calls": 4}, "f22646346df5"),
        ({"frames": "tiny", "mask": [[0, 1, 1, 0, 1, 1], [1] * 6], "later_calls": "varied"}, "3ca579a2a4fe"),
    ],
)
def test_golden_data(fields, digest):
    case = Case(**SIZES, **fields)
    sets = [data.weights(case), *(data.inputs(case, which) for which in (EXAMPLE, *call_names(case)))]
    text = repr([{name: array.tolist() for name, array in arrays.items()} for arrays in sets])
    assert hashlib.sha256(text.encode()).hexdigest()[:12] == digest


class InFloat16(Port):
    def load(self, layer, side):
        return {name: array.astype("float16") for name, array in super().load(layer, side).items()}

    def step(self, unit, x, h, c, time):
        return super().step(unit, *(array.astype("float16") for array in (x, h, c)), time)

    def finish(self, y, h, c, lengths):
        return [array.astype("float16") for array in super().finish(y, h, c, lengths)]


def test_float16_passes_where_it_is_declared_and_a_fault_behind_it_does_not():
    faulty = type("Faulty", (OLDER_FAULTS["OnnxGateOrder"].port, InFloat16), {})
    case = Case(**SIZES, layers=2, precision="float16")
    declared = difftest.backend(supports={"precision": ["full", "float16"]})
    assert judge_here(declared(InFloat16), case).passed
    assert judge_here(declared(faulty), case).kind == "value"
    assert judge_here(declared(lambda model: right(model, y=lambda y: y * 1.3)), case).kind == "value"


@pytest.mark.parametrize(
    ("port", "words", "precision"),
    [
        (InFloat16, "returned as", "float16"),
        (FAULTS["ProductsInBfloat16"][0], "about the precision of", "bfloat16"),
    ],
)
def test_precision_that_is_lowered_unasked_is_the_diagnosis_with_its_remedy(port, words, precision):
    (finding,) = findings(port, Case(**SIZES))
    assert f"{words} {precision}." in finding.diagnosis
    assert f'supports={{"precision": ["{precision}"]}}' in finding.diagnosis


def test_a_slight_mistake_is_not_taken_for_lowered_precision():
    class NearlyTanh(Port):
        def tanh(self, values):
            return np.tanh(values * np.float32(1.003))

    (finding,) = findings(NearlyTanh, Case(**SIZES))
    assert finding.diagnosis is None


@pytest.mark.parametrize("kind", [wrong_recurrences.NotFlippedBack, wrong_recurrences.RowsNotFlippedBack])
def test_either_way_of_leaving_padded_rows_reversed_is_the_one_mistake(kind):
    @difftest.backend(supports={"direction": ["reverse"]})
    def reversed_rows(model):
        return lambda **inputs: [
            one.astype("float32") for one in kind(model.case, model.weights)(inputs).values()
        ]

    case = Case(**SIZES, direction="reverse", lengths=[6, 3])
    prediction = Prediction(case, reversed_rows.declaration)
    assert prediction.reproduces(variants()["not-flipped"], judge_here(reversed_rows, case), ["y"])
