"""`difftest shrink MODEL`, and what becomes of the user's numbers afterwards."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

from difftest.usermodel.subgraph import minimized
from tests.models import graphs
from tests.models.support import compared, content_of, own_adapter, planted, shrunk
from tests.support import difftest, difftest_json

pytestmark = pytest.mark.converter
WEIGHTS = [*graphs.weights().values(), graphs.TRAINED]


def repro(folder):
    return subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode


def test_a_fault_in_the_layer_ends_as_an_ordinary_finding(tmp_path):
    model = graphs.saved(graphs.detector(in_a_branch=True), tmp_path)
    process, finding = shrunk(model, *planted("ignores_the_given_cell_state"), cwd=tmp_path)

    assert process.returncode == 1 and "piece" not in finding
    assert finding["case"] == {"initial_state": "random"}
    assert ["initial_state", "==", "random"] in finding["trigger"]
    assert graphs.holds_any(content_of(tmp_path / model), WEIGHTS)
    assert not graphs.holds_any(content_of(tmp_path / ".difftest"), WEIGHTS)


def test_a_fault_that_needs_one_trained_weight_keeps_just_that_and_keeps_it_private(tmp_path, private_root):
    def run(*arguments):
        return difftest(*arguments, cwd=tmp_path)

    model, backend = graphs.saved(graphs.with_the_trained_weight(), tmp_path), planted("spoils_one_weight")
    process, finding = shrunk(model, *backend, cwd=tmp_path)
    private = private_root / (tmp_path / ".difftest" / "piece-folder.txt").read_text().strip() / finding["id"]
    kept = np.concatenate([array.ravel() for array in np.load(private / "numbers.npz").values()])

    assert process.returncode == 1 and finding["case"] == {}
    assert "1 of your numbers, in weight_ih_l0" in process.stdout
    assert list(kept[~np.isnan(kept)]) == [graphs.TRAINED]
    assert run("replay").returncode == 1

    added = run("baseline", "add")
    assert added.returncode == 2 and "a baseline never holds" in added.stderr
    run("merge", ".difftest", "--state", "merged")
    run("report", "--html", "report.html", "--junit", "junit.xml", "--markdown", "summary.md")
    assert "--include-numbers" in run("export").stdout
    (report,) = (tmp_path / "reports").iterdir()
    public = ("result.json", ".difftest", "merged", "report.html", "junit.xml", "reports")
    assert all(finding["id"].encode() in content_of(tmp_path / name) for name in public)
    assert not graphs.holds_any(content_of(*(tmp_path / name for name in public)), WEIGHTS)
    assert run("replay", finding["id"], "--state", "merged", *backend).returncode == repro(report) == 2

    run("export", "--include-numbers")
    assert graphs.holds_any(content_of(report), [graphs.TRAINED]) and repro(report) == 1
    assert not graphs.holds_any(content_of(report), WEIGHTS[:-1])
    run("export")
    assert not graphs.holds_any(content_of(report), WEIGHTS)


def test_a_finding_with_a_piece_excuses_nothing_and_can_be_fixed(tmp_path):
    def adapter(fault):
        return own_adapter(tmp_path, f"{fault}(model)")

    def fuzzed(fault):
        arguments = *adapter(fault), "--max-cases", 6, "--seed", 0, "--where", "cell = lstm and bias"
        return difftest_json("run", *arguments, cwd=tmp_path, variables={"PYTHONDONTWRITEBYTECODE": "1"})[1]

    _, own = shrunk(graphs.saved(graphs.detector(), tmp_path), *adapter("flips_the_kernel"), cwd=tmp_path)
    assert [(one["id"], one["status"]) for one in fuzzed("flips_the_kernel")["findings"]] == [
        (own["id"], "still failing")
    ]
    later = fuzzed("drops_the_bias")
    assert [one["id"] for one in later["fixed"]] == [own["id"]]
    assert [one["status"] for one in later["findings"]] == ["new"]


@pytest.mark.parametrize(
    ("fault", "operators"),
    [
        ("fuses_badly", ["Conv", "Softsign"]),
        pytest.param("raises_on_softsign", ["Softsign"], marks=pytest.mark.slow),
    ],
)
def test_a_fault_outside_the_layer_ends_as_the_smallest_subgraph(tmp_path, fault, operators):
    process, finding = shrunk(graphs.saved(graphs.detector(), tmp_path), *planted(fault), cwd=tmp_path)
    assert process.returncode == 1 and f"smallest failing subgraph: {', '.join(operators)}" in process.stdout
    assert finding["piece"] == {"source": "onnx", "graph": ", ".join(operators), "private": ""}

    assert difftest("export", cwd=tmp_path).returncode == 0
    (report,) = (tmp_path / "reports").iterdir()
    graph, content = onnx.load(report / "model.onnx").graph, content_of(report)
    assert [node.op_type for node in graph.node] == operators
    assert sum(np.prod(tensor.dims) for tensor in graph.initializer) <= 3
    assert not graphs.holds_any(content, WEIGHTS) and b"squash" not in content and b"secret" not in content
    assert repro(report) == 1


@pytest.mark.slow
def test_a_subgraph_of_a_real_runtime_gets_a_script_without_difftest(tmp_path):
    node = onnx.helper.make_node("Conv", ["x", "kernel"], ["y"])
    ports = [graphs.port("x", [1, 6, 5])], [graphs.port("y", [1, 6, 3])]
    model = graphs.saved(graphs.model_of([node], *ports, {"kernel": graphs.weights()["kernel"]}), tmp_path)
    _, finding = shrunk(model, "-b", "onnx-to-mnn", cwd=tmp_path)  # it adds an axis to a convolution's result
    difftest("export", cwd=tmp_path)
    (report,) = (tmp_path / "reports").iterdir()
    assert finding["kind"] == "shape"
    assert "difftest" not in (report / "repro.py").read_text() and repro(report) == 1


@pytest.mark.slow
def test_a_report_with_a_piece_is_a_regression_test(tmp_path):
    adapter = own_adapter(tmp_path, "flips_the_kernel(model)")
    shrunk(graphs.saved(graphs.detector(), tmp_path), *adapter, cwd=tmp_path)
    difftest("export", cwd=tmp_path)
    (tmp_path / "test_mine.py").write_text(
        "import difftest\nfrom adapter import mine\ntest_mine = difftest.suite(mine, regressions='reports')\n"
    )

    def status():
        command = [sys.executable, "-B", "-m", "pytest", "-k", "regression"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    assert status() == 1
    own_adapter(tmp_path, "correct(model)")
    assert status() == 0


@pytest.mark.parametrize(
    "attributes",
    [
        {"value_floats": [0.3, 0.7]},
        {"value_float": 0.3},
        {"value": onnx.numpy_helper.from_array(np.float32([0.3, 0.7]))},
    ],
)
def test_a_number_in_an_attribute_is_swapped_or_else_counts_as_private(attributes):
    nodes = [
        onnx.helper.make_node("Constant", [], ["bias"], **attributes),
        onnx.helper.make_node("Add", ["x", "bias"], ["y"]),
    ]
    model = graphs.model_of(nodes, [graphs.port("x", [2])], [graphs.port("y", [2])], {})

    def holds_it(cut, calls):
        return np.float32(0.3).tobytes() in cut.SerializeToString()

    free, bound = (
        minimized(model, [{"x": np.float32([0.1, 0.9])}], fails) for fails in (lambda *cut: True, holds_it)
    )
    assert (free.private, holds_it(free.model, free.calls)) == ("", False)
    assert (bound.private, holds_it(bound.model, bound.calls)) == ("1 of your numbers", True)


def test_a_cut_that_fails_in_another_way_is_no_reduction(tmp_path):
    """tract rejects an `If` whose branches differ in rank, and a cut that declares a value wrongly."""

    def branch(node, shape):
        return onnx.helper.make_graph([node], node.op_type, [], [graphs.port(node.output[0], shape)])

    node = onnx.helper.make_node
    nodes = [
        node("Shape", ["x"], ["sizes"]),
        node("Gather", ["sizes", "first"], ["rows"]),
        node("Equal", ["rows", "single"], ["is_single"]),
        node(
            "If",
            ["is_single"],
            ["chosen"],
            then_branch=branch(node("Unsqueeze", ["x", "axes"], ["wider"]), [1, "batch", "width"]),
            else_branch=branch(node("Identity", ["x"], ["same"]), ["batch", "width"]),
        ),
        node("ReduceSum", ["chosen"], ["y"], keepdims=0),
    ]
    ports = [graphs.port("x", ["batch", "width"])], [graphs.port("y", [])]
    model = graphs.model_of(nodes, *ports, {"first": 0, "single": 1, "axes": [0]})
    arguments = graphs.saved(model, tmp_path), "-b", "onnx-to-tract"
    whole, (_, finding) = (
        compared(*arguments, cwd=tmp_path)[1]["onnx-to-tract"],
        shrunk(*arguments, cwd=tmp_path),
    )

    def last_line(verdict):
        return re.sub(r"batch|width|size\d", "", verdict["fault"]["message"].strip().splitlines()[-1])

    assert "If" in finding["piece"]["graph"].split(", ")
    assert last_line(finding["verdict"]) == last_line(whole)


def test_the_attributes_that_a_failure_needs_are_named_and_its_sizes_cut(tmp_path):
    """OpenCV cannot load both directions' activations. No case has this mix of them."""
    model = graphs.around_an_lstm(direction="bidirectional", activations=["Tanh", "Sigmoid", "Tanh"] * 2)
    _, finding = shrunk(graphs.saved(model, tmp_path), "-b", "onnx-to-opencv", cwd=tmp_path)
    (layer,) = onnx.load(tmp_path / ".difftest" / "pieces" / finding["id"] / "model.onnx").graph.node
    assert finding["piece"]["graph"] == "LSTM with activations and direction"
    assert onnx.helper.get_node_attr_value(layer, "hidden_size") == 1


@pytest.mark.slow
def test_a_spelling_that_a_failure_needs_stays_in_its_case(tmp_path):
    model = graphs.around_an_lstm(direction="bidirectional", activations=["Sigmoid", "Tanh", "Tanh"] * 2)
    _, finding = shrunk(graphs.saved(model, tmp_path), "-b", "onnx-to-opencv", cwd=tmp_path)
    assert finding["case"] == {"direction": "bidirectional", "written_defaults": "activations"}


def test_a_model_that_passes_gives_no_finding(tmp_path):
    process = difftest("shrink", graphs.saved(graphs.detector(), tmp_path), *planted("correct"), cwd=tmp_path)
    assert process.returncode == 0 and "nothing to reduce" in process.stdout
