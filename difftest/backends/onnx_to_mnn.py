"""An ONNX graph through MNN's converter, on its CPU backend."""

# ruff: noqa: E402

import os
import sys
import tempfile
from typing import Any

# This module of `MNN.tools` installs a package and reports usage, so the converter is called without it.
sys.modules["MNN.tools.utils.log"] = None  # type: ignore[assignment]

import _tools
import MNN

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_routes import ONNX_FEATURES, OPSETS, saved_graph


def to_variable(array: Any) -> Any:
    kind, dtype = (MNN.expr.float, "float32") if array.dtype.kind == "f" else (MNN.expr.int, "int32")
    return MNN.expr.const(array.astype(dtype), list(array.shape), MNN.expr.NCHW, kind)


def decline_what_mnn_refuses(case: Any) -> None:
    """The converter prints why it wrote no model, and raises nothing."""
    if case.form != "fused":
        return
    if case.cell == "lstm" and (
        case.peepholes or case.activations not in ("default", "relu", "sigmoid", "tanh")
    ):
        raise difftest.Unsupported("mnnconvert refuses an LSTM with peepholes or an optional activation")
    if case.cell == "gru" and case.weights_as == "inputs" and case.bias:
        raise difftest.Unsupported("mnnconvert refuses a GRU whose bias is not constant")
    if case.cell == "gru" and case.weights_as == "inputs" and case.masking == "lengths":
        raise difftest.Unsupported("mnnconvert refuses sequence_lens on a GRU whose weights are not constant")


# The converter lists Scan as an operator that it does not support.
@difftest.backend(
    name="onnx-to-mnn",
    source="onnx",
    supports={**ONNX_FEATURES, "form": ["fused", "onnx_loop", "unrolled"]},
    options=OPSETS,
    declines={
        "form = fused and cell != gru and masking = lengths": (
            "mnnconvert warns that it does not support sequence_lens here"
        ),
        "form = fused and peepholes": None,
        "form = fused and cell = lstm and activations not in [default, relu, sigmoid, tanh]": None,
        "form = fused and cell = gru and weights_as = inputs and bias": None,
        "form = fused and cell = gru and weights_as = inputs and masking = lengths": None,
    },
    forkable=True,
    standalone=True,
)
@difftest.stage("MNN")
def on_mnn(model: Model) -> Run:
    outputs = [port.name for port in model.onnx.graph.output]
    with tempfile.TemporaryDirectory() as folder:
        path = saved_graph(model, folder)
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", path + ".mnn"])
        if not os.path.exists(path + ".mnn"):
            decline_what_mnn_refuses(model.case)
            raise RuntimeError("mnnconvert wrote no model")  # or it would look like one that cannot be loaded
        net = MNN.nn.load_module_from_file(path + ".mnn", list(model.example_inputs), outputs)
    # What `read` returns lives only as long as its variable.
    return lambda **inputs: [
        one.read().copy() for one in net.forward(list(map(to_variable, inputs.values())))
    ]
