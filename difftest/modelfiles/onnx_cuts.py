"""Open up an ONNX graph: show its inner values, take its branches, and cut nodes out of it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from difftest.case.hashed import Array, Arrays
from difftest.modelfiles.onnx_file import dtype_of, graphs_in, nodes_in, shape_of, subgraphs

_IR_WITH_BARE_INITIALIZERS = 4  # before it, each also had to be an input
_MOST_READ_BY_INFERENCE = 64  # it looks into shapes and axes, and never into weights


def copy_of(message: Any) -> Any:
    (copy := type(message)()).CopyFrom(message)
    return copy


def replace_all(field: Any, items: Iterable[Any]) -> None:
    kept = list(map(copy_of, items))
    del field[:]
    field.extend(kept)


def without_functions(model: Any) -> Any:
    """As it is, if they cannot be inlined."""
    if model.functions:
        with contextlib.suppress(RuntimeError, onnx.checker.ValidationError):
            return onnx.inliner.inline_local_functions(model)
    return model


def inferred(model: Any, strict: bool = False) -> Any:
    """With the types of its values. Its large weights are left out, since inference copies them twice."""
    graph, given = model.graph, {value.name for value in model.graph.input}
    small = [one for one in graph.initializer if math.prod(one.dims) <= _MOST_READ_BY_INFERENCE]
    weights = [
        helper.make_tensor_value_info(one.name, one.data_type, one.dims)
        for one in graph.initializer
        if math.prod(one.dims) > _MOST_READ_BY_INFERENCE and one.name not in given
    ]
    light = helper.make_graph(graph.node, "light", [*graph.input, *weights], graph.output, small)
    light.value_info.extend(graph.value_info)
    light.sparse_initializer.extend(graph.sparse_initializer)
    return onnx.shape_inference.infer_shapes(like(model, light), strict_mode=strict, data_prop=not strict)


def like(model: Any, graph: Any) -> Any:
    """A model of `graph`, with those of this one's functions and domains that it uses."""
    by_name = {(one.domain, one.name): one for one in model.functions}
    waiting, operators = list(nodes_in(graph)), set[tuple[str, str]]()
    while waiting:
        node = waiting.pop()
        if (key := (node.domain, node.op_type)) in by_name and key not in operators:
            waiting += nodes_in(by_name[key])
        operators.add(key)
    domains = {"", "ai.onnx", *(domain for domain, _ in operators)}
    return helper.make_model(
        graph,
        opset_imports=[one for one in model.opset_import if one.domain in domains],
        functions=[one for one in model.functions if (one.domain, one.name) in operators],
        ir_version=max(model.ir_version, _IR_WITH_BARE_INITIALIZERS),
    )


def types_in(model: Any) -> dict[str, Any]:
    """The `ValueInfoProto` of each value, as far as ONNX can infer it."""
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = inferred(model)
    graphs = graphs_in(model.graph)
    return {one.name: one for graph in graphs for one in (*graph.value_info, *graph.output, *graph.input)}


def reads(node: Any) -> list[str]:
    """Its inputs, and whatever its subgraphs name."""
    inner = [name for graph in subgraphs(node) for one in graph.node for name in reads(one)]
    returned = [value.name for graph in subgraphs(node) for value in graph.output]
    return [name for name in (*node.input, *inner, *returned) if name]


def label(node: Any) -> str:
    return str(node.name or next(filter(None, node.output), ""))


def branch_name(node: Any, taken: bool) -> str:
    return f"{'then' if taken else 'else'}_branch of {label(node)}"


def _needed(graph: Any) -> tuple[list[Any], set[str]]:
    """The nodes that its outputs need, and the names of those outputs and of all that the nodes read."""
    needed, nodes = {value.name for value in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(reads(node))
    return nodes[::-1], needed


def pruned(model: Any) -> Any:
    """Without the top-level nodes, constants and inputs that no output needs."""
    nodes, needed = _needed(graph := model.graph)
    inputs, stored = (
        [one for one in items if one.name in needed] for items in (graph.input, graph.initializer)
    )
    return like(model, helper.make_graph(nodes, graph.name, inputs, graph.output, stored))


def drop_unused(model: Any) -> None:
    """In place and at any depth: the nodes and constants that no output needs. Its metadata stays."""
    for graph in reversed(graphs_in(model.graph)):  # inner ones first, since nodes are copied
        nodes, needed = _needed(graph)
        unused = {tensor.name for tensor in graph.initializer} - needed
        replace_all(graph.node, nodes)
        replace_all(graph.value_info, [value for value in graph.value_info if value.name in needed])
        for field in (graph.input, graph.initializer) if unused else ():
            replace_all(field, [one for one in field if one.name not in unused])
    model.ir_version = max(model.ir_version, _IR_WITH_BARE_INITIALIZERS)


def showing(model: Any, names: Iterable[str]) -> Any:
    """With those of `names` that are tensors as its outputs."""
    types, shown = types_in(model), copy_of(model)
    values = (types.get(name) or helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names))
    replace_all(shown.graph.output, (one for one in values if dtype_of(one) or not one.type.ByteSize()))
    return shown


def with_branches_taken(model: Any, conditions: Arrays) -> Any:
    """Each top-level `If` whose condition is given is replaced by the nodes that it runs."""
    flat, nodes = copy_of(model), []
    for node in model.graph.node:
        if node.op_type != "If" or node.input[0] not in conditions:
            nodes.append(node)
            continue
        taken = "then_branch" if conditions[node.input[0]].all() else "else_branch"
        branch = next(one.g for one in node.attribute if one.name == taken)
        flat.graph.initializer.extend(branch.initializer)
        pairs = zip(branch.output, node.output, strict=True)
        nodes += [*branch.node, *(helper.make_node("Identity", [own.name], [name]) for own, name in pairs)]
    replace_all(flat.graph.node, nodes)
    return flat


