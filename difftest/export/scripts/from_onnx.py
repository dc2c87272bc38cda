"""Scripts that start from an ONNX graph, for a runtime that gets a right graph wrong. None needs PyTorch."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Arrays
from difftest.export.scripts.program import Brief, Program, by_position, literal
from difftest.network.text import enclosed
from difftest.network.description import Network, from_layout
from difftest.network.layouts import onnx_weights
from difftest.network.reference import Reference

GRAPH_FILE = "model.onnx"
OPERATORS = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "RNN", "rnn_relu": "RNN"}
OUTPUTS = {"y": "Y", "h_n": "Y_h", "c_n": "Y_c"}
_INPUTS = {"x": "X", "lengths": "sequence_lens", "h0": "initial_h", "c0": "initial_c"}

# From the source of a serialised model: the stages that load it, and the call with `feeds`.
Runtime = Callable[[str], tuple[dict[str, list[str]], str]]


def on_reference(model: str) -> tuple[dict[str, list[str]], str]:
    return {"onnx.reference": [f"evaluator = ReferenceEvaluator({model})"]}, "evaluator.run(None, feeds)"


def on_onnxruntime(model: str) -> tuple[dict[str, list[str]], str]:
    return {"ONNX Runtime": [f"session = onnxruntime.InferenceSession({model})"]}, "session.run(None, feeds)"


def on_openvino(model: str) -> tuple[dict[str, list[str]], str]:
    stages = {
        "openvino.convert_model": [f"converted = ov.convert_model(io.BytesIO({model}))"],
        "OpenVINO": ['compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})'],
    }
    return stages, "compiled(feeds).to_tuple()"


def one_node(runtime: Runtime, brief: Brief) -> Program | None:
    case = brief.case
    if case.form != "fused" or case.masking == "mask" or case.projection or case.layers > 1:
        return None
    weights = brief.weights
    if not brief.exact:
        case = dataclasses.replace(case, bias=False)
        weights = {name: array for name, array in weights.items() if not name.startswith("bias")}
    constants = onnx_weights(case, weights)
    feeds = {
        _INPUTS[name]: array.astype("int32") if name == "lengths" else from_layout(case, name, array)
        for name, array in brief.inputs.items()
    }
    outputs = [OUTPUTS[name] for name in dataclasses.replace(case, returns="all").output_names]
    setup = _node(case, [*feeds, *constants], outputs)
    if runtime is on_reference:  # it takes a bare node
        setup += (
            [] if brief.ends_in_conversion else brief.arrays("feeds", {"X": feeds["X"], **constants, **feeds})
        )
        stages, call = runtime("node")
    else:
        setup += [*brief.arrays("weights", constants), *_model(case, feeds)]
        setup += [] if brief.ends_in_conversion else brief.arrays("feeds", feeds)
        stages, call = runtime("model.SerializeToString()")
    expected = {
        name: from_layout(case, name, array) for name, array in Reference(case, weights)(brief.inputs).items()
    }
    if "y" in expected:
        directions = len(Network(case).scans)
        expected["y"] = np.stack(np.split(expected["y"], directions, axis=2), axis=1)
    oracle = "the operator's equations, worked out in float64"
    return Program(
        "onnx", setup, stages, [f"{', '.join(outputs)} = {call}"], OUTPUTS, expected, oracle=oracle
    )


def _node(case: Case, given: list[str], outputs: list[str]) -> list[str]:
    slots = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c"]
    inputs = [slot if slot in given else "" for slot in slots[: 1 + max(map(slots.index, given))]]
    attributes = {
        f"hidden_size={case.hidden_size}": True,
        f'direction="{case.direction}"': case.direction != "forward",
        "linear_before_reset=1": case.cell == "gru",
        f"activations={literal(['Relu'] * len(Network(case).scans))}": case.cell == "rnn_relu",
    }
    arguments = [*map(literal, (OPERATORS[case.cell], inputs, outputs)), *filter(attributes.get, attributes)]
    return enclosed("node = helper.make_node(", arguments, ")")


def _model(case: Case, feeds: Arrays) -> list[str]:
    batch = "batch" if case.dynamic_batch else case.batch
    steps = "steps" if case.dynamic_steps else case.steps
    ports = []
    for name, array in feeds.items():
        shape = [batch] if array.ndim == 1 else [steps if name == "X" else len(array), batch, array.shape[2]]
        kind = {"float32": "FLOAT", "float64": "DOUBLE", "int32": "INT32"}[array.dtype.name]
        ports.append(f'helper.make_tensor_value_info("{name}", TensorProto.{kind}, {literal(shape)})')
    return [
        *enclosed("inputs = [", ports, "]"),
        "outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]",
        "constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]",
        'graph = helper.make_graph([node], "graph", inputs, outputs, constants)',
        'model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)',
    ]


def attached(runtime: Runtime, graph: bytes, brief: Brief) -> Program:
    """`graph` is what the route made of the case, so `brief` must be exact."""
    case = brief.case
    # An exporter leaves out an input that no output depends on.
    unused = ("x",) if case.form == "decoder" and case.returns == "state" and case.steps == 1 else ()
    feeds = {name: array for name, array in brief.inputs.items() if name not in unused}
    stages, call = runtime(f'Path("{GRAPH_FILE}").read_bytes()')
    setup = [] if brief.ends_in_conversion else brief.arrays("feeds", feeds)
    program = Program("onnx", setup, stages, [f"actual = {call}"], by_position(case), brief.outputs)
    return dataclasses.replace(program, files={GRAPH_FILE: graph})
