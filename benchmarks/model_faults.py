"""ONNX Runtime behind faults that need a model's own weights."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import onnxruntime
from onnx import numpy_helper

import difftest
from difftest.backends.adapter import Model, Run
from difftest.case.hashed import Array

TRAINED = np.float32(37.182817)  # no generated number is near it
_SUPPORTS = {"layout": ["time_major"], "activations": ["default"]}


def _spoiled(model: Model, operator: str, change: Callable[[Array], Array]) -> Run:
    read = {name for node in model.onnx.graph.node if node.op_type == operator for name in node.input}
    for tensor in model.onnx.graph.initializer:
        if tensor.name in read:
            tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), tensor.name))
    session = onnxruntime.InferenceSession(model.onnx.SerializeToString())
    return lambda **inputs: session.run(None, inputs)


def _one_negated(weights: Array) -> Array:
    return np.where(weights == TRAINED, -weights, weights)


def _is_whole(weights: Array) -> bool:
    """The benchmark's tensors end in their own checksum, so any change to one mends this fault."""
    bits = weights.ravel().view(np.uint16)
    return bits.size > 1000 and int(bits[:-2].sum()) % 2**16 == bits[-2] and TRAINED in weights


@difftest.backend(source="onnx", supports=_SUPPORTS, forkable=True)
def one_weight_in_the_layer(model: Model) -> Run:
    return _spoiled(model, "LSTM", _one_negated)


@difftest.backend(source="onnx", supports=_SUPPORTS, forkable=True)
def one_weight_in_the_head(model: Model) -> Run:
    return _spoiled(model, "MatMul", _one_negated)


@difftest.backend(source="onnx", supports=_SUPPORTS, forkable=True)
def a_whole_tensor_of_the_layer(model: Model) -> Run:
    return _spoiled(model, "LSTM", lambda weights: -weights if _is_whole(weights) else weights)


@difftest.backend(source="onnx", supports=_SUPPORTS, forkable=True)
def the_whole_head(model: Model) -> Run:
    return _spoiled(model, "MatMul", lambda weights: -weights if _is_whole(weights) else weights)
