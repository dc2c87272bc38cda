"""Make a failing ONNX subgraph small, and take the user's names and numbers out of it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from difftest.case.hashed import Array, Arrays, signed
from difftest.inquiry.halving import fewest
from difftest.inquiry.own_numbers import count_of, counted, thinned
from difftest.modelfiles.onnx_cuts import copy_of, described, types_in
from difftest.modelfiles.onnx_file import constants_of, graphs_in, nodes_in, set_values, shape_of, tensors_in

Fails = Callable[[Any, Sequence[Arrays]], bool]
_MOST_SETTINGS = 8  # a tensor or list of so few whole numbers is a shape, a set of axes or the like
_MOST_RESIZINGS, _MOST_SWAPS = 60, 30
_MOST_NAMED = 6


def operators_of(model: Any) -> str:
    names = [node.op_type for node in nodes_in(model.graph) if node.op_type != "Constant"]
    if len(names) <= _MOST_NAMED:
        return ", ".join(names)
    return f"{len(names)} nodes, mostly {', '.join(name for name, _ in Counter(names).most_common(3))}"


def minimized(model: Any, calls: Sequence[Arrays], fails: Fails) -> tuple[Any, Sequence[Arrays], str]:
    """The model, its calls, and words for what is still private in them."""
    named = not fails(*(anonymous := _anonymous(model, calls)))
    graph = _Graph(*((model, calls) if named else anonymous), fails)
    graph.shrink_sizes()
    left = graph.swap_numbers()
    unreached = any(map(_has_unswapped_numbers, nodes_in(model.graph))) or any(
        one.sparse_initializer for one in graphs_in(model.graph)
    )
    words = [*[counted(left)] * bool(left), *["its attributes"] * unreached, *["its names"] * named]
    return *graph.built(graph.tensors), " and ".join(words)


def _has_unswapped_numbers(node: Any) -> bool:
    """Of a node's attributes, only the tensor of a `Constant` is swapped."""

    def is_private(one: Any) -> bool:
        if node.op_type == "Constant" and one.name in ("value_float", "value_floats"):
            return not _is_setting(np.array(helper.get_attribute_value(one)))
        is_swapped = node.op_type == "Constant" and one.HasField("t")
        tensors = () if is_swapped or one.HasField("g") else tensors_in(one)
        return len(one.floats) + len(one.strings) > _MOST_SETTINGS or any(
            not _is_setting(numpy_helper.to_array(tensor)) for tensor in tensors
        )

    return any(map(is_private, node.attribute))


def _anonymous(model: Any, calls: Sequence[Arrays]) -> tuple[Any, list[Arrays]]:
    model, names = copy_of(model), {"": ""}

    def renamed(name: str, stem: str = "v") -> str:
        return names.setdefault(name, f"{stem}{sum(one.startswith(stem) for one in names.values())}")

    for graph in graphs_in(model.graph):
        graph.name, graph.doc_string = "graph", ""
        del graph.value_info[:]
        for stem, items in (("w", graph.initializer), ("x", graph.input), ("y", graph.output)):
            for item in items:
                item.name, item.doc_string = renamed(item.name, stem), ""
                item.ClearField("metadata_props")
    for node in nodes_in(model.graph):
        node.input[:], node.output[:] = (list(map(renamed, one)) for one in (node.input, node.output))
        for field in ("name", "doc_string", "metadata_props"):
            node.ClearField(field)
        for attribute in (one for one in node.attribute if one.HasField("t")):
            attribute.t.ClearField("name")
    return model, [{names[name]: array for name, array in call.items()} for call in calls]


