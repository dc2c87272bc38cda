"""A case as an ONNX graph in plain values, which the builder and a report's script both read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from difftest.case import Case, direction_count, gives_every_step, is_in_a_graph
from difftest.case.hashed import Array, Arrays
from difftest.errors import InvalidInput, Unsupported
from difftest.network import data
from difftest.network.activations import FUNCTIONS
from difftest.network.description import Network, Port, dimensions, from_layout, output_shapes
from difftest.network.layouts import onnx_weights
from difftest.network.onnx_nodes import OLDEST_OPSET_AROUND, Node, Wiring, add_surrounded
from difftest.network.rewrites import rewrites_of, rewritten
from difftest.network.rewrites.site import SLOTS, Sizes

OPERATORS = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "RNN", "rnn_relu": "RNN"}
OUTPUTS = {"y": "Y", "h_n": "Y_h", "c_n": "Y_c"}
OPSET = 14  # the first with `layout`
_OLDEST_OPSET = 7
_STATES = {"h0": "initial_h", "c0": "initial_c"}


class Graph(NamedTuple):
    nodes: list[Node]
    inputs: list[Port]
    outputs: list[Port]
    constants: Arrays


def _ending(case: Case, layer: int) -> str:
    return f"_l{layer}" if case.layers > 1 else ""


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


def _lengths(inputs: Arrays) -> list[Port]:
    if "lengths" not in inputs:
        return []
    return [Port("sequence_lens", "lengths", inputs["lengths"].astype(np.int32), ("batch",))]


def onnx_inputs(case: Case, weights: Arrays, inputs: Arrays) -> list[Port]:
    ports = [Port("X", "x", inputs["x"], dimensions(case, "x"))]
    if case.weights_as == "inputs":
        ports += [Port(name, "", array, ()) for name, array in _weights(case, weights).items()]
    ports += _lengths(inputs) if case.lengths_as == "input" else []
    return ports + (_states(case, _STATES, inputs) if case.states_as == "inputs" else [])


def _constants(case: Case, weights: Arrays, inputs: Arrays) -> Arrays:
    """What the layers read, and `onnx_inputs` leaves out."""
    ports = [] if case.lengths_as == "input" else _lengths(inputs)
    ports += [] if case.states_as == "inputs" else _states(case, _STATES, inputs)
    own = _weights(case, weights) if case.weights_as == "initializers" else {}
    return own | {port.name: port.array for port in ports}


def onnx_outputs(case: Case, outputs: Arrays) -> list[Port]:
    ports = []
    if is_in_a_graph(case):
        ports.append(Port("Y", "y", outputs["y"], _counted(case)))
    elif "y" in outputs:
        y = np.stack(np.split(from_layout(case, "y", outputs["y"]), direction_count(case), axis=2), axis=1)
        ports.append(_port(case, "Y", "y", y, ("steps", "directions", "batch", "units")))
    return ports + _states(case, {name: OUTPUTS[name] for name in ("h_n", "c_n")}, outputs)


def _counted(case: Case) -> tuple[str, ...]:
    """The axes of `Y` in a graph. A single step stays single, however many the input has."""
    return tuple(
        axis if axis != "steps" or gives_every_step(case) else "one" for axis in dimensions(case, "y")
    )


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


def graph_of(case: Case, weights: Arrays, first_call: Arrays) -> Graph:
    """One node per layer and those of the graph around them, rewritten as the case says."""
    inputs = onnx_inputs(case, weights, first_call)
    outputs = onnx_outputs(
        case, {name: np.zeros(shape, case.dtype) for name, shape in output_shapes(case).items()}
    )
    graph = Wiring(case, _constants(case, weights, first_call))
    given, wanted = {*graph.constants, *(port.name for port in inputs)}, [port.name for port in outputs]

    def add_joined(inner: Wiring, x: str, tag: str, states: list[str]) -> str:
        y = "Y" + _ending(case, case.layers - 1) + "_layer"
        _add_layers(inner, given, x, y, tag, [y, *states])
        return inner.joined(y + tag, "Y_joined" + tag)

    if is_in_a_graph(case):
        add_surrounded(graph, weights, add_joined, wanted[1:], "Y_h" + _ending(case, case.layers - 1))
    else:
        _add_layers(graph, given, "X", "Y", "", wanted)
    steps, batch = None if case.dynamic_steps else case.steps, None if case.dynamic_batch else case.batch
    sizes = Sizes(steps, batch, case.hidden_size, case.dtype)
    nodes, constants = rewritten(graph.nodes, graph.constants, rewrites_of(case), sizes, Counter())
    return Graph(nodes, inputs, outputs, constants)


def _add_layers(graph: Wiring, given: set[str], x: str, top_y: str, tag: str, wanted: list[str]) -> None:
    """Each name that is made here ends in `tag`."""
    case = graph.case
    is_lstm = case.cell == "lstm"
    for layer in range(case.layers):
        ending, is_top = _ending(case, layer), layer == case.layers - 1
        y = top_y if is_top else "Y" + ending
        slots = (name + ending * (name != "sequence_lens") for name in SLOTS[1 : None if is_lstm else -2])
        results = _listed(
            case,
            [y, "Y_h" + ending, *(["Y_c" + ending] if is_lstm else [])],
            {*wanted, *([] if is_top else [y])},
        )
        inputs, outputs = _listed(case, [x, *slots], {x, *given}), [name and name + tag for name in results]
        graph.nodes.append(Node(OPERATORS[case.cell], inputs, outputs, _attributes(case)))
        if not is_top:
            x = graph.joined(y + tag, "X" + _ending(case, layer + 1) + tag)


def build_onnx(case: Case, opset: Any = OPSET) -> Any:
    """The `ModelProto`."""
    import onnx
    from onnx import helper

    from difftest.network.onnx_protos import node_proto, value_proto

    newest = onnx.defs.onnx_opset_version()
    if opset not in range(_OLDEST_OPSET, newest + 1):
        raise InvalidInput(
            f"The option opset is {opset!r}. Give it numbers from {_OLDEST_OPSET} to {newest}."
        )
    if opset < OPSET and case.layout == "batch_first":
        raise Unsupported(f"ONNX has no layout=1 before opset {OPSET}")
    if opset < OLDEST_OPSET_AROUND and is_in_a_graph(case):
        raise Unsupported(f"the graph around the layer is written for opset {OLDEST_OPSET_AROUND} and later")
    if opset < OPSET and rewrites_of(case):
        raise Unsupported(f"other spellings and written-out cells are for opset {OPSET} and later")
    graph = graph_of(case, data.weights(case), data.inputs(case))
    inputs, outputs = (
        [value_proto(port.name, port.array.dtype, port.shape(case)) for port in side]
        for side in (graph.inputs, graph.outputs)
    )
    proto = helper.make_graph(
        list(map(node_proto, graph.nodes)),
        "graph",
        inputs,
        outputs,
        [onnx.numpy_helper.from_array(array, name) for name, array in graph.constants.items()],
    )
    # With the oldest IR version that has the opset, since runtimes refuse one that is newer than they are.
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(
        proto, opset_imports=opsets, ir_version=max(4, helper.find_min_ir_version_for(opsets))
    )
