"""The table of rewrites. Each writes a recurrent node of an ONNX graph another way, with the same meaning."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from difftest.case import Case
from difftest.case.hashed import Arrays
from difftest.network.onnx_nodes import Node, Subgraph
from difftest.network.rewrites import loops, spellings
from difftest.network.rewrites.site import DEFAULT_ACTIVATIONS, Site, Sizes

Rewrite = Callable[[Site], None]

_DEFAULTS = (spellings.write_activations, spellings.write_direction, spellings.write_flags)
# By the axis and the value that ask for them. Those that remove the node come last.
REWRITES: dict[tuple[str, Any], Sequence[Rewrite]] = {
    ("written_defaults", "activations"): [spellings.write_activations],
    ("written_defaults", "direction"): [spellings.write_direction],
    ("written_defaults", "flags"): [spellings.write_flags],
    ("written_defaults", "all"): _DEFAULTS,
    ("omits_hidden_size", True): [spellings.omit_hidden_size],
    ("states_as", "computed"): [spellings.compute_states],
    ("lengths_as", "computed"): [spellings.compute_lengths],
    ("weights_from", "constant_nodes"): [spellings.put_weights_in_nodes],
    ("weights_from", "slices"): [spellings.slice_weights],
    ("form", "scan"): [loops.write_as_scan],
    ("form", "onnx_loop"): [loops.write_as_loop],
    ("form", "unrolled"): [loops.unroll],
}


def rewrites_of(case: Case) -> list[Rewrite]:
    return [one for (axis, value), own in REWRITES.items() if getattr(case, axis) == value for one in own]


def rewritten(
    nodes: list[Node], constants: Arrays, rewrites: Sequence[Rewrite], sizes: Sizes
) -> tuple[list[Node], Arrays]:
    """With every recurrent node rewritten, those in subgraphs too, and the constants that are still read."""
    if not rewrites:
        return nodes, constants
    constants, names = dict(constants), Counter[str]()

    def in_place_of(node: Node) -> list[Node]:
        if node.operator in DEFAULT_ACTIVATIONS:
            site = Site(node, constants, sizes, names)
            for rewrite in rewrites:
                rewrite(site)
            return site.finished()
        inner = {name: one._replace(nodes=all_of(one.nodes)) for name, one in _subgraphs(node).items()}
        return [node._replace(attributes=node.attributes | inner)]

    def all_of(own: list[Node]) -> list[Node]:
        return [new for node in own for new in in_place_of(node)]

    nodes = all_of(nodes)
    read = set(_names_read(nodes))
    return nodes, {name: array for name, array in constants.items() if name in read}


def _subgraphs(node: Node) -> dict[str, Subgraph]:
    return {name: value for name, value in node.attributes.items() if isinstance(value, Subgraph)}


def _names_read(nodes: list[Node]) -> Iterator[str]:
    for node in nodes:
        yield from node.inputs
        for subgraph in _subgraphs(node).values():
            yield from _names_read(subgraph.nodes)
