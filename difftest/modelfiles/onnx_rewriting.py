"""Apply the rewrites of `network/rewrites/` to the recurrent nodes of any ONNX model."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import onnx
import onnx.version_converter
from onnx import helper, numpy_helper

from difftest.modelfiles import onnx_cuts as cuts
from difftest.modelfiles.onnx_file import all_nodes, node_count, nodes_in, own_constants, shape_of, subgraphs
from difftest.modelfiles.onnx_folding import folded
from difftest.modelfiles.onnx_layers import is_recurrent
from difftest.network.activations import FUNCTIONS
from difftest.network.onnx_nodes import OLDEST_OPSET_AROUND, Node, Subgraph
from difftest.network.onnx_protos import node_proto
from difftest.network.rewrites import FOLD, WORKAROUNDS, Rewrite, rewritten
from difftest.network.rewrites.site import Sizes

_ACTIVATIONS = {function.onnx.lower(): function.onnx for function in FUNCTIONS.values()}


class _Replacement(NamedTuple):
    nodes: list[Any]
    constants: list[Any]
    used: set[str]  # the rewrites that had a part in it


def opset_of(model: Any) -> int:
    return int(max(one.version for one in model.opset_import if one.domain in ("", "ai.onnx")))


class Rewriter:
    def __init__(self, model: Any, folds: bool = True) -> None:
        """Unless it `folds`, it is quicker, and knows fewer sizes."""
        in_functions = any(is_recurrent(node) for body in model.functions for node in nodes_in(body))
        self._model = cuts.without_functions(model) if in_functions else model
        self._folded = folded(self._model) if folds else self._model
        # Folding shows sizes that inference alone does not.
        self._types = cuts.types_in(self._model) | cuts.types_in(self._folded)
        made = Counter(name for node in nodes_in(self._model.graph) for name in node.output)
        self._ambiguous = {name for name, count in made.items() if count > 1}  # two branches may use one name

    def applied(self, names: Sequence[str]) -> tuple[Any, list[str]]:
        """The model with these workarounds; and those of them that changed anything, in the table's order."""
        start = self._folded if FOLD in names else self._model
        rewrites = {name: own for name, one in WORKAROUNDS.items() if name in names and (own := one.rewrite)}
        model, used = self._rewritten(start, rewrites)
        if opset_of(start) < OLDEST_OPSET_AROUND and node_count(model) > node_count(start):
            try:
                start = onnx.version_converter.convert_version(start, OLDEST_OPSET_AROUND)
            except (RuntimeError, onnx.version_converter.ConvertError):
                return self._model, []
            model, used = self._rewritten(start, rewrites)
        used |= {FOLD} if FOLD in names and self._folded is not self._model else set()
        return model, [name for name in WORKAROUNDS if name in used]

    def _rewritten(self, start: Any, rewrites: Mapping[str, Rewrite]) -> tuple[Any, set[str]]:
        model, used, prefixes = cuts.copy_of(start), set[str](), _free_prefixes(start)

        def rewrite_in(graph: Any, outer: dict[str, Any]) -> None:
            stored, made = outer | own_constants(graph), []
            for node in graph.node:
                for inner in subgraphs(node):
                    rewrite_in(inner, stored)
                sizes = self._sizes(node, stored) if is_recurrent(node) else None
                if not (new := sizes and _in_place_of(node, stored, sizes, rewrites, prefixes)):
                    made.append(node)
                    continue
                made += new.nodes
                graph.initializer.extend(new.constants)
                used.update(new.used)
            cuts.replace_all(graph.node, made)

        rewrite_in(model.graph, {})
        if used:
            cuts.drop_unused(model)
        return model, used

    def _sizes(self, node: Any, stored: Mapping[str, Any]) -> Sizes | None:
        """None for a node that is no valid one, or whose weights are of an unknown size or type."""
        attributes = _plain(node).attributes
        if len(node.input) < 3 or not {*attributes.get("activations", ())} <= {*_ACTIVATIONS.values()}:
            return None
        r = node.input[2]
        declared = self._shape(r) if r not in stored else tuple(stored[r].dims)
        hidden = attributes.get("hidden_size", declared[-1])
        kinds = [
            self._types[name].type.tensor_type.elem_type for name in node.input[:3] if name in self._types
        ]
        kind = stored[r].data_type if r in stored else max(kinds, default=0)
        if not (hidden and kind):
            return None
        first, second = self._shape(node.input[0])[:2]
        steps, batch = (second, first) if attributes.get("layout") else (first, second)
        return Sizes(steps, batch, hidden, helper.tensor_dtype_to_np_dtype(kind).name)

    def _shape(self, name: str) -> tuple[int | None, ...]:
        shape = shape_of(self._types[name]) if name in self._types.keys() - self._ambiguous else None
        sizes = shape if shape and len(shape) == 3 else ("",) * 3
        return tuple(size if isinstance(size, int) else None for size in sizes)


def _free_prefixes(model: Any) -> Iterator[str]:
    """No name of the model begins with one of these."""
    names = [name for node in all_nodes(model) for name in (node.name, *node.input, *node.output)]
    prefixes = (f"rewritten{number}_" for number in itertools.count(1))
    return (prefix for prefix in prefixes if not any(name.startswith(prefix) for name in names))


def _plain(node: Any) -> Node:
    attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
    if "direction" in attributes:
        attributes["direction"] = attributes["direction"].decode()
    if "activations" in attributes:  # runtimes take them in any case
        words = [one.decode() for one in attributes["activations"]]
        attributes["activations"] = [_ACTIVATIONS.get(word.lower(), word) for word in words]
    return Node(node.op_type, list(node.input), list(node.output), attributes)


def _in_place_of(
    node: Any,
    stored: Mapping[str, Any],
    sizes: Sizes,
    rewrites: Mapping[str, Rewrite],
    prefixes: Iterator[str],
) -> _Replacement | None:
    # While it is rewritten, the model's own names are marked, since a rewrite may make the same.
    own = {name: f"@{name}" for name in (*node.input, *node.output) if name}
    nodes = _renamed([_plain(node)], own.__getitem__)
    constants = {own[name]: numpy_helper.to_array(stored[name]) for name in node.input if name in stored}
    used, counts = set[str](), Counter[str]()
    for name, rewrite in rewrites.items():
        before, (nodes, constants) = nodes, rewritten(nodes, constants, [rewrite], sizes, counts)
        used |= {name} if nodes != before else set()
    if not used:
        return None
    prefix = next(prefixes)

    def final(name: str) -> str:
        return name[1:] if name.startswith("@") else prefix + name

    made = list(map(node_proto, _renamed(nodes, final)))
    for number, one in enumerate(made):
        one.name = node.name if node.name and not made[1:] else f"{prefix}node{number}"
    new = (name for name in constants if name not in own.values())
    return _Replacement(made, [numpy_helper.from_array(constants[name], final(name)) for name in new], used)


def _renamed(nodes: Sequence[Node], new_name: Callable[[str], str]) -> list[Node]:
    def attribute(value: Any) -> Any:
        if not isinstance(value, Subgraph):
            return value
        ports = ([one._replace(name=new_name(one.name)) for one in side] for side in value[1:])
        return Subgraph(_renamed(value.nodes, new_name), *ports)

    return [
        Node(
            node.operator,
            [name and new_name(name) for name in node.inputs],
            [name and new_name(name) for name in node.outputs],
            {name: attribute(value) for name, value in node.attributes.items()},
        )
        for node in nodes
    ]
