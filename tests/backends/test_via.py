"""--via: a real exporter in front of a backend that starts from ONNX."""

import subprocess
import sys

import pytest

import difftest
from difftest import Case
from difftest.backends.catalogue import listing_of, locate
from difftest.backends.specs import Command, label_of, split_via, with_via
from difftest.errors import BackendError, InvalidInput
from difftest.judging.assertion import judge_here
from difftest.settings import Settings
from difftest.worker.loader import load_backend
from tests.backends.expectations import PACKED, PLAIN, UNUSED_INPUT, changed, outcome
from tests.support import ROOT, difftest_json
from tests.support import difftest as command_line

COMMAND = Command.parse("./mine {model} {inputs} {outputs}").spec


@pytest.mark.parametrize("spec", ["onnx-to-mnn", "a+b/adapter.py:convert", COMMAND])
def test_the_exporter_is_a_part_of_the_spec(spec):
    (routed,) = Settings(backend=(spec,)).with_flags({"via": "dynamo"}).backend
    assert label_of(routed) == f"{label_of(spec)}+dynamo"
    assert split_via(routed) == (spec, "dynamo") and split_via(spec) == (spec, None)
    assert with_via(routed, "dynamo") == routed


def test_a_route_is_listed_with_the_packages_of_both_halves():
    assert {"MNN", "torch"} <= set(listing_of("onnx-to-mnn+dynamo").modules)


def test_bad_input_names_its_remedy():
    with pytest.raises(InvalidInput, match="Did you mean 'dynamo'"):
        Settings().with_flags({"backend": "onnx-to-mnn", "via": "dinamo"})
    with pytest.raises(InvalidInput, match="Name one with -b"):
        Settings().with_flags({"via": "dynamo"})
    with pytest.raises(InvalidInput, match="Leave out --via tf2onnx"):
        with_via("onnx-to-mnn+dynamo", "tf2onnx")
    with pytest.raises(BackendError, match="no exporter 'dinamo'"):
        locate("onnx-to-mnn+dinamo")


@pytest.mark.converter
def test_a_backend_from_pytorch_takes_no_graph():
    with pytest.raises(BackendError, match="torch starts from PyTorch"):
        load_backend("torch+torchscript")


@difftest.backend(source="onnx", supports={"cell": ["lstm"], "layout": ["time_major"], "steps": range(1, 9)})
def only_lstm(model):
    from difftest.backends.onnx_to_onnxruntime import start_session

    assert model.onnx.producer_name == "pytorch"
    return start_session(model.onnx.SerializeToString())


@pytest.mark.converter
def test_a_users_backend_gets_the_exporters_graphs_within_its_own_supports():
    routed = load_backend(f"{__name__}:only_lstm+torchscript")
    expected = {
        changed(PACKED, layout="batch_first"): "passed",  # the exporter transposes
        changed(PLAIN, cell="gru"): "unsupported",
        changed(PLAIN, steps=9): "unsupported",
        changed(PLAIN, form="loop"): "unsupported",
    }
    assert routed.name == "only_lstm+torchscript"
    assert {case: outcome(judge_here(routed, case)) for case in expected} == expected
    assert judge_here(load_backend("onnx-to-onnxruntime+torchscript"), UNUSED_INPUT).passed


def exporting(graph_text):
    """Its runtime is right whatever the graph says."""
    import onnx.parser

    from tests.trust.inline import right

    @difftest.stage("my exporter")
    def export():
        return onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["" : 18]> g (float[3] X) => {graph_text}'
        )

    return difftest.backend(lambda model: export() and right(model))


@pytest.mark.converter
@pytest.mark.parametrize(
    ("graph", "says"),
    [
        ("(float[1] Y) <int64[1] a = {0}, int64[1] b = {1}> { Y = Slice(X, a, b) }", None),
        ("(float[1] Y) <int64 a = {0}, int64 b = {1}> { Y = Slice(X, a, b) }", "Slice takes starts as a 1-D"),
        ("(float[0] Y) { a = Constant <value_int = 0> () Y = Slice(X, a, a) }", "it has rank 0"),
        ("(float[4] Y) { Y = Relu(X) }", "differ in dimension"),
    ],
)
def test_an_invalid_graph_is_the_exporters_fault_although_it_runs(graph, says):
    verdict = judge_here(exporting(graph), Case())
    assert verdict.passed if says is None else says in verdict.fault.message
    assert verdict.failed_in == (says and "my exporter")


@pytest.mark.slow
@pytest.mark.parametrize(
    "backend",
    [
        ["-b", "onnx-to-onnxruntime"],
        ["--command", f"{sys.executable} {ROOT}/tests/programs/runtime.py {{model}} {{inputs}} {{outputs}}"],
    ],
)
def test_the_exporter_gets_the_blame_for_its_own_bug_and_the_script_shows_it(tmp_path, backend):
    (tmp_path / "case.json").write_text(changed(PACKED, padding_value=-1).to_json())
    _, result = difftest_json("shrink", "case.json", *backend, "--via", "torchscript", cwd=tmp_path)
    (finding,) = result["findings"]
    assert finding["backend"].endswith("+torchscript") and ["padding_value", "==", -1] in finding["trigger"]
    command_line("export", "--max-time", 5, cwd=tmp_path)
    (report,) = tmp_path.glob("reports/*/report.md")
    assert "The exported graph is wrong" in report.read_text()
    assert subprocess.run([sys.executable, report.with_name("repro.py")], cwd=tmp_path).returncode == 1
