"""Move the constants and inner values of an ONNX graph, and find what is random in it."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from difftest.case.hashed import Array
from difftest.modelfiles.jitter import Jitter, is_half
from difftest.modelfiles.onnx_cuts import reads, replace_all, types_in, without_functions
from difftest.modelfiles.onnx_file import (
    RANDOM,
    RECURRENT,
    constants_of,
    graphs_in,
    nodes_in,
    set_values,
    shape_of,
)
from difftest.modelfiles.onnx_rewriting import Rewriter
from difftest.network.rewrites import SCAN

# Runtimes get these right only to within an absolute error.
_APPROXIMATED = (
    *RECURRENT,
    *("Sigmoid", "Tanh", "Erf", "Gelu", "Elu", "Selu", "Celu", "Softplus", "Mish", "Swish"),
    *("Log", "LogSoftmax", "ReduceLogSumExp", "Sin", "Cos"),
)
# Their terms may cancel. Exact weights would hide that, so their operands are moved.
_SUMS_OF_PRODUCTS = (*RECURRENT, "MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum", "STFT", "DFT")
_QUANTISING = ("QuantizeLinear", "DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul")
_WITHOUT_ROUNDING = (
    *("Cast", "CastLike", "Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Expand"),
    *("Gather", "Slice", "Split", "Concat", "Tile", "Pad", "Where", "Shape", "Size", "If", "Loop", "Scan"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"),
)
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_MOST_FACTORS = 100_000
_SATURATED = 8  # about where a float32 tanh ends
_MORE_IF_SATURATED = 3  # runtimes clamp the argument there, and are off by up to 6e-7


def random_operator(model: Any) -> str | None:
    constants = constants_of(model.graph)

    def may_be_nonzero(name: str) -> bool:
        return name not in constants or bool(numpy_helper.to_array(constants[name]).any())

    for node in nodes_in(model.graph):
        ratio, training = [*node.input[1:], "", ""][:2]
        drops = node.op_type == "Dropout" and training and may_be_nonzero(training) and may_be_nonzero(ratio)
        if drops or node.op_type in RANDOM:
            return str(node.op_type)
    return None


def jittered(model: Any, jitter: Jitter) -> Any:
    model = without_functions(model)
    if jitter.opens_layers:
        model = Rewriter(model, folds=False).applied([SCAN])[0]
    # The scales of a Resize decide a shape.
    exact = {name for node in nodes_in(model.graph) if node.op_type == "Resize" for name in node.input[1:]}
    for name, tensor in constants_of(model.graph).items():
        if name not in exact and (moved := jitter.of(array := numpy_helper.to_array(tensor))) is not array:
            set_values(tensor, moved)
    if jitter.approximates:
        mover = _Mover(model, jitter)
        for graph in reversed(graphs_in(model.graph)):  # inner ones first, since nodes are copied
            replace_all(graph.node, [one for node in graph.node for one in mover.around(node)])
    return model


class _Mover:
    """It adds only operators that any backend that is trusted can run."""

    def __init__(self, model: Any, jitter: Jitter) -> None:
        self._jitter, self._types, self._numbers = jitter, types_in(model), itertools.count()
        self._stored, self._added = constants_of(model.graph), list[Any]()
        self._kinds = {name: value.type.tensor_type.elem_type for name, value in self._types.items()}
        self._kinds |= {name: tensor.data_type for name, tensor in self._stored.items()}
        # Inference stops at an operator of another domain.
        self._usual = {*self._kinds.values()} & {*_FLOATS}
        self._from_inputs = {one.name for graph in graphs_in(model.graph) for one in graph.input}
        self._from_inputs -= self._stored.keys()
        for node in nodes_in(model.graph):
            if self._from_inputs.intersection(reads(node)):
                self._from_inputs.update(node.output)

    def around(self, node: Any) -> list[Any]:
        """The node, between those that move its operands and its results."""
        if self._jitter.levels:
            return self._with_quantised_operand(node)
        rounds = node.op_type not in _WITHOUT_ROUNDING and bool(self._from_inputs.intersection(node.output))
        first, self._added = node.input[0] if node.input else "", []
        narrows = node.op_type.startswith("Cast") and first in self._from_inputs and self._dtype(first)
        for slot, name in enumerate(node.input):
            dtype = self._dtype(name)
            may_cancel = node.op_type in _SUMS_OF_PRODUCTS and name not in self._stored
            if dtype and (may_cancel or (rounds and is_half(dtype))):
                node.input[slot] = self._add("Mul", name, self._factors(name, dtype))
        self._added.append(node)
        for slot, name in enumerate(node.output):
            dtype = self._dtype(name, guess=node.op_type in _APPROXIMATED)
            is_shifted = dtype and node.op_type in _APPROXIMATED
            is_rounded = dtype and is_half(dtype) and (rounds or narrows)
            if is_shifted or is_rounded:
                node.output[slot] = moved = self._new_name()
                moved = self._add("Add", moved, self._shift(node, dtype)) if is_shifted else moved
                moved = self._add("Mul", moved, self._factors(name, dtype)) if is_rounded else moved
                self._added[-1].output[0] = name
        return self._added

    def _with_quantised_operand(self, node: Any) -> list[Any]:
        self._added, name = [], node.input[0] if node.input else ""
        is_quantised = node.op_type in (*_SUMS_OF_PRODUCTS, *_QUANTISING) and name in self._from_inputs
        if is_quantised and (dtype := self._dtype(name, guess=True)):
            largest = self._add("ReduceMax", self._add("Abs", name), keepdims=0)
            step = self._add("Div", largest, np.asarray(self._jitter.levels, dtype))
            step = self._add("Add", step, np.asarray(np.finfo(dtype).tiny, dtype))
            node.input[0] = self._add("Mul", self._add("Round", self._add("Div", name, step)), step)
        return [*self._added, node]

    def _shift(self, node: Any, dtype: Any) -> str | Array:
        error = self._jitter.error_of(node.op_type, next(self._numbers), dtype)
        shift = np.asarray(error.shift, dtype)
        if node.op_type not in ("Sigmoid", "Tanh"):
            return shift

        def times(value: str, factor: float) -> str:
            return self._add("Mul", value, np.asarray(factor, dtype))

        # One node may make every step of a loop or a stream, so its error must follow its argument.
        depth = self._add("Tanh", times(node.input[0], 1 / _SATURATED))
        more = times(self._add("Mul", depth, depth), _MORE_IF_SATURATED * error.shift)
        whole = self._add("Add", more, shift)
        if not error.waves:
            return whole
        return self._add("Mul", whole, self._add("Sin", times(depth, error.waves * math.pi)))

    def _dtype(self, name: str, guess: bool = False) -> Any:
        """None unless it holds floats."""
        kind = self._kinds.get(name)
        if name and not kind and guess and len(self._usual) == 1:
            (kind,) = self._usual
        return helper.tensor_dtype_to_np_dtype(kind) if kind in _FLOATS else None

    def _factors(self, name: str, dtype: Any) -> Array:
        """They differ along the last axes whose sizes are known."""
        declared = self._stored[name].dims if name in self._stored else shape_of(self._types[name]) or ()
        shape: list[int] = []
        for size in reversed(declared):
            fits = isinstance(size, int) and size * math.prod(shape) <= _MOST_FACTORS
            shape.insert(0, int(size) if fits else 1)
        return np.asarray(self._jitter.within(dtype).factors(tuple(shape), next(self._numbers)), dtype)

    def _add(self, operator: str, *operands: str | Array, **attributes: Any) -> str:
        """The name of the new node's result."""
        names = [
            one if isinstance(one, str) else self._add("Constant", value=numpy_helper.from_array(one))
            for one in operands
        ]
        self._added.append(helper.make_node(operator, names, [result := self._new_name()], **attributes))
        return result

    def _new_name(self) -> str:
        return f"difftest_jitter_{next(self._numbers)}"
