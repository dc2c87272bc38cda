"""The ONNX source, against the onnx package's own cases and against ONNX Runtime."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given

from benchmarks.agreement import tally
from difftest import Case, DifftestError, Model, Unsupported
from difftest.case import is_in_a_graph
from difftest.case.conditions import Condition, phrase
from difftest.network.layouts import in_gate_order
from difftest.network.reference import Reference
from difftest.network.rewrites import rewrites_of
from difftest.network.terms import arrays_of, output_ports
from difftest.strategies import cases
from tests.support import ROOT, difftest, difftest_json, everything_in, quick

pytestmark = pytest.mark.converter
STRIPPING = ROOT / "tests/sources/stripping.py"


def shipped_cases():
    from onnx.backend.test.case import node
    from onnx.backend.test.case.node import gru, lstm, rnn  # noqa: F401 (importing registers their cases)

    return [
        case for case in node._NodeTestCases if case.model.graph.node[0].op_type in ("LSTM", "GRU", "RNN")
    ]


def on_our_reference(node, feeds):
    from onnx.helper import get_attribute_value

    attributes = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
    assert set(attributes) <= {"hidden_size", "direction", "layout"}, "Teach this test the new attribute."
    batch_first, direction = attributes.get("layout"), attributes.get("direction", b"forward").decode()
    batch, steps = feeds["X"].shape[:2] if batch_first else feeds["X"].shape[1::-1]
    case = Case(
        cell=node.op_type.lower().replace("rnn", "rnn_tanh"),
        direction=direction,
        layout="batch_first" if batch_first else "time_major",
        steps=steps,
        batch=batch,
        input_size=feeds["X"].shape[2],
        hidden_size=attributes["hidden_size"],
        peepholes="P" in feeds,
        gru_reset="before" if node.op_type == "GRU" else "after",
    )
    gates, weights = {"LSTM": ("iofg", "ifgo"), "GRU": ("zrn", "rzn"), "RNN": ("g", "g")}[node.op_type], {}
    for side, suffix in enumerate(["_l0", "_l0_reverse"][: len(feeds["W"])]):
        parts = {"weight_ih": feeds["W"][side], "weight_hh": feeds["R"][side]}
        if "B" in feeds:
            parts["bias_ih"], parts["bias_hh"] = np.split(feeds["B"][side], 2)
        weights |= {name + suffix: in_gate_order(array, *gates) for name, array in parts.items()}
        if "P" in feeds:
            weights["peepholes" + suffix] = in_gate_order(feeds["P"][side], "iof", "ifo")
    names = {"X": "x", "sequence_lens": "lengths", "initial_h": "h0", "initial_c": "c0"}
    inputs = {names[name]: array for name, array in feeds.items() if name in names}
    return arrays_of(output_ports("onnx", case, Reference(case, weights)(inputs)))


def test_the_reference_agrees_with_every_case_that_onnx_ships():
    shipped = shipped_cases()
    assert len(shipped) >= 18
    for case in shipped:
        graph, ((inputs, outputs),) = case.model.graph, case.data_sets
        ours = on_our_reference(
            graph.node[0], dict(zip([one.name for one in graph.input], inputs, strict=True))
        )
        for port, expected in zip(graph.output, outputs, strict=True):
            np.testing.assert_allclose(ours[port.name], expected, 1e-5, 1e-6, err_msg=case.name)


def test_the_reference_agrees_with_onnx_runtime():
    counts = tally("onnx-to-onnxruntime", 200)
    assert counts["passed"] >= 190 and not counts["untraced"]


@quick(100)
@given(cases(source="onnx", **everything_in("onnx")))
def test_every_graph_is_valid_and_takes_the_example_inputs(case):
    import onnx

    model = Model(case, source="onnx")
    onnx.checker.check_model(model.onnx, full_check=True)
    graph = model.onnx.graph
    assert [port.name for port in graph.input] == list(model.example_inputs)
    assert len(graph.node) == 1 or case.layers > 1 or is_in_a_graph(case) or rewrites_of(case)
    for port in graph.input:
        dynamic = {
            at: one.dim_param for at, one in enumerate(port.type.tensor_type.shape.dim) if one.dim_param
        }
        assert dynamic == model.dynamic_axes.get(port.name, {})


def test_a_node_says_what_the_case_does():
    from onnx.helper import get_attribute_value

    case = Case(
        direction="bidirectional", layout="batch_first", bias=False, clip=3,
        peepholes=True, coupled_gates=True,
        activations="hard_sigmoid", activation_place="output", activation_parameters="varied",
        initial_state="random", given_states="c", returns="state", final_states="h",
    )  # fmt: skip
    (node,) = Model(case).onnx.graph.node
    assert (node.input, node.output) == (["X", "W", "R", "", "", "", "initial_c", "P"], ["", "Y_h"])
    assert {attribute.name: get_attribute_value(attribute) for attribute in node.attribute} == {
        "hidden_size": 1,
        "direction": b"bidirectional",
        "layout": 1,
        "clip": 3,
        "input_forget": 1,
        "activations": [b"Sigmoid", b"Tanh", b"HardSigmoid"] * 2,
        "activation_alpha": [0.625, 0.4375],
        "activation_beta": [0.375, 0.46875],
    }


def test_the_opset_is_an_option():
    assert Model(Case(), {"opset": 11}).onnx.opset_import[0].version == 11
    with pytest.raises(Unsupported, match="no layout=1 before opset 14"):
        _ = Model(Case(layout="batch_first"), {"opset": 11}).onnx
    with pytest.raises(DifftestError, match="Give it numbers from 7"):
        _ = Model(Case(), {"opset": "new"}).onnx


def fuzz(folder, adapter):
    flags = ("--seed", 0, "--max-cases", 100, "--workers", 1)
    return difftest_json("run", "-b", f"{STRIPPING}:{adapter}", *flags, cwd=folder)[1]["findings"]


@pytest.fixture(scope="module")
def usual_ids(tmp_path_factory):
    (refusal,) = fuzz(tmp_path_factory.mktemp("plain"), "nothing")
    assert refusal["case"] == {"layout": "batch_first"}
    return {refusal["id"]}


@pytest.mark.parametrize(
    ("part", "case", "trigger"),
    [
        ("clip", {"clip": 0.5}, "clip > 0"),
        pytest.param(
            "activations",
            {"activations": "relu"},
            "activations not in [default, tanh]",
            marks=pytest.mark.slow,
        ),
        pytest.param("peepholes", {"peepholes": True}, "peepholes = true", marks=pytest.mark.slow),
        pytest.param(
            "input_forget",
            {"steps": 2, "coupled_gates": True},
            "steps >= 2 and coupled_gates = true",
            marks=pytest.mark.slow,
        ),
        ("linear_before_reset", {"cell": "gru"}, "cell = gru and bias = true and gru_reset = after"),
    ],
)
def test_a_stripped_part_is_one_more_finding_that_names_it(tmp_path, usual_ids, part, case, trigger):
    findings = fuzz(tmp_path, part)
    (new,) = [finding for finding in findings if finding["id"] not in usual_ids]
    assert len(findings) == len(usual_ids) + 1
    conditions = [Condition(*(tuple(x) if isinstance(x, list) else x for x in one)) for one in new["trigger"]]
    assert (new["case"], phrase(conditions)) == (case, trigger)
    assert part in new["diagnosis"] and "ignored" in new["diagnosis"]


@pytest.mark.slow
def test_a_finding_is_shrunk_exported_and_baselined_without_pytorch(tmp_path):
    (tmp_path / "hidden/torch").mkdir(parents=True)
    (tmp_path / "hidden/torch/__init__.py").write_text("import os; os._exit(9)")
    (tmp_path / "case.json").write_text(
        Case(layers=2, steps=3, hidden_size=4, clip=0.7, peepholes=True).to_json()
    )
    how = {"cwd": tmp_path, "variables": {"PYTHONPATH": f"{tmp_path / 'hidden'}:{ROOT}"}}
    _, result = difftest_json("shrink", "case.json", "-b", "onnx-to-reference", **how)
    (finding,) = result["findings"]
    assert (finding["case"], finding["diagnosis"]) == ({"clip": 0.5}, "clip is ignored")
    assert difftest("export", finding["id"], **how).returncode == 0
    (folder,) = tmp_path.glob("reports/*")
    report = (folder / "report.md").read_text()
    assert report.startswith("# LSTM ignores clip in ReferenceEvaluator\n") and "torch" not in report.lower()
    assert "It happens when clip is set." in report and "ONNX Runtime" in report
    assert subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode == 1
    assert difftest("baseline", "add", finding["id"], **how).returncode == 0
    assert difftest("shrink", "case.json", "-b", "onnx-to-reference", **how).returncode == 0
