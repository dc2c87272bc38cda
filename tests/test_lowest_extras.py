"""Each extra has lower bounds, and under `tox run -e lowest-extras` its backends work on them."""

import os
import subprocess
import sys
from dataclasses import replace as changed

import pytest

from difftest.backends.catalogue import BUILT_IN
from tests.backends.expectations import PLAIN, outcome
from tests.models.support import compared
from tests.support import ROOT, difftest_json, verdicts
from tools.lowest_extras import lower_bound, pins, requirements

at_the_bounds = pytest.mark.skipif(
    "DIFFTEST_LOWEST_EXTRAS" not in os.environ, reason="Run `tox run -e lowest-extras`."
)
OF_AN_EXTRA = [name for name, one in BUILT_IN.items() if ".[" in one.install and not one.environment]
CASES = (PLAIN, changed(PLAIN, returns="sequence"), changed(PLAIN, cell="gru"))
# What an adapter raises when a release lacks what it calls.
MISUSE = {"AttributeError", "ImportError", "KeyError", "ModuleNotFoundError", "TypeError"}


def test_each_package_has_one_lower_bound_which_its_pin_satisfies():
    bounds, pinned = {}, pins()
    for one in requirements():
        assert lower_bound(one), f"Give {one.name} a lower bound, and run `tox run -e lowest-extras`."
        assert bounds.setdefault(one.name, lower_bound(one)) == lower_bound(one), f"{one.name} has two."
        if one.name not in ("tensorflow", "tensorflow-cpu"):  # constraints.txt has no pin for these
            assert pinned[one.name] in one.specifier, f"The pin of {one.name} is outside {one.specifier}."
    assert bounds["tensorflow"] == bounds["tensorflow-cpu"]


@at_the_bounds
@pytest.mark.parametrize("backend", [name for name in OF_AN_EXTRA if name != "returnn-gru"])
def test_a_backend_judges_plain_cases(backend):
    """An old release has bugs of its own, so not every case must pass."""
    judged = verdicts(backend, CASES)
    outcomes = [outcome(verdict) for verdict in judged]
    assert not [one.fault for one in judged if one.fault and one.fault.exception in MISUSE], outcomes
    assert "passed" in outcomes


@at_the_bounds
def test_the_gru_of_returnn_shows_a_bug_of_that_release():
    """Converter bug, fixed by September 2026: RETURNN calls a function that TensorFlow has removed."""
    (verdict,) = verdicts("returnn-gru", [changed(PLAIN, cell="gru", gru_reset="before")])
    assert verdict.fault.location.startswith("returnn/") and "is_sequence" in verdict.fault.message


def assert_inspected_and_compared(model, backend, layers):
    _, result = difftest_json("inspect", model, cwd=model.parent)
    assert [layer["name"] for layer in result["layers"] if layer["case"]] == layers
    process, _ = compared(model, "-b", backend, cwd=model.parent)
    assert process.returncode == 0, process.stdout + process.stderr


@at_the_bounds
def test_an_onnx_file_is_inspected_and_compared(tmp_path):
    from tests.models import graphs  # needs onnx

    graphs.saved(graphs.detector(), tmp_path)
    assert_inspected_and_compared(tmp_path / "model.onnx", "onnx-to-onnxruntime", ["memory"])


@at_the_bounds
def test_a_keras_file_is_inspected_and_compared(tmp_path):
    subprocess.run([sys.executable, "-m", "tests.models.keras_models", tmp_path], cwd=ROOT, check=True)
    assert_inspected_and_compared(tmp_path / "tagger.keras", "keras-jax", ["both_ways", "summary"])
