"""Quantised files against their float originals."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from benchmarks.int8_faults import spoiled_onnx, spoiled_tflite
from tests.models import graphs
from tests.models.support import compared, refusal
from tests.support import difftest, difftest_json

pytestmark = pytest.mark.converter
ONNX_RUNTIME = "-b", "onnx-to-onnxruntime"


def quantised(folder, model):
    from onnxruntime.quantization import quantize_dynamic

    onnx.save(model, folder / "float.onnx")
    quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", reduce_range=True)
    return (folder / "int8.onnx").read_bytes()


def judged(folder, *arguments):
    process, result = difftest_json("compare", *arguments, cwd=folder)
    return process.returncode, result["cause"], result["at_fault"]


def test_a_healthy_file_passes_and_gives_each_output_s_loss_by_step(tmp_path, warm_workers):
    quantised(tmp_path, graphs.encoder())
    process, result = difftest_json("compare", "float.onnx", "int8.onnx", *ONNX_RUNTIME, cwd=tmp_path)
    scores, hn, _ = result["losses"]
    assert process.returncode == 0 and 0.001 < scores["share"] < scores["rounding"] and scores["is_explained"]
    assert list(scores["growth"]) == [f"in steps {span}" for span in ("1-21", "22-42", "43-63", "64-83")]
    assert {"after 1 step", "after 83 steps"} < hn["growth"].keys()
    strict = "float.onnx", "int8.onnx", *ONNX_RUNTIME, "--max-loss", "0.2%"
    assert judged(tmp_path, *strict) == (1, "lowered precision", "export")


@pytest.mark.parametrize("scale", [2, None])
def test_a_wrong_scale_or_gate_order_fails_whatever_loss_is_accepted(tmp_path, warm_workers, scale):
    (tmp_path / "bad.onnx").write_bytes(spoiled_onnx(quantised(tmp_path, graphs.around_an_lstm()), scale))
    assert judged(tmp_path, "float.onnx", "bad.onnx", *ONNX_RUNTIME, "--max-loss", "500%") == (
        1,
        "bug",
        "export",
    )


def test_a_model_that_rounding_ruins_does_not_pass(tmp_path, warm_workers):
    model = graphs.around_an_lstm()
    weights = numpy_helper.to_array(model.graph.initializer[0]).copy()
    weights[0, 0, 0] = 70.3  # the one scale of this matrix then leaves the other weights a step or two
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(weights, "W"))
    quantised(tmp_path, model)
    assert judged(tmp_path, "float.onnx", "int8.onnx", *ONNX_RUNTIME) == (1, "lowered precision", "export")
    assert judged(tmp_path, "float.onnx", "-b", "onnx-to-onnxruntime-int8")[:2] == (1, "lowered precision")
    assert judged(tmp_path, "float.onnx", "int8.onnx", *ONNX_RUNTIME, "--max-loss", "200%")[0] == 0

    assert difftest("compare", "float.onnx", "--record", "float.npz", cwd=tmp_path).returncode == 0
    assert judged(tmp_path, "int8.onnx", "--expected", "float.npz", *ONNX_RUNTIME)[:2] == (
        1,
        "lowered precision",
    )


@pytest.mark.slow
def test_two_runtimes_may_round_a_quantised_file_differently(tmp_path):
    quantised(tmp_path, graphs.around_an_lstm())
    process, verdicts = compared("int8.onnx", "-b", "onnx-to-openvino", cwd=tmp_path)
    assert process.returncode == 0 and verdicts["onnx-to-openvino"]["difference"] > 1e-4


@pytest.fixture(scope="module")
def lite(tmp_path_factory):
    import keras
    import tensorflow as tf

    folder = tmp_path_factory.mktemp("lite")
    keras.utils.set_random_seed(0)
    x = keras.Input(batch_shape=(1, 12, 16), name="x")
    model = keras.Model(
        x, keras.layers.Dense(8)(keras.layers.LSTM(32, return_sequences=True, unroll=True)(x))
    )
    model.save(folder / "model.keras")
    np.savez(
        folder / "real.npz", x=(real := np.random.default_rng(0).normal(size=(50, 1, 12, 16)).astype("f4"))[0]
    )

    def convert(name, **settings):
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        vars(converter).update(settings)
        (folder / f"{name}.tflite").write_bytes(converter.convert())

    smaller = {"optimizations": [tf.lite.Optimize.DEFAULT]}
    convert("float")
    convert("half", **smaller, target_spec=tf.lite.TargetSpec(supported_types=[tf.float16]))
    convert("int8", **smaller)
    whole_numbers = {"inference_input_type": tf.int8, "inference_output_type": tf.int8}
    convert("calibrated", **smaller, **whole_numbers, representative_dataset=lambda: ([one] for one in real))
    for name, scale in (("scaled", 2), ("swapped", None)):
        (folder / f"{name}.tflite").write_bytes(
            spoiled_tflite((folder / "int8.tflite").read_bytes(), 32, scale)
        )
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(x, keras.ops.arctan(x)))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.SELECT_TF_OPS]
    (folder / "flex.tflite").write_bytes(converter.convert())
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("original", "export", "verdict"),
    [
        ("model.keras", "float", (0, None, None)),
        ("model.keras", "half", (0, None, None)),
        ("model.keras", "int8", (0, None, None)),
        ("float.tflite", "int8", (0, None, None)),
        ("model.keras", "calibrated", (0, None, None)),
        ("model.keras", "scaled", (1, "bug", "export")),
        ("float.tflite", "swapped", (1, "bug", "export")),
    ],
)
def test_tflite_files(lite, warm_workers, original, export, verdict):
    assert judged(lite, original, f"{export}.tflite", "--inputs", "real.npz") == verdict


@pytest.mark.slow
def test_a_tflite_file_that_is_cut_short_or_could_run_code_is_refused(lite):
    content = (lite / "int8.tflite").read_bytes()
    for length in (30, len(content) // 2, len(content) - 20):
        (lite / "cut.tflite").write_bytes(content[:length])
        assert "cut.tflite: This is no whole TFLite model" in refusal(
            lite, "compare", "model.keras", "cut.tflite"
        )
    assert "can run code" in refusal(lite, "compare", "model.keras", "flex.tflite")
