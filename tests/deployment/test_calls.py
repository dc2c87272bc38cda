import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

import difftest
from benchmarks.deployed_port import DeployedPort
from difftest import Case
from difftest.case.calls import as_called, call_names
from difftest.case.rows import TRAITS, live_rows
from difftest.errors import InvalidInput
from difftest.judging.assertion import judge_here
from difftest.judging.wording import symptom
from difftest.network import data
from difftest.network.reference import Reference
from difftest.strategies import cases
from tests.support import EVERYTHING, quick
from tests.trust.inline import Converter, negated_where, right, triggers

STREAMED = Case(steps=3, batch=2, layers=2, initial_state="random", later_calls="streamed", calls=4)


def judged(adapter, case):
    return judge_here(difftest.backend(supports=DeployedPort.supports)(adapter), case)


def recording(calls):
    def adapter(model):
        port = DeployedPort(model)
        return lambda **inputs: calls.append((inputs, port(**inputs))) or calls[-1][1]

    return adapter


@quick(150)
@given(cases(**{**EVERYTHING, "later_calls": "varied", "zero_lengths": [False, True], "calls": [5]}))
def test_a_varied_call_has_nothing_that_the_backend_may_not_support(case):
    for called in (as_called(case, which) for which in call_names(case)):
        assert (called.dynamic_steps, called.dynamic_batch) == (case.dynamic_steps, case.dynamic_batch)
        assert called.steps == case.steps or case.dynamic_steps
        assert called.batch == case.batch or case.dynamic_batch
        assert called.short_rows <= case.short_rows
        for trait in (TRAITS["gaps"], TRAITS["empty_rows"]):
            assert trait.holds(live_rows(called)) <= trait.holds(live_rows(case))


def test_varied_calls_differ_in_lengths_and_in_dynamic_sizes():
    case = Case(steps=6, batch=2, lengths=[6, 4], traced_at={"steps": 2, "batch": 2}, calls=4)
    assert judged(recording(calls := []), replace(case, later_calls="varied")).passed
    assert [len(inputs["x"]) for inputs, _ in calls] == [6, 2, 6, 4]
    assert len({tuple(inputs["lengths"]) for inputs, _ in calls}) == 4


def test_a_stream_gets_its_own_states_back_and_must_equal_the_whole():
    calls = []
    assert judged(recording(calls), STREAMED).passed
    for (_, (_, h, c)), (inputs, _) in itertools.pairwise(calls):
        assert np.array_equal(inputs["h0"], h) and np.array_equal(inputs["c0"], c)
    reference = Reference(STREAMED, data.weights(STREAMED))
    whole = reference({**calls[0][0], "x": np.concatenate([inputs["x"] for inputs, _ in calls])})
    last = reference(data.inputs(STREAMED, "call 4"))
    np.testing.assert_allclose(last["y"], whole["y"][-3:], atol=1e-14)
    np.testing.assert_allclose(last["c_n"], whole["c_n"], atol=1e-14)


def test_states_of_the_wrong_shape_are_reported_and_not_fed_back():
    verdict = judged(lambda model: right(model, h_n=lambda h: h[0]), STREAMED)
    assert (verdict.kind, verdict.calls) == ("shape", ("first",))


def test_a_runtime_may_reuse_its_output_buffers():
    def adapter(model):
        port, buffers = DeployedPort(model), []

        def run(**inputs):
            for buffer in buffers:
                buffer.fill(np.nan)
            buffers[:] = port(**inputs)
            return buffers

        return run

    assert judged(adapter, STREAMED).passed


@pytest.mark.parametrize("name", ["x", "lengths", "c0"])
def test_writing_to_any_input_is_a_failure_that_names_it(name):
    def adapter(model):
        def run(**inputs):
            outputs = right(model)(**inputs)
            inputs[name].flat[-1] += 1
            return outputs

        return run

    verdict = judged(adapter, replace(STREAMED, lengths=[3, 2]))
    assert (verdict.kind, verdict.fault.message) == ("overwrite", f"The call wrote to its input {name}.")


def test_a_late_failure_names_its_call():
    def adapter(model):
        signs = iter([1, 1, -1, 1])
        return right(model, y=lambda y: y * next(signs))

    assert symptom(judged(adapter, Case(calls=4))) == "call 3 gives wrong y"


def test_rows_that_the_adapter_declines_are_no_failure_in_a_later_call():
    def adapter(model):
        if len(set(model.case.lengths)) > 1:
            raise difftest.Unsupported("one length only")
        return lambda x, lengths: right(model)(x=x)

    assert (
        judged(adapter, Case(steps=2, batch=2, lengths=[2, 2], later_calls="varied")).status == "unsupported"
    )


def test_a_bug_that_only_a_later_calls_rows_meet_is_the_same_bug(tmp_path):
    converter = Converter(tmp_path)
    converter.adapter = lambda model: lambda lengths=None, **inputs: right(model)(**inputs)
    (tmp_path / "case.json").write_text(
        Case(steps=2, batch=2, lengths=[2, 2], later_calls="varied").to_json()
    )
    (finding,) = converter.json("shrink", "case.json", "-b", "toy.py:toy")["findings"]
    assert finding["case"] == {"steps": 2, "lengths": [1]}
    assert len(converter.run("--where", "later_calls = varied")["findings"]) == 1


def test_a_trigger_names_no_data_or_calls_that_the_bug_does_not_need(tmp_path):
    converter = Converter(tmp_path)
    converter.adapter = negated_where(lambda case: case.layers > 1)
    assert triggers(converter.run("--where", "frames != plain and calls >= 3")) == {"layers >= 2"}


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        ({"calls": 1}, "2 or more"),
        ({"calls": 10**6}, "Use fewer"),
        ({"later_calls": "streamed"}, "initial_state != none"),
        ({"dtype": "bfloat16"}, "Give that value to precision"),
    ],
)
def test_a_bad_value_names_its_remedy(fields, remedy):
    with pytest.raises(InvalidInput, match=remedy):
        Case(**fields)
