"""The table of rewrites. Each writes a recurrent node of an ONNX graph another way, with the same meaning."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from difftest.case import Case
from difftest.case.hashed import Arrays
from difftest.network.onnx_nodes import Node, Subgraph
from difftest.network.rewrites import loops, masking, spellings, workarounds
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


class Workaround(NamedTuple):
    words: str  # what to do, in Markdown
    rewrite: Rewrite | None  # None for the one that concerns the whole graph
    writes_out: bool = False  # no recurrent operator is left, which costs speed


FOLD, SCAN = "fold-constants", "write-as-scan"
# They are applied in this order, each to what those before it have left.
WORKAROUNDS = {
    FOLD: Workaround("fold the graph's constants", None),
    "uncouple-gates": Workaround(
        "give the forget gate its own weights in place of `input_forget`", workarounds.uncouple_gates
    ),
    "transpose-layout": Workaround(
        "transpose the tensors in place of `layout=1`", workarounds.transpose_layout
    ),
    "write-parameters": Workaround(
        "write out each activation's alpha and beta", workarounds.write_parameters
    ),
    "split-directions": Workaround("split the bidirectional node in two", workarounds.split_directions),
    "reverse-input": Workaround(
        "reverse the input and the output in place of `direction=reverse`", workarounds.reverse_input
    ),
    "mask-padding": Workaround("mask the padding in place of `sequence_lens`", masking.mask_padding),
    "drop-defaults": Workaround(
        "drop the attributes that have their default values", workarounds.drop_defaults
    ),
    "write-hidden-size": Workaround("write out `hidden_size`", workarounds.write_hidden_size),
    "give-bias": Workaround("give a bias of zeros in place of none", workarounds.give_bias),
    "give-states": Workaround(
        "give initial states of zeros in place of omitted ones", workarounds.give_states
    ),
    "name-outputs": Workaround("name the outputs that are left out", workarounds.name_outputs),
    "drop-empty-names": Workaround(
        "drop the empty names at the end of the node", workarounds.drop_empty_names
    ),
    SCAN: Workaround("write the cell in plain operators, in a `Scan`", loops.write_as_scan, True),
    "write-as-loop": Workaround("write the cell in plain operators, in a `Loop`", loops.write_as_loop, True),
    "unroll": Workaround("write the cell in plain operators, once for each step", loops.unroll, True),
}


def rewrites_of(case: Case) -> list[Rewrite]:
    return [one for (axis, value), own in REWRITES.items() if getattr(case, axis) == value for one in own]


def rewritten(
    nodes: list[Node], constants: Arrays, rewrites: Sequence[Rewrite], sizes: Sizes, names: Counter[str]
) -> tuple[list[Node], Arrays]:
    """With every recurrent node rewritten, those in subgraphs too, and the constants that are still read.

    `names` counts those that rewrites have made in this graph.
    """
    if not rewrites:
        return nodes, constants
    constants = dict(constants)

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
