"""Each rewrite keeps a graph's meaning, and nobody gets a new kind of model without asking."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import difftest
from difftest import Case, Model
from difftest.case.axes import AXES, SPELLINGS
from difftest.case.sources import WRITTEN_OUT
from difftest.case.space import Space
from difftest.network.rewrites import REWRITES
from difftest.strategies import cases
from difftest.worker.validity import check_graph
from tests.support import everything_in, quick

SMALL = {name: range(1, 4) for name in ("layers", "steps", "batch", "input_size", "hidden_size")}
# ONNX Runtime takes an omitted alpha as 0, and has no float64 for most activations.
SOUND = {"activation_parameters": ["usual", "varied"], "dtype": ["float32"], "precision": ["full"]}
SUPPORTS = {**everything_in("onnx"), **SOUND, **SMALL}


@difftest.backend(source="onnx", supports=SUPPORTS)
def runtime(model):
    """ONNX Runtime needs hidden_size, and onnx.reference ignores most other attributes."""
    from onnx.reference import ReferenceEvaluator

    from difftest.backends.onnx_to_onnxruntime import start_session

    check_graph(graph := model.onnx.SerializeToString())
    if model.case.omits_hidden_size:
        return lambda **inputs: ReferenceEvaluator(graph).run(None, inputs)
    return start_session(graph, optimize=False)


def cases_with(axis, value):
    if axis == "omits_hidden_size":
        plain = {"activations": "default", "clip": 0, "masking": "none", "coupled_gates": False}
        return cases(runtime, omits_hidden_size=True, **plain, cell=["lstm", "rnn_tanh"], wiring="plain")
    fused = {} if axis == "form" else {"form": "fused", "layout": "time_major"}
    return cases(runtime, omits_hidden_size=False, **fused, **{axis: value})


def holds_its_meaning(axis, value, examples):
    @quick(examples)
    @given(st.lists(cases_with(axis, value), min_size=3, max_size=3))
    def agrees(some):
        for case in some:
            difftest.assert_matches(runtime, case)

    agrees()


@pytest.mark.converter
@pytest.mark.parametrize("examples", [4, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("axis", "value"), [*REWRITES, ("states_as", "constants"), ("lengths_as", "constant")]
)
def test_a_rewritten_graph_is_valid_and_agrees_with_the_reference(axis, value, examples):
    holds_its_meaning(axis, value, examples)


def node_of(**fields):
    from onnx.helper import get_attribute_value

    graph = Model(Case(steps=2, **fields)).onnx.graph
    attributes = {one.name: get_attribute_value(one) for one in graph.node[-1].attribute}
    return [node.op_type for node in graph.node], attributes, [port.name for port in graph.input]


@pytest.mark.converter
def test_a_rewrite_writes_what_its_axis_says():
    assert node_of(written_defaults="all", omits_hidden_size=True)[1] == {
        "activations": [b"Sigmoid", b"Tanh", b"Tanh"],
        "direction": b"forward",
        "layout": 0,
        "input_forget": 0,
    }
    constant = node_of(initial_state="random", states_as="constants", lengths=[1], lengths_as="constant")
    assert (constant[0], constant[2]) == (["LSTM"], ["X"])
    assert "Expand" in node_of(initial_state="zeros", states_as="computed")[0]
    assert "Sub" in node_of(lengths=[1], lengths_as="computed")[0]
    assert node_of(weights_from="constant_nodes")[0] == ["Constant"] * 3 + ["LSTM"]
    assert node_of(weights_from="slices")[0] == ["Slice", "Slice", "Concat", "LSTM"]
    for form, operator in zip(WRITTEN_OUT, ("Scan", "Loop", "Gemm"), strict=True):
        assert operator in (operators := node_of(form=form)[0]) and "LSTM" not in operators


@pytest.mark.converter
@pytest.mark.parametrize(
    ("fields", "digest"),
    [
        (
            {
                "layers": 2,
                "direction": "bidirectional",
                "steps": 3,
                "batch": 2,
                "lengths": [3, 1],
                "initial_state": "random",
            },
            "72c76c32a3ba",
        ),
        (
            {
                "cell": "gru",
                "layout": "batch_first",
                "wiring": "branch",
                "head": "final_states",
                "weights_as": "inputs",
            },
            "4039c429682d",
        ),
    ],
)
def test_a_stored_case_keeps_its_exact_graph(fields, digest):
    assert hashlib.sha256(Model(Case(**fields)).onnx.SerializeToString()).hexdigest()[:12] == digest


def varied_in(supports, source):
    space = Space.supporting(supports, source=source)
    return {name for name in AXES if space.values(name)[1:]}


def test_the_spellings_are_standard_for_onnx_and_one_entry_turns_them_off():
    assert varied_in({}, "onnx") - varied_in({"spellings": False}, "onnx") == set(SPELLINGS) - {
        "omits_hidden_size"
    }
    kept = varied_in({"spellings": False, "states_as": ["inputs", "constants"]}, "onnx")
    assert kept & set(SPELLINGS) == {"states_as"}


@pytest.mark.parametrize("source", ["pytorch", "keras", "onnx"])
def test_the_other_new_kinds_of_model_come_only_on_request(source):
    on_request = {"form", "dtype", "precision", "stateful_with", "padding_value", "idle_setting"}
    assert varied_in({}, source).isdisjoint(on_request if source == "onnx" else {*on_request, *SPELLINGS})


@pytest.mark.parametrize(
    "fields", [{"initial_state": "random"}, {"batch": 2, "traced_at": {"steps": 1, "batch": 3}}]
)
def test_a_stateful_layer_gets_no_given_state_or_free_batch_unasked(fields):
    with pytest.raises(difftest.DifftestError, match="stateful"):
        Case(stateful=True, **fields)
