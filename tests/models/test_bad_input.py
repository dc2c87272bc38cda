"""Files and inputs that must be refused, each with its cause."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from difftest.errors import InvalidInput
from difftest.modelfiles.arrays import read_arrays
from difftest.modelfiles.onnx_file import inputs_of, read_onnx
from difftest.usermodel.inputs import given_calls, read_carry
from tests.models import graphs
from tests.models.support import CARRY, planted, refusal
from tests.support import difftest

pytestmark = pytest.mark.converter
INPUTS = inputs_of(graphs.detector())
STATE = np.zeros((1, 2, graphs.UNITS), "f4")
GOOD = {"audio": np.ones((2, 6, 5), "f4"), "h": STATE, "c": STATE}


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def with_external_data(folder, location="weights.data"):
    how = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    model = onnx.load(folder / graphs.saved(graphs.detector(), folder, **how), load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    (folder / "model.onnx").write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    "command", [["inspect"], ["compare", "-b", "torch"], ["shrink", "-b", "torch"], ["run", "--like"]]
)
def test_every_command_refuses_a_missing_file_and_a_pickle(tmp_path, command):
    (tmp_path / "model.pt").write_bytes(pickle.dumps(Trap()))
    assert "There is no file model.onnx" in refusal(tmp_path, *command, "model.onnx")
    assert "holds a pickle" in refusal(tmp_path, *command, "model.pt")
    assert not (tmp_path / ".difftest").exists()


def test_a_model_is_no_case(tmp_path):
    assert "difftest compare" in refusal(
        tmp_path, "check", graphs.saved(graphs.detector(), tmp_path), "-b", "torch"
    )


def test_no_truncation_passes_for_a_model(tmp_path):
    whole, path = graphs.detector().SerializeToString(), tmp_path / "model.onnx"
    for size in (*range(0, len(whole), 97), *range(len(whole) - 20, len(whole))):
        path.write_bytes(whole[:size])
        with pytest.raises(InvalidInput, match="cut short"):
            read_onnx(path)


@pytest.mark.parametrize("name", ["model.onnx", "model.keras"])
def test_an_oversized_file_is_not_read(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**36)
    assert "over the limit of 1 GB" in refusal(tmp_path, "inspect", name)


def test_external_data_is_read_from_beside_the_model_and_nowhere_else(tmp_path):
    (folder := tmp_path / "model").mkdir()
    with_external_data(folder)
    stored = {
        one.name: onnx.numpy_helper.to_array(one)
        for one in read_onnx(folder / "model.onnx").graph.initializer
    }
    np.testing.assert_equal(stored, graphs.weights())
    assert b"weights.data" not in read_onnx(folder / "model.onnx").SerializeToString()

    (tmp_path / "outside.data").write_bytes(content := (folder / "weights.data").read_bytes())
    (folder / "link.data").symlink_to(tmp_path / "outside.data")
    (folder / "short.data").write_bytes(content[:-9])
    causes = {
        "../outside.data": "outside its folder",
        str(tmp_path / "outside.data"): "outside its folder",
        "link.data": "outside its folder",
        "absent.data": "is missing",
        "short.data": "cut short",
    }
    for location, cause in causes.items():
        (folder / "weights.data").unlink()
        with_external_data(folder, location)
        assert cause in refusal(folder, "inspect", "model.onnx")


@pytest.mark.parametrize(
    "layer",
    [
        {"module": "keras.layers", "class_name": "Lambda", "config": {}},
        {"module": "keras.layers", "class_name": "TorchModuleWrapper", "config": {}},
        {"module": "subprocess", "class_name": "Popen", "config": {}},
        {"class_name": "Dense", "config": {"activation": {"class_name": "__lambda__", "config": {}}}},
        {
            "class_name": "Dense",
            "config": {
                "activation": {"module": "keras.utils", "class_name": "function", "config": "get_file"}
            },
        },
    ],
)
def test_a_keras_file_that_names_code(tmp_path, layer):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr(
            "config.json", json.dumps({"class_name": "Sequential", "config": {"layers": [layer]}})
        )
    assert "would run code" in refusal(tmp_path, "inspect", "model.keras")
    (tmp_path / "model.keras").write_bytes((tmp_path / "model.keras").read_bytes()[:-30])
    assert "cut short" in refusal(tmp_path, "inspect", "model.keras")


def test_a_keras_file_whose_weights_may_be_a_pickle(tmp_path):
    np.savez(weights := tmp_path / "model.weights.npz", layers=np.array([Trap()]))
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({"class_name": "Sequential", "config": {"layers": []}}))
        archive.write(weights, weights.name)
    assert "would run code" in refusal(tmp_path, "inspect", "model.keras")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Audio": GOOD["audio"]}, "has no input 'Audio'. It takes audio"),
        ({"c": None}, "lacks the model's input 'c'"),
        ({"audio": np.ones((2, 6, 5))}, r'is float64.*astype\("float32"\)'),
        ({"audio": np.ones((2, 5, 6), "f4")}, r"shape \[2, 5, 6\].*\[batch, 6, 5\]"),
        ({"audio": np.ones((3, 2, 6, 5), "f4")}, "has shape"),
        ({"audio": np.ones((0, 6, 5), "f4")}, "has shape"),
        ({"audio": np.array([Trap()])}, "plain arrays"),
    ],
)
def test_wrong_inputs(tmp_path, changes, cause):
    np.savez(
        path := tmp_path / "in.npz",
        **{name: one for name, one in (GOOD | changes).items() if one is not None},
    )
    with pytest.raises(InvalidInput, match=cause):
        given_calls(read_arrays(path), INPUTS, {}, None)


def test_inputs_however_they_were_saved(tmp_path):
    audio = np.arange(60, dtype="f4").reshape(2, 6, 5)
    np.savez_compressed(path := tmp_path / "in.npz", audio=np.asfortranarray(audio.astype(">f4")))
    first, _ = given_calls(read_arrays(path), INPUTS, {"h": "hn", "c": "cn"}, 2)
    np.testing.assert_equal(first, GOOD | {"audio": audio})
    assert first["audio"].dtype == "f4" and first["audio"].flags.c_contiguous


@pytest.mark.parametrize(
    ("text", "cause"), [("hn", "OUTPUT=INPUT"), ("h=hn", "no output 'h'. Did you mean 'hn'")]
)
def test_wrong_carry(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_carry([text], INPUTS, ["scores", "hn", "cn"])


def test_what_only_a_run_can_refuse(tmp_path):
    arguments = "compare", graphs.saved(graphs.detector(), tmp_path), *planted("correct")
    np.savez(tmp_path / "in.npz", **GOOD | {"audio": np.ones((3, 6, 5), "f4")})
    assert "Check the shapes and values in in.npz" in refusal(tmp_path, *arguments, "--inputs", "in.npz")
    assert "joins the shapes" in refusal(
        tmp_path, *arguments, *CARRY[:2], "--carry", "scores=c", "--chunks", 2
    )


def test_a_method_that_an_old_release_lacks_is_no_bug_of_the_converter(tmp_path):
    (tmp_path / "old.py").write_text(
        "import tract\n"
        "from difftest.backends.onnx_to_tract import on_tract\n"
        "del tract.InferenceModel.into_model\n"
    )
    process = difftest(
        "compare", graphs.saved(graphs.detector(), tmp_path), "-b", "old.py:on_tract", cwd=tmp_path
    )
    assert process.returncode == 2 and "uses what this release lacks" in process.stderr
