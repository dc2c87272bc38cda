"""What a verdict of `compare` has exercised, and what it says of that."""

import pytest
from onnx.helper import make_node

from difftest import backend
from difftest.errors import DifftestError
from tests.models import graphs
from tests.models.support import MODULES, compared, planted
from tests.support import difftest, difftest_json

pytestmark = [pytest.mark.converter, pytest.mark.usefixtures("warm_workers")]


def strided(channels):
    nodes = [
        make_node("Conv", ["audio", "kernel"], ["convolved"], strides=[320]),
        make_node("Transpose", ["convolved"], ["frames"], perm=[2, 0, 1]),
        make_node("LSTM", ["frames", "W", "R"], ["y"], hidden_size=graphs.UNITS, direction="reverse"),
    ]
    ports = (
        [graphs.port("audio", ["n", channels, "samples"])],
        [graphs.port("y", [None, 1, "n", graphs.UNITS])],
    )
    weights = graphs.weights()
    return graphs.model_of(
        nodes, *ports, {"kernel": weights["kernel"][:, :1], "W": weights["W"], "R": weights["R"]}
    )


@pytest.mark.parametrize("channels", [1, "channels"])
def test_a_layer_behind_a_large_stride_gets_several_steps(tmp_path, channels):
    model = graphs.saved(strided(channels), tmp_path)
    _, verdicts = compared(model, *planted("never_reverses", "correct"), cwd=tmp_path)
    assert verdicts["never_reverses"]["status"] == "failed"
    covered = verdicts["correct"]["covered"]
    assert min(covered["steps"]) >= 8 and len(covered["steps"]) == 2 and covered["batch"] == [1, 3]


def test_each_free_axis_is_varied_and_the_verdict_names_what_was_left(tmp_path):
    model = graphs.saved(graphs.detector(in_a_branch=True), tmp_path)
    process, verdicts = compared(
        model, *planted("wrong_for_one_row"), "-b", "onnx-to-reference", cwd=tmp_path
    )
    passed = verdicts["onnx-to-reference"]

    assert (
        verdicts["wrong_for_one_row"]["status"] == "failed"
        and "it fails with: audio [1, 6, 5]" in process.stdout
    )
    assert f"in {passed['difference_in']}" in process.stdout and passed["difference_in"] in (
        "scores",
        "hn",
        "cn",
    )
    assert "only 5 steps; batch size 1 and 3; no padding" in process.stdout
    assert "branches: 1 of 2; not else_branch" in process.stdout


def test_a_module_is_said_to_be_tried_at_one_length(tmp_path):
    process, verdicts = compared(
        f"{MODULES}:looping", "-b", "onnxruntime", "--option=dynamo=false", cwd=tmp_path
    )
    assert verdicts["onnxruntime"]["status"] == "passed"
    assert "only x [10, 2, 4]" in process.stdout and "no other size or branch was tried" in process.stdout


def test_an_option_is_also_tried_as_its_library_sets_it_and_can_be_chosen(tmp_path):
    arguments = graphs.saved(graphs.detector(), tmp_path), *planted("folds_badly")
    process, verdicts = compared(*arguments, cwd=tmp_path)
    assert (process.returncode, verdicts["folds_badly"]["options"]) == (1, {"fold": True, "fuse": False})
    assert "With fold=false the verdict is passed" in process.stdout

    process, _ = compared(*arguments, "--option", "fold=false", cwd=tmp_path)
    assert process.returncode == 0 and "not tried: fold=true, fuse=true" in process.stdout
    for text, remedy in {"fold": "NAME=VALUE", "flod=true": "Did you mean 'fold'", "fold=2": "true"}.items():
        process = difftest("compare", *arguments, "--option", text, cwd=tmp_path)
        assert process.returncode == 2 and remedy in process.stderr


@pytest.mark.slow
def test_pytorchs_exporter_is_tried_as_it_comes(tmp_path):
    _, verdicts = compared(f"{MODULES}:per_step", "-b", "onnxruntime", cwd=tmp_path)
    assert [one["dynamo"] for one in verdicts["onnxruntime"]["covered"]["options"]] == [False, True]


def test_a_missing_environment_stops_no_other_backend(tmp_path):
    arguments = graphs.saved(graphs.detector(), tmp_path), "-b", "onnx-to-litert", *planted("correct")
    variables = {"DIFFTEST_CACHE_DIR": str(tmp_path / "cache")}
    process, result = difftest_json("compare", *arguments, cwd=tmp_path, variables=variables)
    assert [(one["backend"], one["status"]) for one in result["verdicts"]] == [("correct", "passed")]
    assert process.returncode == 2 and "difftest env create onnx2tf" in process.stderr


@pytest.mark.parametrize(
    ("given", "remedy"),
    [({"flod": True}, "Did you mean 'fold'"), ({"fold": 2}, "true"), (["fold"], "must be a dict")],
)
def test_a_librarys_default_is_one_of_the_options(given, remedy):
    with pytest.raises(DifftestError, match=remedy):
        backend(options={"fold": [False, True]}, library_defaults=given)
