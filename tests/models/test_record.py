"""`--record` and `--expected`."""

import json
import shutil

import numpy as np
import pytest
from onnx import helper

from tests.models import graphs
from tests.models.support import CARRY, compared, planted, refusal
from tests.support import ROOT, difftest, difftest_json

pytestmark = pytest.mark.converter
EXPECTED = "--expected", "expected.npz"
# It stands before the real package on the path, and then becomes that package with one operator broken.
BROKEN_RELU = """
import importlib, os, sys
import onnx

folder = os.path.dirname(__file__)
sys.path[:] = [path for path in sys.path if path != folder]
del sys.modules["onnxruntime"]
real = importlib.import_module("onnxruntime")

def broken(serialized, *arguments, start=real.InferenceSession, **keywords):
    model = onnx.load_from_string(serialized)
    for node in model.graph.node:
        node.op_type = "Abs" if node.op_type == "Relu" else node.op_type
    return start(model.SerializeToString(), *arguments, **keywords)

real.InferenceSession = broken
"""


def recorded(folder, model, *flags):
    process = difftest(
        "compare", name := graphs.saved(model, folder), "--record", "expected.npz", *flags, cwd=folder
    )
    assert process.returncode == 0 and "It holds your inputs" in process.stdout, process.stderr
    return name


def statuses(verdicts):
    return [one["status"] for one in verdicts.values()]


def test_an_upgrade_that_breaks_the_trusted_runtime_is_blamed_on_that(tmp_path):
    model = recorded(tmp_path, graphs.around_an_lstm(after=[helper.make_node("Relu", ["memory"], ["y"])]))
    (tmp_path / "mock").mkdir()
    (tmp_path / "mock/onnxruntime.py").write_text(BROKEN_RELU)
    backends = "-b", "onnx-to-onnxruntime", "-b", "onnx-to-openvino"
    process, result = difftest_json(
        "compare",
        model,
        *EXPECTED,
        *backends,
        cwd=tmp_path,
        variables={"PYTHONPATH": f"{tmp_path}/mock:{ROOT}"},
    )
    assert process.returncode == 1
    assert [(one["status"], one["at_fault"]) for one in result["verdicts"]] == [
        ("failed", "runtime"),
        ("passed", None),
    ]


def test_a_record_keeps_a_stream_and_judges_as_strictly(tmp_path, warm_workers):
    model = recorded(tmp_path, graphs.detector(), *CARRY, "--chunks", 12)
    backends = planted("correct", "wears_out", "slightly_scaled", "declares_bfloat16", "lacks_softsign")
    _, verdicts = compared(model, *EXPECTED, *backends, cwd=tmp_path)
    assert statuses(verdicts) == ["passed", "failed", "failed", "passed", "unsupported"]
    assert verdicts["correct"]["covered"]["batch"] == [1, 3]


def test_another_file_may_pass_but_cannot_accuse_a_runtime(tmp_path, warm_workers):
    recorded(tmp_path, graphs.encoder())
    same = graphs.saved(graphs.renamed(graphs.encoder(), x="frames"), tmp_path, "same.onnx")
    assert compared(same, *EXPECTED, *planted("correct"), cwd=tmp_path)[0].returncode == 0
    retrained = graphs.saved(graphs.encoder(seed=5), tmp_path, "retrained.onnx")
    process, _ = compared(retrained, *EXPECTED, *planted("correct"), cwd=tmp_path)
    assert process.returncode == 2 and "made from another model" in process.stdout


def test_a_record_of_format_1_keeps_opening(tmp_path, warm_workers):
    shutil.copy(ROOT / "tests/formats/records/1.npz", tmp_path / "expected.npz")
    model = graphs.saved(graphs.around_an_lstm(), tmp_path)
    _, verdicts = compared(model, *EXPECTED, *planted("correct", "lacks_softsign"), cwd=tmp_path)
    assert statuses(verdicts) == ["passed", "passed"]


def test_bad_input(tmp_path, warm_workers):
    model = recorded(tmp_path, graphs.around_an_lstm())
    content, arrays = (tmp_path / "expected.npz").read_bytes(), dict(np.load(tmp_path / "expected.npz"))
    (tmp_path / "cut.npz").write_bytes(content[: len(content) // 2])
    (tmp_path / "flipped.npz").write_bytes(
        content[:700] + bytes(one ^ 1 for one in content[700:720]) + content[720:]
    )
    newer = json.dumps(json.loads(arrays["difftest_record"].tobytes()) | {"format": 2}).encode()
    np.savez(tmp_path / "newer.npz", **arrays | {"difftest_record": np.frombuffer(newer, "u1")})
    np.savez(tmp_path / "partial.npz", **{key: one for key, one in arrays.items() if "tolerance" not in key})
    np.savez(tmp_path / "blind.npz", **arrays | {"0/0/tolerance/y": arrays["0/0/tolerance/y"] * np.inf})
    np.savez(tmp_path / "pickle.npz", **arrays | {"0/0/expected/y": np.array([print])})
    np.savez(tmp_path / "inputs.npz", x=arrays["0/0/inputs/x"])
    noise = [helper.make_node("RandomNormalLike", ["x"], ["frames"])]
    graphs.saved(graphs.around_an_lstm(before=noise), tmp_path, "random.onnx")
    graphs.saved(graphs.detector(), tmp_path, "other.onnx")
    for arguments, cause in [
        ([model, "--expected", "cut.npz"], "cut.npz: This is no whole"),
        ([model, "--expected", "flipped.npz"], "write it again with --record"),
        ([model, "--expected", "partial.npz"], "This record is damaged"),
        ([model, "--expected", "blind.npz"], "This record is damaged"),
        ([model, "--expected", "pickle.npz"], "plain arrays"),
        ([model, "--expected", "newer.npz"], "Upgrade difftest"),
        ([model, "--expected", "inputs.npz"], "This is no record"),
        ([model, "--expected", "missing.npz"], "Check the path"),
        (["other.onnx", *EXPECTED], "do not seem to belong together"),
        ([model, *EXPECTED, "--inputs", "inputs.npz"], "leave out --inputs"),
        ([model, *EXPECTED, "--json", "expected.npz"], "--json would replace"),
        ([model, "--record", "inputs.npz"], "inputs.npz exists"),
        (
            ["random.onnx", "--record", "new.npz"],
            "Nothing was recorded, since the model draws random numbers",
        ),
    ]:
        assert cause in refusal(tmp_path, "compare", *arguments, *planted("correct"))