class _Graph:
    """`tensors` has each constant by its name, and each input with its calls stacked."""

    def __init__(self, model: Any, calls: Sequence[Arrays], fails: Fails) -> None:
        self._model, self._fails, self._inputs = model, fails, list(calls[0])
        self._count = len(calls)
        self.tensors = {name: numpy_helper.to_array(one) for name, one in constants_of(model.graph).items()}
        self.tensors |= {name: np.stack([call[name] for call in calls]) for name in self._inputs}

    def built(self, tensors: Arrays) -> tuple[Any, list[Arrays]]:
        model = copy_of(self._model)
        for name, tensor in constants_of(model.graph).items():
            set_values(tensor, tensors[name])
        calls = [{name: tensors[name][call, ...] for name in self._inputs} for call in range(self._count)]
        for port in (one for one in model.graph.input if one.name in self._inputs):
            array = calls[0][port.name]
            sizes = zip(shape_of(port) or array.shape, array.shape, strict=True)
            port.CopyFrom(
                described(port.name, array, [None if isinstance(own, str) else now for own, now in sizes])
            )
        for size in (size for port in model.graph.output for size in port.type.tensor_type.shape.dim):
            size.Clear()
        types = types_in(model)
        for port in model.graph.output:
            port.CopyFrom(types[port.name])
        return model, calls

    def _try(self, tensors: Arrays) -> bool:
        model, calls = self.built(tensors)
        try:
            onnx.shape_inference.infer_shapes(model, strict_mode=True)
        except onnx.shape_inference.InferenceError:
            return False
        return self._fails(model, calls)

    def shrink_sizes(self) -> None:
        budget = iter(range(_MOST_RESIZINGS))
        while smaller := next(
            (one for one, _ in zip(self._smaller(), budget, strict=False) if self._try(one)), None
        ):
            self.tensors = smaller

    def _smaller(self) -> Iterator[Arrays]:
        """Axes of one size often count the same thing, so they are first cut together."""
        axes = [
            (name, axis, size)
            for name, array in self.tensors.items()
            for axis, size in enumerate(array.shape)
            if size > 1 and (axis if name in self._inputs else not _is_setting(array))
        ]
        sizes = sorted({size for _, _, size in axes}, reverse=True)
        groups = [[one for one in axes if one[2] == size] for size in sizes]
        singly = [[one] for several in groups if several[1:] for one in several]
        for group in (*groups, *singly):
            for size in dict.fromkeys(one for one in (1, 2, 3, group[0][2] // 2) if 0 < one < group[0][2]):
                smaller = dict(self.tensors)
                for name, axis, _ in group:
                    smaller[name] = smaller[name].take(range(size), axis)
                yield smaller

    def swap_numbers(self) -> int:
        """Put generated numbers wherever the failure allows. Returns how many of the user's are left."""
        own = {
            name: one for name, one in self.tensors.items() if name in self._inputs or not _is_setting(one)
        }
        names, made = list(own), {name: _generated(place, own[name]) for place, name in enumerate(own)}

        def merged(numbers: Arrays) -> Arrays:
            mixed = {name: np.where(np.isnan(one), made[name], one) for name, one in numbers.items()}
            return self.tensors | made | {name: one.astype(own[name].dtype) for name, one in mixed.items()}

        def only(places: Array) -> Arrays:
            return {names[place]: own[names[place]].astype(np.float64) for place in places}

        kept = only(fewest(len(names), lambda places: self._try(merged(only(places))), _MOST_SWAPS))
        kept = thinned(kept, lambda numbers: self._try(merged(numbers)), zeroing=True)
        self.tensors = merged(kept)
        return count_of({name: one for name, one in kept.items() if not _is_setting(own[name])})


def _is_setting(array: Array) -> bool:
    """Such as a shape, a length, an exponent or a half."""
    if array.size > _MOST_SETTINGS or array.dtype.kind not in "fiub":
        return array.dtype.kind == "O"
    return array.dtype.kind != "f" or bool(np.isin(np.abs(array), (0, 0.5, 1, 2, np.inf)).all())


def _generated(number: int, own: Array) -> Array:
    """Of `own`, only the type, the sign and the order of magnitude are kept."""
    values = signed(0, f"tensor {number}", (own.size,)).reshape(own.shape) if own.size else own
    if own.dtype.kind == "b":
        return np.asarray(values > 0)
    finite = np.abs(own[np.isfinite(own)].astype(np.float64))
    values = np.abs(values) if (own >= 0).all() else values
    if own.dtype.kind in "iu":
        top = 2 ** math.floor(math.log2(finite.max(initial=1)))
        return np.asarray(np.sign(values) * (np.abs(values) * 2 - 1) * top).astype(own.dtype)
    scale = 2.0 ** round(math.log2(finite.mean())) if finite.any() else 0.0
    return np.asarray(values * scale).astype(own.dtype)
