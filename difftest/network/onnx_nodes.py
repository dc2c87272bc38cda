"""ONNX nodes in plain values, and those of the graph around the layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from difftest.case import Case, direction_count
from difftest.case.hashed import Arrays
from difftest.network.description import HEAD_UNITS, KERNEL, dimensions

OLDEST_OPSET_AROUND = 13  # from here on, these operators take their axes as inputs


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Value(NamedTuple):
    name: str
    dtype: str
    shape: list[int | None] | None = None


class Subgraph(NamedTuple):
    """An attribute that is a graph. It may read the values of the graph around it."""

    nodes: list[Node]
    inputs: list[Value]
    outputs: list[Value]


class Wiring:
    """Collects nodes, and the constants that they read."""

    def __init__(self, case: Case, constants: Arrays) -> None:
        self.case, self.constants = case, constants
        self.nodes: list[Node] = []

    def add(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(Node(operator, inputs, [output], attributes))
        return output

    def constant(self, name: str, value: Any, dtype: str = "int64") -> str:
        self.constants[name] = np.array(value, dtype)
        return name

    def joined(self, y: str, output: str) -> str:
        """A layer's directions side by side, as PyTorch's exporter joins them."""
        if self.case.layout == "time_major":
            y = self.add("Transpose", [y], y + "_transposed", perm=[0, 2, 1, 3])
        return self.add("Reshape", [y, self.constant("joined", [0, 0, -1])], output)


# Adds the layers, given their input, an ending for the names that they make, and which states to name.
# Returns the name of the top one's joined output.
AddLayers = Callable[[Wiring, str, str, list[str]], str]


def add_surrounded(graph: Wiring, weights: Arrays, layers: AddLayers, states: list[str], top_h: str) -> None:
    """From `X` to `Y` and `states`. `top_h` names the top layer's final state."""
    case, x = graph.case, _front(graph, weights)
    states = list(dict.fromkeys([*states, *([top_h] if case.head == "final_states" else [])]))
    y = _branch(graph, x, layers, states) if case.wiring == "branch" else layers(graph, x, "", states)
    if case.wiring == "residual":
        added = graph.add("Concat", [x, x], "X_twice", axis=2) if direction_count(case) == 2 else x
        y = graph.add("Add", [y, added], "Y_sum")
    elif case.wiring == "shared":
        halved = graph.add("Mul", [x, graph.constant("half", 0.5, case.dtype)], "X_halved")
        y = graph.add("Add", [y, layers(graph, halved, "_again", [])], "Y_sum")
    if case.head != "none":
        _head(graph, weights, y, top_h)
    else:
        graph.nodes[-1].outputs[0] = "Y"


def _front(graph: Wiring, weights: Arrays) -> str:
    case = graph.case
    graph.constants |= {name: array for name, array in weights.items() if name.startswith("front_")}
    if case.front != "convolution":
        return "X" if case.front == "none" else graph.add("Gather", ["front_weight", "X"], "X_front")
    there, back = ([0, 2, 1], [0, 2, 1]) if case.layout == "batch_first" else ([1, 2, 0], [2, 0, 1])
    x = graph.add("Transpose", ["X"], "X_channels", perm=there)
    x = graph.add(
        "Conv",
        [x, "front_weight", "front_bias"],
        "X_convolved",
        kernel_shape=[KERNEL],
        pads=[KERNEL // 2] * 2,
    )
    return graph.add("Transpose", [x], "X_front", perm=back)


def _branch(graph: Wiring, x: str, layers: AddLayers, states: list[str]) -> str:
    largest = graph.add("ReduceMax", [graph.add("Abs", [x], "X_size")], "X_largest", keepdims=0)
    always = graph.add("GreaterOrEqual", [largest, graph.constant("zero", 0, graph.case.dtype)], "always")
    branches = {}
    for name in ("then", "else"):
        inner = Wiring(graph.case, graph.constants)
        y = layers(inner, x if name == "then" else inner.add("Neg", [x], "X_negated"), f"_{name}", states)
        outputs = [Value(one, graph.case.dtype) for one in (y, *(f"{state}_{name}" for state in states))]
        branches[f"{name}_branch"] = Subgraph(inner.nodes, [], outputs)
    graph.nodes.append(Node("If", [always], ["Y_chosen", *states], branches))
    return "Y_chosen"


def _head(graph: Wiring, weights: Arrays, y: str, top_h: str) -> None:
    """Two of them read a shape, which shows where a converter has recorded a wrong one."""
    case, time = graph.case, dimensions(graph.case, "y").index("steps")
    graph.constants |= {name: array for name, array in weights.items() if name.startswith("head_")}

    def sizes(tensor: str, axes: list[int], last: int) -> str:
        shape = graph.add("Shape", [tensor], "shape")
        leading = graph.add("Gather", [shape, graph.constant("axes", axes)], "leading")
        return graph.add("Concat", [leading, graph.constant("trailing", [last])], "new_shape", axis=0)

    if case.head == "per_step":
        rows = graph.add("Flatten", [y], "rows", axis=2)
    elif case.head == "last_step":
        rows = graph.add("Gather", [y, graph.constant("last", -1)], "rows", axis=time)
    else:
        by_row = top_h if time else graph.add("Transpose", [top_h], "by_row", perm=[1, 0, 2])
        rows = graph.add("Reshape", [by_row, sizes(top_h, [1 - time], -1)], "rows")
    scores = graph.add("Gemm", [rows, "head_weight", "head_bias"], "scores", transB=1)
    if case.head == "per_step":
        graph.add("Reshape", [scores, sizes(y, [0, 1], HEAD_UNITS)], "Y")
    else:
        graph.add("Unsqueeze", [scores, graph.constant("time", [time])], "Y")
