"""`.keras` files, as Keras saves them."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.models.support import compared, planted
from tests.support import ROOT, difftest, difftest_json

pytestmark = [pytest.mark.converter, pytest.mark.slow]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    subprocess.run([sys.executable, "-m", "tests.models.keras_models", folder], cwd=ROOT, check=True)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "models")


def layers_in(model, folder):
    return difftest_json("inspect", model, cwd=folder)[1]["layers"]


def test_a_lambda_is_refused(folder):
    assert "would run code" in difftest("inspect", "with_a_lambda.keras", cwd=folder).stderr


def test_a_tagger_is_lifted_and_compared(folder):
    both_ways, summary = (layer["case"] for layer in layers_in("tagger.keras", folder))
    assert (both_ways["direction"], both_ways["mask_from"]) == ("bidirectional", "embedding")
    assert (summary["activations"], summary["gru_reset"], summary["returns"]) == (
        "softsign",
        "before",
        "last",
    )
    process, verdicts = compared("tagger.keras", "-b", "keras-jax", cwd=folder)
    assert process.returncode == 0 and verdicts["keras-jax"]["covered"]["padding"]


def test_faults_in_and_outside_the_layer(folder):
    faults = planted("halves_the_recurrence", "flips_the_kernel", file="planted_keras")
    _, result = difftest_json("shrink", "streaming.keras", *faults, cwd=folder)
    in_the_layer, outside = result["findings"]
    assert "piece" not in in_the_layer and in_the_layer["case"].get("hidden_size", 1) == 1
    assert (outside["piece"]["graph"], outside["piece"]["private"]) == ("Conv1D", "its weights and inputs")


def test_the_unrolled_backend_unrolls_the_model(folder):
    padded = np.random.default_rng(0).normal(size=(3, 6, 2)).astype("f4")
    padded[0, 3:] = 0
    np.savez(folder / "padded.npz", x=padded)
    _, verdicts = compared("masked.keras", "-b", "keras-unrolled", "--inputs", "padded.npz", cwd=folder)
    assert (
        verdicts["keras-unrolled"]["status"] == "failed" and verdicts["keras-unrolled"]["difference"] > 0.01
    )


def test_a_free_batch_axis_is_fixed_for_a_backend_that_needs_that(folder):
    process, verdicts = compared("free_batch.keras", "-b", "tflite", cwd=folder)
    assert (verdicts["tflite"]["status"], verdicts["tflite"]["covered"]["batch"]) == ("passed", [1, 3])
    assert "a copy with fixed sizes" in process.stdout


@pytest.mark.parametrize("model", ["distributed.keras", "around_a_compiled_one.keras"])
def test_a_layer_inside_another_is_found(folder, model):
    assert [layer["kind"] for layer in layers_in(model, folder)] == ["LSTM"]
