import os
import subprocess
import sys

import pytest

from difftest import Case
from tests.backends.expectations import (
    DYNAMIC_SHAPE,
    PACKED,
    REVERSED,
    STACKED,
    assert_outcomes,
    changed,
)

pytestmark = pytest.mark.converter

ANY_ROUTE = dict.fromkeys([STACKED, PACKED, changed(REVERSED, bias=True), DYNAMIC_SHAPE], "passed")


@pytest.mark.slow
def test_native_lstm():
    assert_outcomes("returnn", {**ANY_ROUTE, changed(REVERSED, returns="state"): "passed"})


@pytest.mark.slow
def test_gru():
    cases = (changed(case, cell="gru", gru_reset="before") for case in (*ANY_ROUTE, REVERSED))
    assert_outcomes("returnn-gru", dict.fromkeys(cases, "passed"))


@pytest.mark.slow
def test_frontend():
    tf_layers = {"engine": "tf_layers"}
    assert_outcomes(
        "returnn-frontend",
        {
            **ANY_ROUTE,
            **{changed(case, options=tf_layers): "passed" for case in ANY_ROUTE},
            changed(STACKED, bias=False, dtype="float64", returns="state"): "passed",
            Case(dtype="float64", options=tf_layers): "unsupported",
            # Converter bug: the TensorFlow engine splits a bias that is None.
            Case(bias=False, options=tf_layers): "AttributeError at convert",
        },
    )


# The compiler is stood in for, since it takes a minute. The lock is RETURNN's own.
KILLED_IN_MID_COMPILE = """
import os, signal
from difftest.backends.returnn_session import compile_native_lstm
from returnn.tf import native_op
from returnn.util.basic import LockFile

def make_op(description):
    with LockFile(os.environ["RETURNN_CACHE_DIR"] + "/returnn_tf_cache/ops/NativeLstm2/0123456789"):
        if is_child:
            os.kill(os.getpid(), signal.SIGKILL)

native_op.make_op = make_op
is_child = os.fork() == 0
if not is_child:
    assert os.WTERMSIG(os.wait()[1]) == signal.SIGKILL
compile_native_lstm()
"""


@pytest.mark.slow
def test_a_worker_killed_in_mid_compile_does_not_block_the_next(tmp_path):
    variables = {**os.environ, "RETURNN_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", KILLED_IN_MID_COMPILE], env=variables, check=True, timeout=120)
