"""`difftest compare` and `difftest inspect`, on ONNX files and planted faults."""

import numpy as np
import pytest
from onnx import helper

from tests.models import graphs
from tests.models.support import CARRY, compared, planted
from tests.support import ROOT, difftest_json

pytestmark = pytest.mark.converter


def summary(verdict):
    return verdict["status"], verdict["cause"], verdict["first_wrong"] and verdict["first_wrong"]["name"]


def test_it_names_the_first_wrong_layer_and_tells_bugs_from_precision(tmp_path):
    expected = {
        "correct": ("passed", None, None),
        "drops_the_bias": ("failed", "bug", "memory_usual"),
        "flips_the_kernel": ("failed", "bug", "front"),
        "slightly_scaled": ("failed", "bug", "memory_usual"),  # smaller than the error of bfloat16
        "in_bfloat16": ("failed", "lowered precision", "front"),
        "declares_bfloat16": ("passed", None, None),
        "lacks_softsign": ("unsupported", None, None),
    }
    model = graphs.saved(graphs.detector(in_a_branch=True), tmp_path)
    before = (tmp_path / model).read_bytes()
    process, verdicts = compared(model, *planted(*expected), *CARRY, "--chunks", 20, cwd=tmp_path)

    assert {name: summary(verdict) for name, verdict in verdicts.items()} == expected
    assert verdicts["slightly_scaled"]["difference"] < verdicts["in_bfloat16"]["difference"]
    assert verdicts["in_bfloat16"]["precision"] == "bfloat16"
    assert verdicts["drops_the_bias"]["first_wrong"]["case"]["hidden_size"] == graphs.UNITS
    assert process.returncode == 2
    assert (tmp_path / model).read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {model, "result.json"}


def test_faults_that_need_a_carried_state_or_many_calls(tmp_path):
    model = graphs.saved(graphs.detector(), tmp_path)
    np.savez(tmp_path / "stream.npz", audio=np.random.default_rng(0).normal(size=(12, 2, 6, 5)).astype("f4"))
    backends = planted("ignores_the_given_cell_state", "wears_out")
    process, verdicts = compared(model, *backends, *CARRY, "--inputs", "stream.npz", cwd=tmp_path)

    assert process.returncode == 1 and "12 calls on your inputs" in process.stdout
    assert {name: len(verdict["calls"]) for name, verdict in verdicts.items()} == {
        "ignores_the_given_cell_state": 2,
        "wears_out": 9,
    }
    assert verdicts["wears_out"]["first_wrong"]["case"]["calls"] == 9


@pytest.mark.slow
def test_the_format_of_the_rounding_is_told_from_its_size(tmp_path):
    model = graphs.saved(graphs.detector(), tmp_path)
    _, verdicts = compared(model, *planted("in_bfloat16", "in_float16", "rounds_coarsely"), cwd=tmp_path)
    assert [(one["status"], one["precision"], len(one["remarks"])) for one in verdicts.values()] == [
        ("failed", "bfloat16", 0),
        ("failed", "float16", 0),
        ("passed", None, 1),
    ]


def test_a_difference_that_the_model_undoes_is_not_blamed(tmp_path):
    model = graphs.detector()
    sorting = [
        helper.make_node("TopK", ["priorities", "count"], ["top", "order"], "sorting"),
        helper.make_node("Gather", ["priorities", "order"], ["sorted"]),
        helper.make_node("Mul", ["scores", "sorted"], ["weighted"]),
    ]
    nodes = [sorting[0], *model.graph.node, *sorting[1:]]
    inputs = [*model.graph.input, graphs.port("priorities", [5])]
    constants = graphs.weights() | {"count": np.int64([5])}
    tied = graphs.model_of(nodes, inputs, [graphs.port("weighted", [5, 1, "batch", 5])], constants)
    state = np.zeros((1, 2, graphs.UNITS), "f4")
    np.savez(
        tmp_path / "in.npz", audio=np.ones((2, 6, 5), "f4"), h=state, c=state, priorities=np.ones(5, "f4")
    )
    arguments = graphs.saved(tied, tmp_path), "--inputs", "in.npz", *planted("also_sorts_ties_backwards")
    _, verdicts = compared(*arguments, cwd=tmp_path)
    assert summary(verdicts["also_sorts_ties_backwards"]) == ("failed", "bug", "memory")


