"""`compare ORIGINAL EXPORTED`, and `compare` without a backend."""

import warnings

import numpy as np
import onnx
import pytest

from difftest.errors import InvalidInput
from difftest.modelfiles.sample import Input
from difftest.usermodel.matching import Pairing
from tests.models import graphs, modules
from tests.models.support import MODULES, compared, planted, refusal
from tests.support import difftest_json

pytestmark = pytest.mark.converter
ONNX_RUNTIME = "-b", "onnx-to-onnxruntime"


def blamed(folder, *arguments):
    """The exit status, the export's status, and each backend's with who is at fault."""
    process, result = difftest_json("compare", *arguments, cwd=folder)
    verdicts = [(one["status"], one["at_fault"]) for one in result["verdicts"]]
    return process.returncode, result["export"]["status"], verdicts


def traced(folder, function, **axes):
    import torch

    module, example = getattr(modules, function)()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        how = {"input_names": list(axes), "dynamic_axes": axes, "dynamo": False}
        torch.onnx.export(module.eval(), example, folder / "export.onnx", **how)
    return f"{MODULES}:{function}", "export.onnx"


def test_a_loop_that_tracing_has_frozen_fails_unasked(tmp_path):
    process, result = difftest_json(
        "compare", *traced(tmp_path, "own_loop", x={0: "steps"}), *ONNX_RUNTIME, cwd=tmp_path
    )
    assert (process.returncode, result["kind"], result["at_fault"]) == (1, "value", "export")
    assert "wrong values in" in process.stdout and "x [16, 2, 4]" in process.stdout


@pytest.mark.slow
def test_a_right_export_passes_at_other_sizes_and_padding(tmp_path):
    models = traced(tmp_path, "packed", words={0: "batch", 1: "steps"}, lengths={0: "batch"})
    process, result = difftest_json("compare", *models, *ONNX_RUNTIME, cwd=tmp_path)
    covered = result["covered"]
    assert (process.returncode, covered["padding"], covered["batch"][0], covered["steps"][-1]) == (
        0,
        True,
        1,
        39,
    )


@pytest.mark.slow
def test_an_input_that_tracing_has_made_a_constant_is_varied(tmp_path):
    assert blamed(tmp_path, *traced(tmp_path, "own_lengths", x={}), *ONNX_RUNTIME) == (
        1,
        "failed",
        [("failed", "export")],
    )


def test_it_tells_the_export_s_fault_from_the_runtime_s(tmp_path, warm_workers):
    original = graphs.saved(graphs.encoder(), tmp_path)
    right = graphs.saved(graphs.renamed(graphs.encoder(), x="frames", scores="out"), tmp_path, "right.onnx")
    backends = planted("correct", "drops_the_bias")
    assert blamed(tmp_path, original, right, *backends) == (
        1,
        "passed",
        [("passed", None), ("failed", "runtime")],
    )

    forgetful = graphs.encoder()
    del forgetful.graph.node[0].input[4], forgetful.graph.input[1]
    wrong = graphs.saved(forgetful, tmp_path, "wrong.onnx")
    assert blamed(tmp_path, original, wrong, *backends) == (
        1,
        "failed",
        [("failed", "export"), ("failed", "both")],
    )


@pytest.mark.slow
def test_a_runtime_that_overlooks_the_export_s_mistake_does_not_clear_it(tmp_path):
    """onnx.reference ignores clip."""
    original = graphs.saved(graphs.around_an_lstm(), tmp_path)
    clipped = graphs.saved(graphs.around_an_lstm(clip=0.5), tmp_path, "clipped.onnx")
    assert blamed(tmp_path, original, clipped, "-b", "onnx-to-reference") == (1, "failed", [("passed", None)])


def test_it_asks_where_the_order_misleads_and_takes_either_side_s_names(tmp_path, warm_workers):
    original = graphs.saved(graphs.detector(), tmp_path)
    export = graphs.renamed(graphs.detector(), audio="sound", h="a", c="b", hn="p", cn="q")
    export.graph.output.append(export.graph.output.pop(1))
    models = original, graphs.saved(export, tmp_path, "export.onnx"), *planted("correct")
    assert "right with --match cn=q --match hn=p" in refusal(tmp_path, "compare", *models)

    np.savez(tmp_path / "in.npz", sound=np.random.default_rng(0).normal(size=(4, 2, 6, 5)).astype("f4"))
    flags = "--match", "hn=p", "--inputs", "in.npz", "--carry", "p=a", "--carry", "cn=c"
    assert blamed(tmp_path, *models, *flags) == (0, "passed", [("passed", None)])


