"""Work out in advance whatever in an ONNX graph does not depend on the numbers of its inputs."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from difftest.case.hashed import Arrays
from difftest.modelfiles import onnx_cuts as cuts
from difftest.modelfiles.onnx_file import RANDOM, own_constants, shape_of, subgraphs


def folded(model: Any) -> Any:
    """Each branch whose condition is constant is taken, which may make further shapes known."""
    changed = cuts.copy_of(model)
    while True:
        graph, count = changed.graph, len(changed.graph.node)
        known = _fold_once(changed)
        if any(node.op_type == "If" and node.input[0] in known for node in graph.node):
            changed = cuts.with_branches_taken(changed, known)
        elif len(graph.node) == count:
            break
    if list(changed.graph.node) == list(model.graph.node):
        return model
    cuts.drop_unused(changed)
    return changed


def _fold_once(model: Any) -> Arrays:
    """In place. Returns the constants."""
    graph, types = model.graph, cuts.types_in(model)
    known = {name: numpy_helper.to_array(tensor) for name, tensor in own_constants(graph).items()}
    opsets = {one.domain: one.version for one in model.opset_import}
    outputs, kept = {value.name for value in graph.output}, []
    for node in graph.node:
        values = None if outputs.intersection(node.output) else _values_of(node, known, types, opsets)
        if values is None:
            kept.append(node)
        else:
            known |= values
            graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in values.items())
    cuts.replace_all(graph.node, kept)
    return known


def _values_of(node: Any, known: Arrays, types: dict[str, Any], opsets: dict[str, int]) -> Arrays | None:
    """None unless they are the same in every call."""
    if node.domain or subgraphs(node) or node.op_type in (*RANDOM, "Dropout", "Constant", "DequantizeLinear"):
        return None
    operands = {name: known[name] for name in node.input if name in known}
    if node.op_type in ("Shape", "Size") and not operands and node.input[0] in types:
        shape = shape_of(types[node.input[0]])
        sizes = [size for size in shape or () if isinstance(size, int)]
        if shape is not None and len(sizes) == len(shape):
            operands = {node.input[0]: np.broadcast_to(np.float32(0), sizes)}
    if operands.keys() != {*node.input} - {""}:
        return None
    with contextlib.suppress(Exception):  # an operator that the evaluator lacks stays as it is
        results = ReferenceEvaluator(node, opsets=opsets).run(None, operands)
        if all(isinstance(one, np.ndarray | np.generic) for one in results):
            return {name: np.asarray(one) for name, one in zip(node.output, results, strict=True) if name}
    return None
