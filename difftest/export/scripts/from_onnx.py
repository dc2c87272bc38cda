"""Scripts that start from an ONNX graph, for a runtime that gets a right graph wrong. None needs PyTorch."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from difftest.case.sources import ONNX, PYTORCH
from difftest.case.space import expressible
from difftest.export.scripts.program import Brief, Program, bound_dict, by_position, copies, literal
from difftest.export.scripts.route import Route
from difftest.network.description import Port
from difftest.network.onnx_graph import OPSET, Graph
from difftest.network.onnx_nodes import Node, Subgraph, Value
from difftest.network.text import enclosed, indented

GRAPH_FILE = "model.onnx"
_TYPES = {"float32": "FLOAT", "float64": "DOUBLE"}  # the others have NumPy's names


def from_files(route: Route, brief: Brief, setup: list[str], feeds: Iterable[dict[str, str]]) -> Program:
    """For a graph that lies beside the script."""
    return _program(route, brief, [f'model = onnx.load("{GRAPH_FILE}")', *setup], feeds)


def whole_graph(route: Route, brief: Brief) -> Program:
    """The graph that an ONNX backend is given."""
    graph = brief.graph
    names = [f"actual[{index}]" for index in range(len(graph.outputs))]
    program = _program(route, brief, model_lines(brief, graph), brief.feeds(ONNX, copies(names)))
    program.oracle = "the operator's equations, worked out in float64"
    return brief.expecting(program, ONNX, names)


def _program(route: Route, brief: Brief, setup: list[str], feeds: Iterable[dict[str, str]]) -> Program:
    first, *later = [[]] if brief.ends_in_conversion else (bound_dict("feeds", one) for one in feeds)
    return route.after(ONNX, [*setup, *first], later)


def as_one_node(brief: Brief) -> Brief | None:
    """For a PyTorch case: the node that an exporter writes for it."""
    case = brief.case
    if case.layers > 1:
        return None
    case = dataclasses.replace(case, layout="time_major", returns="all", bias=case.bias and brief.exact)
    return brief.about(case, ONNX) if expressible(ONNX).admits(case) else None


def _opset(brief: Brief) -> int:
    return int(brief.options.get("opset", OPSET))


class _Source(str):
    def __repr__(self) -> str:
        return str(self)


def _node(start: str, node: Node, end: str = "") -> list[str]:
    keywords = (f"{name}={literal(value)}" for name, value in node.attributes.items())
    return enclosed(f"{start}helper.make_node(", [*map(literal, node[:3]), *keywords], ")" + end)


def _described(name: str, dtype: str, shape: str) -> str:
    return f"helper.make_tensor_value_info({name}, TensorProto.{_TYPES.get(dtype, dtype.upper())}, {shape})"


def _values(name: str, values: list[Value]) -> list[str]:
    items = [_described(literal(one.name), one.dtype, literal(one.shape)) for one in values]
    return enclosed(f"{name} = [", items, "]")


def _nodes(brief: Brief, nodes: list[Node], numbers: Iterator[int]) -> list[str]:
    """They define `nodes`, and before that each subgraph."""
    before, listed = list[str](), []
    for node in nodes:
        attributes = dict(node.attributes)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = _Source(f"numpy_helper.from_array({brief.array(value)})")
            elif isinstance(value, Subgraph):
                attributes[name] = _Source(f"{name}_{next(numbers)}")
                before += [
                    *_nodes(brief, value.nodes, numbers),
                    *_values("inputs", value.inputs),
                    *_values("outputs", value.outputs),
                    f'{attributes[name]} = helper.make_graph(nodes, "{name}", inputs, outputs)',
                ]
        listed += _node("", node._replace(attributes=attributes), ",")
    return [*before, "nodes = [", *indented(listed), "]"]


def _ports(brief: Brief, graph: Graph) -> tuple[list[str], str]:
    """Lines that describe the inputs and outputs, and the two arguments that then give them."""
    shapes = {port.name: literal(port.shape(brief.case)) for port in (*graph.inputs, *graph.outputs)}

    def one_by_one(name: str, ports: list[Port]) -> list[str]:
        items = [_described(f'"{port.name}"', port.array.dtype.name, shapes[port.name]) for port in ports]
        return enclosed(f"{name} = [", items, "]")

    apart = [*one_by_one("inputs", graph.inputs), *one_by_one("outputs", graph.outputs)]
    together = [
        *bound_dict("shapes", shapes),
        f"ports = [{_described('name', brief.case.dtype, 'shapes[name]')} for name in shapes]",
    ]
    if len(together) < len(apart) and all(port.array.dtype == brief.case.dtype for port in graph.inputs):
        return together, f"ports[:{len(graph.inputs)}], ports[{len(graph.inputs)}:]"
    return apart, "inputs, outputs"


def model_lines(brief: Brief, graph: Graph) -> list[str]:
    """They define `model`."""
    ports, given = _ports(brief, graph)
    opset = f'helper.make_opsetid("", {_opset(brief)})'
    if graph.nodes[1:]:
        nodes, listed = _nodes(brief, graph.nodes, itertools.count(1)), "nodes"
    else:
        nodes, listed = _node("node = ", graph.nodes[0]), "[node]"
    if graph.constants:
        constants = "constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]"
        ports, given = [*brief.arrays("weights", graph.constants), *ports, constants], f"{given}, constants"
    return [
        *nodes,
        *ports,
        f'graph = helper.make_graph({listed}, "graph", {given})',
        f"model = helper.make_model_gen_version(graph, opset_imports=[{opset}])",
    ]


def attached(graph: bytes, route: Route, brief: Brief) -> Program:
    """`graph` is what the route made of the case, so `brief` must be exact."""
    case = brief.case
    # An exporter leaves out an input that no output depends on.
    unused = ("x",) if case.form == "decoder" and case.returns == "state" and case.steps == 1 else ()
    outputs = by_position(case)
    feeds = (
        {name: one[name] for name in one if name not in unused}
        for one in brief.feeds(PYTORCH, copies([*outputs.values()]))
    )
    program = from_files(route, brief, [], feeds)
    return dataclasses.replace(program, actual=outputs, expected=brief.outputs, files={GRAPH_FILE: graph})
