"""Where a user's model may be found afterwards. `test_marks.py` tries this on generated models."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.models import graphs
from tests.models.support import content_of, own_adapter, planted, shrunk
from tests.support import difftest, difftest_command

pytestmark = pytest.mark.converter
TRAINED = np.random.default_rng(5).uniform(0.2, 0.9, graphs.UNITS).astype("f4")


def with_a_function():
    weight = helper.make_node("Constant", [], ["secret_gain"], value=numpy_helper.from_array(TRAINED))
    body = [weight, helper.make_node("Mul", ["a", "secret_gain"], ["b"])]
    model = graphs.around_an_lstm(after=[helper.make_node("secret_head", ["memory"], ["y"], domain="secret")])
    model.functions.append(
        helper.make_function("secret", "secret_head", ["a"], ["b"], body, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("secret", 1))
    helper.set_model_props(model, {"customer": "secret"})
    return model


def with_a_regressor():
    numbers = {"coefficients": TRAINED[1:].tolist(), "intercepts": TRAINED[:1].tolist()}
    node = helper.make_node("LinearRegressor", ["x"], ["y"], domain="ai.onnx.ml", **numbers)
    model = graphs.model_of([node], [graphs.port("x", [2, graphs.UNITS - 1])], [graphs.port("y", [2, 1])], {})
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    return model


def with_a_colon():
    adding = helper.make_node("Add", ["memory", "secret/bias:0"], ["y"])
    return graphs.around_an_lstm(after=[adding], constants={"secret/bias:0": TRAINED})


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (with_a_function, "wrong_outside_the_main_domain"),
        (with_a_regressor, "wrong_outside_the_main_domain"),
        (with_a_colon, "rejects_colons"),
    ],
)
def test_a_report_shows_the_bug_with_nothing_of_the_model(tmp_path, model, fault):
    (project := tmp_path / "project").mkdir()
    process, finding = shrunk(tmp_path / graphs.saved(model(), tmp_path), *planted(fault), cwd=project)
    assert "fails as reported" in difftest("export", cwd=project).stdout and not finding["piece"]["private"]
    content = content_of(project) + (process.stdout + process.stderr).encode()
    assert b"secret" not in content and not graphs.holds_any(content, [TRAINED, graphs.weights()["W"]])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_shrink_that_is_ended_leaves_no_copy(tmp_path, number):
    (scratch := tmp_path / "scratch").mkdir()
    copying = "__import__('tempfile').NamedTemporaryFile(delete=False, suffix='.copy')"
    adapter = own_adapter(tmp_path, f"{copying} and __import__('time').sleep(60)")
    command = difftest_command("shrink", graphs.saved(graphs.detector(), tmp_path), *adapter)
    variables = os.environ | {"TMPDIR": str(scratch)}

    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert condition()

    with subprocess.Popen(command, cwd=tmp_path, env=variables, stderr=subprocess.PIPE) as process:
        wait_for(lambda: [name for _, _, names in os.walk(scratch) for name in names if ".copy" in name])
        assert graphs.holds_any(content_of(scratch), [graphs.weights()["W"]])
        process.send_signal(number)
        assert b"running the whole model on mine" in process.communicate()[1]
    wait_for(lambda: not list(scratch.iterdir()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        (["fix", "model.onnx", "--out", "fixed.onnx"], "fixed.onnx"),
        (["compare", "model.onnx", "model.onnx", "--record", "record.npz"], "record.npz"),
    ],
)
def test_fix_and_a_record_leave_only_the_file_that_was_asked_for(tmp_path, arguments, written):
    (project := tmp_path / "project").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    graphs.saved(graphs.encoder(), project)
    variables = dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME", "DIFFTEST_PRIVATE_DIR"), str(scratch))
    difftest(*arguments, *planted("ignores_lengths"), cwd=project, variables=variables)
    assert {path.name for path in project.iterdir()} == {"model.onnx", written}
    weights = [graphs.weights()["W"]]
    assert not graphs.holds_any(content_of(scratch), weights)
    assert graphs.holds_any(content_of(project / "model.onnx"), weights)
    assert not graphs.holds_any(content_of(*project.glob("*.npz")), weights)
