"""From nodes in plain values to ONNX's own."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from difftest.network.onnx_nodes import Node, Subgraph


def value_proto(name: str, dtype: Any, shape: Any) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def node_proto(node: Node) -> Any:
    attributes = {name: _attribute(name, value) for name, value in node.attributes.items()}
    return helper.make_node(*node[:3], **attributes)


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, Subgraph):
        inputs, outputs = ([value_proto(*one) for one in side] for side in value[1:])
        return helper.make_graph(list(map(node_proto, value.nodes)), name, inputs, outputs)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
