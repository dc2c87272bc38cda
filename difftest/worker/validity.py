"""Whether an ONNX graph keeps to its specification. A report's script holds `check_graph` as it stands."""

import re
from typing import Any

INVALID_GRAPH = "InvalidGraph"  # in place of an exception's name, where only this check found the fault


def check_graph(serialized: bytes) -> None:
    import onnx

    onnx.checker.check_model(serialized, full_check=True)
    # The checker does not know the ranks that the specification states only in an input's description.
    model = onnx.shape_inference.infer_shapes(serialized)
    opset = max((one.version for one in model.opset_import if not one.domain), default=0)
    graphs: list[Any] = [model.graph]
    for graph in graphs:
        graphs += [one.g for node in graph.node for one in node.attribute if one.HasField("g")]
    ranks = {one.name: len(one.dims) for graph in graphs for one in graph.initializer}
    for value in (one for graph in graphs for one in (*graph.input, *graph.value_info)):
        if value.type.tensor_type.HasField("shape"):
            ranks.setdefault(value.name, len(value.type.tensor_type.shape.dim))
    for node in (node for graph in graphs for node in graph.node if not node.domain):
        for name, slot in zip(node.input, onnx.defs.get_schema(node.op_type, opset).inputs, strict=False):
            if re.match("(Optional |A )?1-?D ", slot.description) and ranks.get(name, 1) != 1:
                raise onnx.checker.ValidationError(
                    f"{node.op_type} takes {slot.name} as a 1-D tensor, but it has rank {ranks[name]}"
                )
