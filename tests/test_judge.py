import numpy as np
import pytest
from hypothesis import given

import difftest
from benchmarks.faults import with_faults
from benchmarks.port import Port
from difftest import Case, DifftestError
from difftest.case.calls import FIRST_CALL, SECOND_CALL
from difftest.judging.assertion import judge_here
from difftest.judging.compare import CannotJudge, compare
from difftest.judging.tolerance import Expectation
from difftest.network import data
from difftest.strategies import cases
from tests.support import quick
from tests.trust.inline import right

CASE = Case(steps=3, batch=2, hidden_size=2, layers=2, direction="bidirectional")
RAGGED = Case(steps=3, batch=2, lengths=[2, 1], layout="batch_first")


def verdict_of(change, case=CASE, **declaration):
    """The verdict of a correct port whose outputs go through `change(y, h_n, c_n)`."""
    backend = difftest.backend(**declaration)(lambda model: lambda **inputs: change(*Port(model)(**inputs)))
    return judge_here(backend, case)


def nudged(array, index, amount):
    array = array.copy()
    array[index] += amount
    return array


@quick(150)
@given(cases(with_faults()))
def test_a_correct_float32_port_never_fails(case):
    assert not judge_here(with_faults(), case).failed


@pytest.mark.parametrize(
    ("change", "kind", "outputs"),
    [
        (lambda y, h, c: (y, h, nudged(c, (0, 0, 0), 1e-4)), "value", ("c_n",)),
        (lambda y, h, c: (y, c, h), "value", ("h_n", "c_n")),
        (lambda y, h, c: (y[None], h, c), "shape", ("y",)),
        (lambda y, h, c: (y, h.astype("float64"), c), "shape", ("h_n",)),
        (lambda y, h, c: (y, h), "shape", ()),
        (lambda y, h, c: (y, h, c, c), "shape", ()),
        (lambda y, h, c: y, "shape", ()),
        (lambda y, h, c: (nudged(y, (0, 0, 0), np.nan), h, c), "nonfinite", ("y",)),
        (lambda y, h, c: (y, nudged(h, (0, 0, 0), np.inf), c + 1), "nonfinite", ("h_n", "c_n")),
    ],
)
def test_each_output_is_judged_on_its_own(change, kind, outputs):
    verdict = verdict_of(change)
    assert (verdict.status, verdict.kind, verdict.stage, verdict.outputs) == ("failed", kind, "run", outputs)


def test_it_says_where_an_output_first_differs():
    verdict = verdict_of(lambda y, h, c: (nudged(y, (2, 1, 3), 1), nudged(h, (2, 1, 0), 1), c))
    assert [mismatch.place for mismatch in verdict.mismatches] == [
        {"layer": 1, "direction": "reverse", "row": 1, "step": 2},
        {"layer": 1, "direction": "forward", "row": 1},
    ]


def test_a_state_carried_into_the_next_call_is_a_leak():
    assert judge_here(with_faults("StatefulByDefault"), CASE).kind == "state_leak"


def test_a_fault_that_needs_the_second_calls_numbers_is_no_leak():
    second = data.inputs(CASE, SECOND_CALL)["x"]

    @difftest.backend
    def picky(model):
        return lambda x: [array + np.array_equal(x, second) for array in Port(model)(x)]

    verdict = judge_here(picky, CASE)
    assert (verdict.kind, verdict.calls) == ("value", (SECOND_CALL,))


def test_a_reused_output_buffer_is_no_fault():
    buffer = np.zeros((3, 2, 4), "float32")
    assert verdict_of(lambda y, h, c: (np.copyto(buffer, y) or buffer, h, c)).passed


def test_nothing_is_judged_after_an_overflow_that_a_threshold_hides():
    case = Case(steps=14, seed=340, activations="thresholded_relu", activation_place="all")
    expectation = Expectation(case, data.weights(case), FIRST_CALL)
    assert expectation.outputs["h_n"] == 0
    with pytest.raises(CannotJudge):
        compare(expectation, "h_n", np.full((1, 1, 1), np.inf, "float32"))


def test_float64_is_held_to_its_own_precision():
    case = Case(dtype="float64")
    widened = verdict_of(
        lambda *outputs: [a.astype("float32").astype("float64") for a in outputs],
        case,
        supports={"dtype": ["float64"]},
    )
    assert widened.kind == "value"


