"""`difftest fix`, on planted faults."""

import json
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from difftest.modelfiles.onnx_file import inputs_of
from difftest.usermodel.narrowing import read_narrowing
from difftest.usermodel.workaround_search import WorkaroundSearch
from tests.models import graphs
from tests.models import planted as faults
from tests.models.support import CARRY, planted, refusal
from tests.support import difftest, difftest_json

pytestmark = pytest.mark.converter
OUT = "--out", "fixed.onnx"


def fix(folder, model, fault, *flags):
    name = graphs.saved(model, folder)
    process, result = difftest_json("fix", name, *planted(fault), *OUT, *flags, cwd=folder)
    assert (folder / name).read_bytes() == model.SerializeToString()
    assert (folder / "fixed.onnx").exists() == (result["status"] == "fixed")
    return process, result


@pytest.mark.parametrize(
    ("model", "fault", "rewrites"),
    [
        (graphs.encoder("bidirectional", opset=11), "ignores_lengths", ["mask-padding"]),
        (graphs.encoder("bidirectional"), "has_two_faults", ["split-directions", "reverse-input"]),
    ],
)
def test_the_fewest_rewrites_cure_it_for_inputs_that_were_not_tried(tmp_path, model, fault, rewrites):
    process, result = fix(tmp_path, model, fault)
    assert (process.returncode, result["rewrites"], result["narrowed"]) == (0, rewrites, [])
    assert result["nodes"]["after"] > result["nodes"]["before"] == 3 and result["seconds"]["after"] > 0
    assert (
        result["covered"]["padding"] and 1 in result["covered"]["steps"] and 1 in result["covered"]["batch"]
    )

    fixed = onnx.load(tmp_path / "fixed.onnx")
    assert (fixed.graph.input, fixed.metadata_props) == (model.graph.input, model.metadata_props)
    inputs = {
        "x": np.random.default_rng(0).normal(size=(57, 7, 6)).astype("f4"),
        "lengths": np.int32([3, 57, 1, 9, 56, 30, 2]),
    }
    actual = getattr(faults, fault)(SimpleNamespace(onnx=fixed))(**inputs)
    for own, expected in zip(actual, faults.session_of(model)(**inputs), strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-5)


def test_a_rewrite_that_is_right_only_at_the_first_size_is_no_cure(tmp_path):
    model = graphs.encoder("reverse")
    del model.graph.node[0].input[4], model.graph.input[1]
    assert fix(tmp_path, model, "reverses_only_short_inputs")[1]["rewrites"] == ["write-as-scan"]


def test_a_model_that_is_right_needs_no_file(tmp_path):
    process, result = fix(tmp_path, graphs.detector(), "correct", *CARRY, "--chunks", 3)
    assert (process.returncode, result["status"]) == (0, "needless")


def test_without_a_cure_nothing_is_written(tmp_path):
    process, result = fix(tmp_path, graphs.around_an_lstm(), "scales_its_outputs")
    assert (process.returncode, result["status"], result["would_help"]) == (1, "no cure", None)


@pytest.mark.parametrize(
    ("fault", "flags", "takes"),
    [
        (
            "needs_fixed_sizes",
            ["--shape", "audio=3,6,5"],
            ["audio (float32 [3, 6, 5])", "h (float32 [1, 3, 12])"],
        ),
        pytest.param(
            "needs_a_constant_rate",
            ["--constant", "rate=16000"],
            ["audio (float32 [batch, 6, 5])", "h (float32 [1, batch, 12])"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_it_narrows_only_if_asked_and_names_the_flag(tmp_path, fault, flags, takes):
    model = graphs.detector(in_a_branch="rate" in fault)
    process, result = fix(tmp_path, model, fault)
    assert (process.returncode, result["would_help"]) == (1, flags) and " ".join(flags) in process.stdout

    assert fix(tmp_path, model, fault, *flags)[0].returncode == 0
    inputs = inputs_of(onnx.load(tmp_path / "fixed.onnx"))
    assert len(inputs) == 3 and list(map(str, inputs[:2])) == takes


def test_rewrites_that_leave_a_known_trigger_come_first():
    tried = []

    def hits(model):
        return sum(node.op_type == "LSTM" and bool(node.input[4]) for node in model.graph.node)

    for known_hits in (None, hits):
        search = WorkaroundSearch(graphs.encoder(), lambda one: not tried.append(one.names), known_hits)
        assert search.fewest().names == tried[-1]
    assert tried == [["drop-defaults"], ["mask-padding"]]


@pytest.mark.parametrize("text", ["x=7,?,6", "x=7x?x6", "x = [7, batch, 6]", "x=(7,-1,6)"])
def test_a_shape_however_it_is_typed(text):
    assert read_narrowing([text], [], inputs_of(graphs.encoder())).shapes == {"x": (7, "batch", 6)}


def test_bad_input(tmp_path, warm_workers):
    model = graphs.saved(graphs.detector(in_a_branch=True), tmp_path)
    (tmp_path / "mine.onnx").write_text("keep this")
    (tmp_path / "link.onnx").symlink_to("nowhere")
    np.savez(tmp_path / "in.npz", audio=np.ones((2, 6, 5), "f4"), rate=np.int64(8000))
    for flags, cause in [
        (["--out", "mine.onnx"], "mine.onnx exists"),
        (["--out", model], "model.onnx exists"),
        (["--out", "link.onnx"], "link.onnx exists"),
        (["--out", "mine.onnx/fixed.onnx"], "no folder"),
        ([*OUT, "--json", model], "--json would replace"),
        ([*OUT, "--shape", "audio=1,6"], "does not fit audio (float32 [batch, 6, 5])"),
        ([*OUT, "--shape", "audio=1,7,5"], "does not fit"),
        ([*OUT, "--shape", "audio=0,6,5"], "does not fit"),
        ([*OUT, "--shape", "audio=99999999,6,5"], "smaller sizes"),
        ([*OUT, "--shape", "adio=1,6,5"], "Did you mean 'audio'"),
        ([*OUT, "--shape", "audio=1,6,5", "--shape", "h=1,2,12"], "both 1 and 2"),
        ([*OUT, "--constant", "rate=1.5"], "one number that int64 can hold"),
        ([*OUT, "--constant", "h=0"], "free axis"),
        ([*OUT, "--constant", "rate=16000", "--inputs", "in.npz", *CARRY], "rate is not 16000 there"),
        ([*OUT, "-b", "onnx-to-reference"], "one runtime"),
    ]:
        assert cause in refusal(tmp_path, "fix", model, *planted("correct"), *flags)
    assert "rewrites .onnx files" in refusal(tmp_path, "fix", "model.keras", *planted("correct"), *OUT)


@pytest.mark.slow
def test_a_report_names_a_workaround_that_holds_for_larger_models(tmp_path):
    (tmp_path / "case.json").write_text(json.dumps({"direction": "reverse", "steps": 2}))
    backend = planted("never_reverses")
    assert difftest("shrink", "case.json", *backend, cwd=tmp_path).returncode == 1
    assert difftest("export", *backend, "--max-time", "1s", cwd=tmp_path).returncode == 0
    (report,) = tmp_path.glob("reports/*/report.md")
    assert (
        "Workaround: reverse the input and the output in place of `direction=reverse`." in report.read_text()
    )
