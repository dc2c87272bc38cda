"""Every number of an ONNX model that the specification does not define as a setting, wherever it lies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

from difftest.case.hashed import Array
from difftest.modelfiles.onnx_file import all_nodes, set_values, subgraphs
from difftest.modelfiles.onnx_public import domain_of, is_public

# The attributes and inputs that are a size or a count, under the specification's names.
SIZE_ATTRIBUTES = (
    *("hidden_size", "kernel_shape", "strides", "dilations", "pads", "output_padding", "output_shape"),
    *("pooled_shape", "group", "num_groups", "shape", "split", "starts", "ends"),
)
SIZE_INPUTS = ("shape", "sizes", "split", "starts", "ends", "pads", "repeats", "K", "M", "sequence_lens")
AXIS_INPUTS = ("axes", "axis", "steps")
_AXIS_LISTS = (
    *("axes", "perm"),
    *("scan_input_axes", "scan_output_axes", "scan_input_directions", "scan_output_directions"),
)
_PASSING_ON = ("Cast", "Identity", "Concat", "Squeeze", "Unsqueeze")
_FIELDS = {
    AttributeProto.FLOAT: ("f", np.float32),
    AttributeProto.FLOATS: ("floats", np.float32),
    AttributeProto.INT: ("i", np.int64),
    AttributeProto.INTS: ("ints", np.int64),
}


class Slot(NamedTuple):
    """A place that holds numbers."""

    holder: Any  # a `TensorProto`, or an attribute with one number or a list
    value: str = ""  # the name under which nodes read it, if they do

    def read(self) -> Array:
        if isinstance(self.holder, onnx.TensorProto):
            return np.asarray(numpy_helper.to_array(self.holder))
        field, dtype = _FIELDS[self.holder.type]
        return np.array(getattr(self.holder, field), dtype)

    def write(self, array: Array) -> None:
        if isinstance(self.holder, onnx.TensorProto):
            set_values(self.holder, array)
        elif array.ndim:
            getattr(self.holder, _FIELDS[self.holder.type][0])[:] = array.tolist()
        else:
            setattr(self.holder, _FIELDS[self.holder.type][0], array.item())


def slots_of(model: Any) -> list[Slot]:
    """In an order that a copy of the model shares."""
    return [slot for slot in _slots(model) if getattr(slot.holder, "data_type", 0) != onnx.TensorProto.STRING]


def _slots(model: Any) -> Iterator[Slot]:
    graphs = [model.graph, *(graph for node in all_nodes(model) for graph in subgraphs(node))]
    yield from (Slot(tensor, tensor.name) for graph in graphs for tensor in graph.initializer)
    attributes = [(one, "") for function in model.functions for one in function.attribute_proto]
    for node in all_nodes(model):
        value = node.output[0] if node.op_type == "Constant" else ""
        attributes += [(one, value) for one in node.attribute if not _is_setting(one, node, model)]
    for one, value in attributes:
        if not one.ref_attr_name and (one.type == AttributeProto.TENSOR or one.type in _FIELDS):
            yield Slot(one.t if one.type == AttributeProto.TENSOR else one, value)


def _is_setting(attribute: Any, node: Any, model: Any) -> bool:
    """A float never is: an `alpha` may have been trained. In ai.onnx.ml, attributes hold all the data."""
    if not is_public(node, model) or node.domain == "ai.onnx.ml" or node.op_type == "Constant":
        return False
    if attribute.type == AttributeProto.INTS:
        return attribute.name in (*SIZE_ATTRIBUTES, *_AXIS_LISTS)
    return bool(attribute.type == AttributeProto.INT and attribute.name not in ("seed", "ignore_index"))


def schema_of(node: Any, model: Any) -> Any:
    """None for an operator that ONNX does not define."""
    versions = (one.version for one in model.opset_import if domain_of(one) == domain_of(node))
    try:
        return onnx.defs.get_schema(node.op_type, next(versions, 1), domain_of(node))
    except onnx.defs.SchemaError:
        return None


def roles_in(model: Any) -> dict[str, str]:
    """For each value that serves as a size, an axis or an index, the specification's name of that input."""
    roles: dict[str, str] = {}
    for node in reversed(list(all_nodes(model))):
        formal = schema.inputs if (schema := schema_of(node, model)) else ()
        for name, parameter in zip(node.input, formal, strict=False):
            if parameter.name in (*SIZE_INPUTS, *AXIS_INPUTS, "indices"):
                roles[name] = parameter.name
        if node.op_type in _PASSING_ON and node.output[0] in roles:
            passed = node.input if node.op_type == "Concat" else node.input[:1]
            roles |= dict.fromkeys(passed, roles[node.output[0]])
    roles.pop("", None)
    return roles