def test_the_reference_says_which_side_is_wrong(tmp_path):
    model, wrong = graphs.saved(graphs.detector(), tmp_path), planted("drops_the_bias")
    process, verdicts = compared(model, *planted("correct"), *wrong, "--against", wrong[1], cwd=tmp_path)

    assert verdicts["correct"]["status"] == "inconclusive"
    assert "that is the side which gets memory wrong" in verdicts["correct"]["reason"]
    assert summary(verdicts["drops_the_bias"]) == ("failed", "bug", "memory")  # though the two sides agree
    assert process.returncode == 2


@pytest.mark.slow
def test_rounding_is_no_bug(tmp_path):
    """A cell that only adds up, where a sigmoid never reaches 1; and a sum whose terms cancel."""
    constants = graphs.weights()
    constants["B"][0, : 4 * graphs.UNITS] = 30
    counting = graphs.saved(graphs.detector(constants), tmp_path)
    process, _ = compared(counting, "-b", "onnx-to-tract", "-b", "onnx-to-openvino", *CARRY, cwd=tmp_path)
    assert process.returncode == 0, process.stdout

    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"]), helper.make_node("Mul", ["y", "gain"], ["z"])]
    row = np.random.default_rng(0).normal(size=200).astype("f4")
    cancelling = {"w": np.concatenate([row, -row[::-1]])[:, None], "gain": np.float32(1000.1)}
    model = graphs.model_of(nodes, [graphs.port("x", [1, 400])], [graphs.port("z", [1, 1])], cancelling)
    np.savez(tmp_path / "inputs.npz", x=np.full((1, 400), 0.7, "f4"))
    arguments = graphs.saved(model, tmp_path), "--inputs", "inputs.npz", "-b", "onnx-to-reference"
    _, verdicts = compared(*arguments, cwd=tmp_path)
    assert verdicts["onnx-to-reference"]["difference"] > 1e-4
    assert verdicts["onnx-to-reference"]["status"] != "failed"


def test_inspect_lists_each_branch_and_the_known_bugs_that_would_hit_it(tmp_path):
    (tmp_path / "difftest-baseline.toml").write_text(
        "\n".join(
            f'[[bug]]\nid = "{name}"\nbackend = "{backend}"\ncase = {{}}\n'
            f'symptoms = ["value: y"]\ntrigger = {trigger}'
            for name, backend, trigger in [
                ("sure", "mine", ["hidden_size >= 12", "initial_state == random"]),
                ("with_more_rows", "onnx-to-tract", ["batch >= 9"]),
                ("with_more_steps", "mine", ["steps >= 9"]),
                ("other_cell", "mine", ["cell == gru"]),
                ("other_format", "tvm", []),
            ]
        )
    )
    model = graphs.saved(graphs.detector(in_a_branch=True), tmp_path)
    process, result = difftest_json("inspect", model, "--reports", ROOT / "reports", cwd=tmp_path)
    layers = {layer["name"]: layer for layer in result["layers"]}

    assert process.returncode == 0 and set(layers) == {"memory_usual", "memory_other"}
    assert layers["memory_usual"]["case"] == {
        "input_size": 6,
        "hidden_size": 12,
        "steps": 5,
        "batch": 3,
        "initial_state": "random",
        "traced_at": {"steps": 5, "batch": 2},
    }
    hits = {one["id"]: (one["provided"], one["route"]) for one in layers["memory_usual"]["findings"]}
    assert {name: hits.get(name) for name in ("sure", "with_more_rows", "with_more_steps", "other_cell")} == {
        "sure": ([], "same format"),
        "with_more_rows": ([["batch", ">=", 9]], "same format"),
        "with_more_steps": None,  # the model fixes them
        "other_cell": None,
    }
    assert hits["other_format"][1] == hits["d10c0c39"][1] == "other format"
    assert "hit by   sure" in process.stdout and "hit by   other_format" not in process.stdout


def test_inspect_takes_the_default_that_the_schema_gives_an_rnn(tmp_path):
    node = helper.make_node("RNN", ["x", "W", "R"], ["y"], hidden_size=2, activations=["Tanh", "Tanh"])
    ports = [graphs.port("x", [5, 1, 2])], [graphs.port("y", [5, 1, 1, 2])]
    model = graphs.model_of([node], *ports, dict.fromkeys("WR", np.ones((1, 2, 2), "f4")))
    _, result = difftest_json("inspect", graphs.saved(model, tmp_path), cwd=tmp_path)
    assert [(one["kind"], one["case"]["cell"]) for one in result["layers"]] == [("RNN", "rnn_tanh")]
