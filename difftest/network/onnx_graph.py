"""A case as an ONNX graph in plain values, which the builder and a report's script both read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from difftest.case import Case, direction_count
from difftest.case.hashed import Array, Arrays
from difftest.errors import InvalidInput, Unsupported
from difftest.network import data
from difftest.network.activations import FUNCTIONS
from difftest.network.description import Network, Port, from_layout, output_shapes
from difftest.network.layouts import onnx_weights

OPERATORS = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "RNN", "rnn_relu": "RNN"}
OUTPUTS = {"y": "Y", "h_n": "Y_h", "c_n": "Y_c"}
OPSET = 14  # the first with `layout`
_OLDEST_OPSET = 7
_STATES = {"h0": "initial_h", "c0": "initial_c"}
_SLOTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Graph(NamedTuple):
    nodes: list[Node]
    inputs: list[Port]
    outputs: list[Port]
    constants: Arrays


def _ending(case: Case, layer: int) -> str:
    return f"_l{layer}" * (case.layers > 1)


def _port(case: Case, name: str, origin: str, array: Array, dimensions: tuple[str, ...]) -> Port:
    """From time-major. With `layout=1` the batch comes first, in the states too."""
    if case.layout == "batch_first":
        array = np.moveaxis(array, dimensions.index("batch"), 0)
        dimensions = ("batch", *(one for one in dimensions if one != "batch"))
    return Port(name, origin, np.ascontiguousarray(array), dimensions)


def _states(case: Case, names: dict[str, str], arrays: Arrays) -> list[Port]:
    by_layer = {origin: np.split(arrays[origin], case.layers) for origin in names if origin in arrays}
    return [
        _port(
            case, names[origin] + _ending(case, layer), origin, parts[layer], ("directions", "batch", "units")
        )
        for layer in range(case.layers)
        for origin, parts in by_layer.items()
    ]


def _weights(case: Case, weights: Arrays) -> Arrays:
    return {
        name + _ending(case, layer): array
        for layer in range(case.layers)
        for name, array in onnx_weights(case, weights, layer).items()
    }


def onnx_inputs(case: Case, weights: Arrays, inputs: Arrays) -> list[Port]:
    ports = [_port(case, "X", "x", from_layout(case, "x", inputs["x"]), ("steps", "batch", "units"))]
    if case.weights_as == "inputs":
        ports += [Port(name, "", array, ()) for name, array in _weights(case, weights).items()]
    if "lengths" in inputs:
        ports.append(Port("sequence_lens", "lengths", inputs["lengths"].astype(np.int32), ("batch",)))
    return ports + _states(case, _STATES, inputs)


def onnx_outputs(case: Case, outputs: Arrays) -> list[Port]:
    ports = []
    if "y" in outputs:
        y = np.stack(np.split(from_layout(case, "y", outputs["y"]), direction_count(case), axis=2), axis=1)
        ports.append(_port(case, "Y", "y", y, ("steps", "directions", "batch", "units")))
    return ports + _states(case, {name: OUTPUTS[name] for name in ("h_n", "c_n")}, outputs)


def _attributes(case: Case) -> dict[str, Any]:
    network = Network(case)
    functions = [one for scan in network.layers[0] for one in network.activations[scan.suffix].values()]
    named = case.activations != "default" or case.cell == "rnn_relu"
    given = [one.parameters for one in functions if case.activation_parameters != "omitted"]
    attributes = {
        "hidden_size": case.hidden_size,
        "direction": case.direction != "forward" and case.direction,
        "layout": int(case.layout == "batch_first"),
        "clip": float(case.clip),
        "activations": [FUNCTIONS[one.name].onnx for one in functions if named],
        # "The values are consumed in the order of activation functions": one that needs none takes none.
        "activation_alpha": [one[0] for one in given if one],
        "activation_beta": [one[1] for one in given if one[1:]],
        "input_forget": int(case.coupled_gates),
        "linear_before_reset": int(case.cell == "gru" and case.gru_reset == "after"),
    }
    return {name: value for name, value in attributes.items() if value}


def _listed(case: Case, names: Sequence[str], present: set[str]) -> list[str]:
    listed = [name if name in present else "" for name in names]
    while not (case.blank_names or listed[-1]):
        listed.pop()
    return listed


def graph_of(case: Case, weights: Arrays) -> Graph:
    """One node per layer. Between two, the directions are joined as PyTorch's exporter joins them."""
    inputs = onnx_inputs(case, weights, data.inputs(case))
    outputs = onnx_outputs(
        case, {name: np.zeros(shape, case.dtype) for name, shape in output_shapes(case).items()}
    )
    constants = _weights(case, weights) if case.weights_as == "initializers" else {}
    present = {*constants, *(port.name for port in (*inputs, *outputs))}
    is_lstm, nodes, x = case.cell == "lstm", [], "X"
    for layer in range(case.layers):
        ending, is_top = _ending(case, layer), layer == case.layers - 1
        y = "Y" if is_top else "Y" + ending
        slots = [
            x,
            *(name + ending * (name != "sequence_lens") for name in _SLOTS[1 : None if is_lstm else -2]),
        ]
        results = [y, "Y_h" + ending, *["Y_c" + ending] * is_lstm]
        present |= {x} if is_top else {x, y}
        names = (_listed(case, wanted, present) for wanted in (slots, results))
        nodes.append(Node(OPERATORS[case.cell], next(names), next(names), _attributes(case)))
        if not is_top:
            if case.layout == "time_major":
                nodes.append(Node("Transpose", [y], [y := y + "_transposed"], {"perm": [0, 2, 1, 3]}))
            nodes.append(Node("Reshape", [y, "joined"], [x := "X" + _ending(case, layer + 1)], {}))
            constants["joined"] = np.array([0, 0, -1], np.int64)
    return Graph(nodes, inputs, outputs, constants)


def build_onnx(case: Case, opset: Any = OPSET) -> Any:
    """The `ModelProto`."""
    import onnx
    from onnx import helper

    newest = onnx.defs.onnx_opset_version()
    if opset not in range(_OLDEST_OPSET, newest + 1):
        raise InvalidInput(
            f"The option opset is {opset!r}. Give it numbers from {_OLDEST_OPSET} to {newest}."
        )
    if opset < OPSET and case.layout == "batch_first":
        raise Unsupported(f"ONNX has no layout=1 before opset {OPSET}")
    graph = graph_of(case, data.weights(case))

    def described(port: Port) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(port.array.dtype)
        return helper.make_tensor_value_info(port.name, kind, port.shape(case))

    proto = helper.make_graph(
        [helper.make_node(*node[:3], **node.attributes) for node in graph.nodes],
        "graph",
        list(map(described, graph.inputs)),
        list(map(described, graph.outputs)),
        [onnx.numpy_helper.from_array(array, name) for name, array in graph.constants.items()],
    )
    # With the oldest IR version that has the opset, since runtimes refuse one that is newer than they are.
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(
        proto, opset_imports=opsets, ir_version=max(4, helper.find_min_ir_version_for(opsets))
    )
