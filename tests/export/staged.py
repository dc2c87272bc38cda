"""Routes through ONNX with a fault planted in one stage. Each fails only without a bias."""

import os

import numpy as np
import onnx
import onnxruntime

import difftest
from difftest.network.layouts import onnx_weights

ONE_NODE = {
    "layers": 1,
    "direction": "forward",
    "layout": "time_major",
    "masking": "none",
    "initial_state": "none",
    "weight_scale": 1.0,
}


@difftest.stage("my exporter")
def export(model, spoil=None):
    case, helper = model.case, onnx.helper
    weights = onnx_weights(case, model.weights) | {"axis": np.int64([1])}
    if spoil and not case.bias:
        weights["W"] = spoil(weights["W"])
    nodes = [
        helper.make_node(
            "LSTM", ["x", *list(weights)[:-1]], ["Y", "h_n", "c_n"], hidden_size=case.hidden_size
        ),
        helper.make_node("Squeeze", ["Y", "axis"], ["y"]),
    ]
    ports = [helper.make_tensor_value_info(name, 1, [None] * 3) for name in ("x", "y", "h_n", "c_n")]
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "graph", ports[:1], ports[1:], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)


def route(name, spoil=None, dies=False, output=lambda model, array: array):
    @difftest.backend(name=name, supports=ONE_NODE, forkable=True)
    def convert(model):
        graph = export(model, spoil)
        with difftest.stage("my runtime"):
            if dies and not model.case.bias:
                os._exit(3)
            session = onnxruntime.InferenceSession(graph.SerializeToString())
        return lambda **inputs: [output(model, array) for array in session.run(None, inputs)]

    return convert


wrong_graph = route("wrong-graph", np.negative)
invalid_graph = route("invalid-graph", lambda weights: weights.astype("float64"))
dying_runtime = route("dying-runtime", dies=True)
wrong_runtime = route("wrong-runtime", output=lambda model, array: array if model.case.bias else -array)


@difftest.backend(supports=ONE_NODE, forkable=True)
def rearranging(model):
    """Its graph takes a negated input on purpose, which no other runtime would give it."""
    model.weights["weight_ih_l0"] *= -1
    session = onnxruntime.InferenceSession(export(model).SerializeToString())
    return lambda x: session.run(None, {"x": -x if model.case.bias else 2 * x})