def ports(**shapes):
    return [Input(name.replace("__", ":"), "float32", shape) for name, shape in shapes.items()]


@pytest.mark.parametrize(
    ("own", "originals", "pairs"),
    [
        (ports(c=(2,), h=(2,)), ports(h=(2,), c=(2,)), "ch"),
        (ports(serving_default_C__0=(2,), a=(2,)), ports(h=(2,), c=(2,)), "ch"),
        (ports(a=(2,), b=(2,)), ports(h=(2,), c=(2,)), "hc"),
        (ports(a=(3, 1), b=("",)), ports(h=(2,), c=(3, "")), "ch"),
        (ports(output_1=(2,), output_2=(2,)), ports(output_0=(2,), output_1=(2,)), ["output_0", "output_1"]),
    ],
)
def test_pairing_by_name_then_order_then_shape(own, originals, pairs):
    assert list(Pairing("output", own, originals, []).pairs.values()) == list(pairs)


def test_pairing_asks_where_two_would_fit():
    with pytest.raises(InvalidInput, match=r"could be the original's h or c\. Say which, as in --match h=a"):
        Pairing("output", ports(a=(2,)), ports(h=(2,), c=(2,)), [])


def test_bad_input(tmp_path, warm_workers):
    model, other = (
        graphs.saved(graphs.detector(), tmp_path),
        graphs.saved(graphs.encoder(), tmp_path, "other.onnx"),
    )
    (tmp_path / "text.tflite").write_text("<html>Not found</html>")
    (tmp_path / "cut.tflite").write_bytes(b"\x1c\0\0\0TFL3" + bytes(range(40)))
    for arguments, cause in [
        ([model, other, *ONNX_RUNTIME], "do not seem to belong together"),
        ([model, "model.keras"], "must be an .onnx or .tflite file"),
        ([model, "missing.onnx"], "There is no file missing.onnx"),
        ([model, "text.tflite"], "text.tflite: This is no TFLite model"),
        ([model, "cut.tflite"], "cut.tflite: This is no whole TFLite model"),
        ([model, "cut.tflite", *ONNX_RUNTIME], "runs on LiteRT"),
        (["cut.tflite"], "compare ORIGINAL EXPORTED"),
        ([model, model, "--match", "hn=nh", *ONNX_RUNTIME], "the export has no 'nh'"),
        ([model, model, "--match", "h=hn", *ONNX_RUNTIME], "an input with an output"),
        ([model, "--match", "h=c"], "Name the export too"),
        ([model, model, "--max-loss", "5"], "such as 5%"),
        ([model, model, "--max-loss", "nan"], "such as 5%"),
        ([model, "--option", "optimize=false"], "Name that with -b"),
    ]:
        assert cause in refusal(tmp_path, "compare", *arguments)


@pytest.mark.slow
def test_without_a_backend_one_table_has_each_runtime_and_a_refusal_is_no_failure(tmp_path):
    model = graphs.around_an_lstm(activations=["Softsign", "Tanh", "Tanh"])
    process, verdicts = compared(graphs.saved(model, tmp_path), cwd=tmp_path)
    statuses = {name: one["status"] for name, one in verdicts.items()}
    assert {"passed", "failed", "unsupported"} == {*statuses.values()} and process.returncode == 1
    rows = [line.split() for line in process.stdout.splitlines() if line.startswith("onnx-to-")]
    assert {row[0]: row[3] for row in rows} == statuses and "onnx-to-onnxruntime-int8" not in statuses

    from onnxruntime.quantization import quantize_dynamic

    onnx.save(graphs.around_an_lstm(), tmp_path / "model.onnx")
    quantize_dynamic(tmp_path / "model.onnx", tmp_path / "int8.onnx")
    process, verdicts = compared("int8.onnx", cwd=tmp_path)
    assert verdicts["onnx-to-tract"]["status"] == "unsupported" and process.returncode == 0
    assert "held only against itself" in process.stdout