def pinned(model: Any, inputs: Arrays) -> Any:
    """With the shapes of these inputs in place of its free axes."""
    fixed = copy_of(model)
    given = (
        described(one.name, inputs[one.name]) if one.name in inputs else one for one in model.graph.input
    )
    replace_all(fixed.graph.input, given)
    return fixed


def with_inputs(model: Any, inputs: Arrays) -> Any:
    """Changed in place to take these sizes, wherever it has fixed ones."""
    sizes = {value.name: shape_of(value) for value in model.graph.input if value.name in inputs}
    for value in (one for one in model.graph.input if sizes.get(one.name)):
        pairs = zip(sizes[value.name] or (), inputs[value.name].shape, strict=True)
        shape = [own or None if isinstance(own, str) else now for own, now in pairs]
        value.CopyFrom(described(value.name, inputs[value.name], shape))
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for value in (one for one in model.graph.input if one.name in stored):
        value.CopyFrom(
            helper.make_tensor_value_info(value.name, stored[value.name].data_type, stored[value.name].dims)
        )
    inner = (value for graph in graphs_in(model.graph)[1:] for value in (*graph.input, *graph.output))
    for size in (
        size for value in (*inner, *model.graph.output) for size in value.type.tensor_type.shape.dim
    ):
        size.ClearField("dim_value")
    types = types_in(model)
    for value in model.graph.output:
        value.type.CopyFrom(types[value.name].type)
    return model


def described(name: str, array: Array, shape: Sequence[int | str | None] | None = None) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape if shape is None else shape)


class Dissection:
    """A graph, and the trusted value of each of its top-level tensors in each call."""

    def __init__(self, model: Any, values: Sequence[Arrays]) -> None:
        self._model, self._values, self._types = model, values, types_in(model)
        graph = model.graph
        self._nodes, self._stored = list(graph.node), {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {name: place for place, node in enumerate(graph.node) for name in node.output if name}
        given = [value for value in graph.input if value.name not in self._stored]
        self._is_dynamic = any(isinstance(size, str) for value in given for size in shape_of(value) or ("",))
        self._variable, self._from_data = ({value.name for value in given} for _ in range(2))
        for node in graph.node:
            if self._variable.intersection(reads(node)):
                self._variable.update(filter(None, node.output))
            if self._from_data.intersection(reads(node)) and node.op_type not in ("Shape", "Size"):
                self._from_data.update(filter(None, node.output))
        self._results = [value.name for value in graph.output]
        live = self._needed_for(self._results, lambda name: True)
        # Those that depend on no input go along with the nodes that read them.
        self.places = [place for place in live if self._variable.intersection(self._nodes[place].output)]

    def node(self, place: int) -> Any:
        return self._nodes[place]

    def _needed_for(self, names: Iterable[str], follows: Any) -> list[int]:
        found, waiting = set(), list(names)
        while waiting:
            name = waiting.pop()
            if name in self._makers and self._makers[name] not in found and follows(name):
                found.add(self._makers[name])
                waiting += reads(self._nodes[self._makers[name]])
        return sorted(found)

    def cut(self, places: Collection[int], folded: bool = False) -> tuple[Any, tuple[Arrays, ...]]:
        """Those nodes alone, and their inputs. If `folded`, constants stand for what works them out."""
        known = self._values[0]
        wanted = (name for place in places for name in reads(self._nodes[place]))
        along = self._needed_for(
            wanted, lambda name: name not in known or not (folded or name in self._variable)
        )
        nodes = [self._nodes[place] for place in sorted({*places, *along})]
        made = [name for node in nodes for name in node.output if name]
        needed = [
            name for name in dict.fromkeys(name for one in nodes for name in reads(one)) if name not in made
        ]
        inputs = [name for name in needed if name in self._from_data]
        # A runtime may refuse a shape that comes as an input.
        constants = [
            self._stored[name] if name in self._stored else numpy_helper.from_array(known[name], name)
            for name in needed
            if name not in inputs and (name in self._stored or name in known)
        ]
        outside = (self._nodes[place] for place in self.places if place not in places)
        read = {*self._results, *(name for node in outside for name in reads(node))}
        outputs = [name for name in made if name in read and name in known and name in self._variable]
        ports = [self._port(name, True) for name in inputs], [self._port(name, False) for name in outputs]
        graph = helper.make_graph(nodes, "part", *ports, constants)
        calls = tuple({name: values[name] for name in inputs} for values in self._values)
        return like(self._model, graph), calls

    def _port(self, name: str, is_input: bool) -> Any:
        """An axis that was free in the whole graph stays free, since a runtime may treat it otherwise."""
        array = self._values[0][name]
        shape = shape_of(self._types[name]) if name in self._types else None
        if not self._is_dynamic:
            return described(name, array)
        if shape is None or len(shape) != array.ndim:
            shape = ("",) * array.ndim
        sizes: list[int | str | None] = []
        for own, size in zip(shape, array.shape, strict=True):
            if own == size or (own and isinstance(own, str)):
                sizes.append(own)
            else:  # some runtimes refuse an input whose free axis has no name
                sizes.append(f"size_{size}" if is_input else None)
        return described(name, array, sizes)
