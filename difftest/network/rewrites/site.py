"""`Site`: one recurrent node while it is rewritten, and the nodes that are put before it."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from difftest.case.hashed import Array, Arrays
from difftest.network.onnx_nodes import Node

# Of each recurrent operator, for one direction.
DEFAULT_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
SLOTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
INT32, INT64 = 6, 7  # as `Cast` names them
_FLOATS = {"float32": 1, "float16": 10, "float64": 11, "bfloat16": 16}
_BEFORE_THE_FIRST = -(2**63)  # where a `Slice` that steps backward ends


class Sizes(NamedTuple):
    steps: int | None  # None where the axis is free
    batch: int | None
    hidden: int
    dtype: str


class Site:
    def __init__(self, node: Node, constants: Arrays, sizes: Sizes, names: Counter[str]) -> None:
        """`constants` and the count of the `names` that were made belong to the whole graph."""
        self.operator, self.outputs, self.attributes = node.operator, node.outputs, dict(node.attributes)
        self.inputs = dict(zip(SLOTS, node.inputs, strict=False))
        self.constants, self.sizes, self._names = constants, sizes, names
        self.nodes: list[Node] = []
        self.is_replaced = False
        self.layout = int(node.attributes.get("layout", 0))
        direction = node.attributes.get("direction", "forward")
        self.backward = [False, True] if direction == "bidirectional" else [direction == "reverse"]
        self.default_activations = DEFAULT_ACTIVATIONS[node.operator] * len(self.backward)
        self.state_slots = ("initial_h", "initial_c") if node.operator == "LSTM" else ("initial_h",)

    def finished(self) -> list[Node]:
        own = Node(self.operator, list(self.inputs.values()), self.outputs, self.attributes)
        return self.nodes if self.is_replaced else [*self.nodes, own]

    def give(self, slot: str, name: str) -> None:
        """One of the node's optional inputs."""
        self.inputs = dict.fromkeys(SLOTS[: SLOTS.index(slot)], "") | self.inputs | {slot: name}

    def replace(self, places: Sequence[int] = (0, 1, 2)) -> dict[int, tuple[str, str]]:
        """Add the node now, with new names for these outputs. Returns, by place, the old name and the new."""
        own = {place: name for place, name in enumerate(self.outputs) if name and place in places}
        names = {place: (name, self.name("output")) for place, name in own.items()}
        self.outputs = [names[place][1] if place in own else one for place, one in enumerate(self.outputs)]
        self.nodes, self.is_replaced = self.finished(), True
        return names

    def call_last(self, name: str) -> None:
        """Give the result of the last node this name."""
        self.nodes[-1] = self.nodes[-1]._replace(outputs=[name])

    def name(self, stem: str) -> str:
        self._names[stem] += 1
        return f"{stem}_{self._names[stem]}"

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.add_many(1, operator, *inputs, **attributes)[0]

    def add_many(self, count: int, operator: str, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [self.name(operator.lower()) for _ in range(count)]
        self.nodes.append(Node(operator, list(inputs), list(outputs), attributes))
        return outputs

    @contextlib.contextmanager
    def subgraph(self) -> Iterator[list[Node]]:
        """What is added meanwhile goes into this list."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def constant(self, stem: str, array: Array) -> str:
        self.constants[name := self.name(stem)] = np.asarray(array, order="C")
        return name

    def integers(self, value: int | list[int]) -> str:
        name = f"int_{value}" if isinstance(value, int) else "_".join(["ints", *map(str, value)])
        self.constants[name := name.replace("-", "minus")] = np.array(value, np.int64)
        return name

    def number(self, value: float) -> str:
        name = f"float_{value}".replace("-", "minus").replace(".", "_")
        self.constants[name] = np.array(value, self.sizes.dtype)
        return name

    def known(self, slot: str) -> Array | None:
        """The value of one of the node's inputs, if it is a constant."""
        return self.constants.get(self.inputs.get(slot, ""))

    def steps_in_x(self) -> str:
        """A scalar."""
        return self.add("Gather", self.add("Shape", self.inputs["X"]), self.integers(self.layout))

    def state_sizes(self) -> tuple[list[int], list[int]]:
        """Those of an initial state before its batch axis, and those after it."""
        directions, hidden = [len(self.backward)], [self.sizes.hidden]
        return ([], directions + hidden) if self.layout else (directions, hidden)

    def zeros(self, before: list[int], after: list[int]) -> str:
        """Of a shape that has the batch size of X between these sizes."""
        batch = self.add("Gather", self.add("Shape", self.inputs["X"]), self.integers([1 - self.layout]))
        parts = [*([self.integers(before)] if before else []), batch, self.integers(after)]
        return self.add("Expand", self.number(0), self.add("Concat", *parts, axis=0))

    def positions(self) -> str:
        """The number of each step, in the shape (steps, 1, 1)."""
        if self.sizes.steps:
            return self.constant("steps", np.arange(self.sizes.steps, dtype=np.int64).reshape(-1, 1, 1))
        counted = self.add("Range", self.integers(0), self.steps_in_x(), self.integers(1))
        return self.add("Unsqueeze", counted, self.integers([1, 2]))

    def lengths(self) -> str:
        return self.add("Cast", self.inputs["sequence_lens"], to=INT64)

    def as_floats(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=_FLOATS[self.sizes.dtype])

    def flipped(self, sequence: str) -> str:
        """Along its first axis."""
        return self.add("Slice", sequence, *(self.integers([at]) for at in (-1, _BEFORE_THE_FIRST, 0, -1)))