def test_a_declared_tolerance_allows_reduced_precision_and_no_more():
    def half(*outputs):
        return [array.astype("float16").astype("float32") for array in outputs]

    assert verdict_of(half).failed
    assert verdict_of(half, tolerance=2e-3).passed
    assert verdict_of(lambda y, h, c: (y + 0.05, h, c), tolerance=2e-3).failed


def test_a_chaotic_case_is_inconclusive_and_not_failed():
    chaotic = Case(steps=40, hidden_size=32, layers=3, batch=3, weight_scale=32.0)
    assert judge_here(with_faults(), chaotic).status == "inconclusive"
    assert verdict_of(lambda y, h, c: (y[1:], h, c), chaotic).kind == "shape"


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        (lambda y, h, c: (nudged(y, (1, 1), np.nan), h, c), True),
        (lambda y, h, c: (y[:, :2], h, c), True),
        (lambda y, h, c: (y[:, :1], h, c), False),
        (lambda y, h, c: (nudged(y, (0, 1), 1), h, c), False),
    ],
)
def test_unspecified_padding_frees_only_the_padded_positions(change, passes):
    assert verdict_of(change, RAGGED, padding="unspecified").passed == passes
    assert verdict_of(change, RAGGED).failed


def test_an_exception_leads_with_its_root_cause():
    from tests.unruly import raises

    fault = judge_here(raises, Case(layers=2)).fault
    assert (fault.exception, fault.message, fault.function) == ("KeyError", "'weight'", "_fail_deep")
    assert fault.raised_as == "RuntimeError: conversion failed [...]" and fault.stage == "convert"


@pytest.mark.parametrize(
    ("adapter", "remedy"),
    [
        (lambda model: None, "Return a function"),
        (lambda model: lambda x: None, "flat tuple"),
        (lambda model: lambda x: (x, (x, x)), "flat tuple"),
        (lambda model: lambda x: ["y", "h", "c"], "flat tuple"),
        (lambda model: lambda inputs: inputs, "Accept \\*\\*inputs"),
        (lambda model: __import__("no_such_converter"), "cannot import 'no_such_converter'"),
    ],
)
def test_a_mistake_in_the_adapter_is_an_error_at_its_line_and_no_finding(adapter, remedy):
    with pytest.raises(DifftestError, match=rf"test_judge.py:\d+: .*{remedy}"):
        judge_here(difftest.backend(adapter), Case())


def test_assert_matches_fails_with_the_values_and_never_passes_an_untested_case():
    difftest.assert_matches(with_faults(), CASE)
    with pytest.raises(AssertionError, match=r"(?s)wrong values in y, h_n and c_n.*expected .*actual"):
        difftest.assert_matches(with_faults("SecondBiasDropped"), CASE)
    with pytest.raises(difftest.Unsupported, match="supports only"):
        difftest.assert_matches(with_faults(), Case(cell="rnn_relu"))


CHAOTIC = Case(layers=3, input_size=2, hidden_size=32, steps=100, weight_scale=16.0)


@pytest.mark.parametrize(
    ("spoil", "status"),
    [
        (lambda y: y, "inconclusive"),
        (lambda y: y * np.nan, "failed"),
        (lambda y: y + np.inf, "failed"),
        (lambda y: y * 1e6, "failed"),
    ],
)
def test_chaos_excuses_only_what_rounding_can_give(spoil, status):
    backend = difftest.backend(name="toy")(lambda model: right(model, y=lambda y: spoil(-y)))
    assert judge_here(backend, CHAOTIC).status == status


@pytest.mark.parametrize(
    ("error_of", "status"),
    [
        (lambda case: 1.1e-5 if case.seed == 0 else 5e-6, "inconclusive"),
        (lambda case: 1.1e-5, "failed"),
        (lambda case: 1.1e-5 * case.steps**2 if case.seed == 0 else 0, "failed"),
    ],
    ids=["by chance", "on every seed", "growing"],
)
def test_an_error_just_past_the_tolerance_fails_only_if_it_repeats_or_grows(error_of, status):
    def adapter(model):
        return right(model, y=lambda y: y + np.float32(error_of(model.case)))

    assert judge_here(difftest.backend(adapter), Case()).status == status


def test_a_wrong_shape_does_not_make_the_other_outputs_wrong_in_their_second_reading():
    @difftest.backend(supports={"zero_lengths": [True]})
    def keeps_the_state(model):
        def run(x, lengths, h0, c0):
            return np.zeros(1, "float32"), h0, c0

        return run

    assert judge_here(keeps_the_state, Case(lengths=[0], initial_state="random")).outputs == ("y",)
