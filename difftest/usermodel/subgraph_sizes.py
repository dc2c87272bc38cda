"""Cut down the sizes of a failing ONNX subgraph: those of its tensors, and those that its settings state."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from difftest.case.hashed import Array, Arrays
from difftest.modelfiles.onnx_cuts import copy_of, inferred, with_inputs
from difftest.modelfiles.onnx_file import all_nodes
from difftest.modelfiles.onnx_numbers import (
    AXIS_INPUTS,
    SIZE_ATTRIBUTES,
    SIZE_INPUTS,
    Slot,
    roles_in,
    slots_of,
)
from difftest.usermodel.subgraph_features import Fails

_MOST_SETTINGS = 10  # a longer tensor is no shape or set of axes
_PLAIN_NUMBERS = (0, 0.5, 1, 2, np.inf)  # such as an exponent or an index, of either sign
_MOST_BLOCKS = 8  # an LSTM's bias has so many times its units
_MOST_MISSES = 100


class Tensors(NamedTuple):
    """A model and its calls, with all their numbers taken out into `arrays`."""

    skeleton: Any
    arrays: Arrays  # "/N" for the model's slot N, and "N/NAME" for an input of call N
    roles: Mapping[str, str]  # for some of those keys, as `roles_in` gives them
    settings: frozenset[str]  # the keys that hold nothing of the user's but sizes

    @classmethod
    def of(cls, model: Any, calls: Sequence[Arrays]) -> Tensors:
        slots, by_value = slots_of(skeleton := copy_of(model)), roles_in(model)
        named = {f"/{place}": (slot.value, slot.read()) for place, slot in enumerate(slots)}
        for number, call in enumerate(calls):
            named |= {f"{number}/{name}": (name, array) for name, array in call.items()}
        for slot in slots:
            if isinstance(slot.holder, onnx.TensorProto):
                slot.holder.ClearField("raw_data")
        arrays = {key: array for key, (_, array) in named.items()}
        roles = {
            key: by_value[value]
            for key, (value, array) in named.items()
            if value in by_value and array.dtype.kind in "iu"
        }
        # Decided before any size is cut, since what is left of a table of small numbers looks plain too.
        settings = frozenset(key for key in arrays if _is_setting(key, arrays[key], roles.get(key)))
        return cls(copy_of(skeleton), arrays, roles, settings)

    def built(self) -> tuple[Any, list[Arrays]]:
        model, calls = copy_of(self.skeleton), dict[str, Arrays]()
        slots = slots_of(model)
        for key, array in self.arrays.items():
            call, _, name = key.partition("/")
            if call:
                calls.setdefault(call, {})[name] = array
            else:
                slots[int(name)].write(array)
        return with_inputs(model, calls.get("0", {})), list(calls.values()) or [{}]


def _is_setting(key: str, array: Array, role: str | None) -> bool:
    if role == "sequence_lens" or (role in (*SIZE_INPUTS, *AXIS_INPUTS) and array.size <= _MOST_SETTINGS):
        return True
    is_small_constant = key.startswith("/") and array.size <= _MOST_SETTINGS and array.dtype.kind in "fiu"
    return is_small_constant and bool(np.isin(np.abs(array), _PLAIN_NUMBERS).all())


class _Cut(NamedTuple):
    """Makes `size` smaller in these axes. A multiple of it is cut in each of its blocks, as gates are."""

    size: int
    axes: tuple[tuple[str, int], ...]
    with_settings: bool  # the attributes and tensors that state this size follow


def with_smaller_sizes(tensors: Tensors, fails: Fails) -> Tensors:
    """A fault that needs one weight of a large tensor is followed by halves, so that each step costs less."""
    missed: set[Hashable] = set()
    while len(missed) < _MOST_MISSES:
        for key, smaller in _smaller(tensors, missed):
            model, calls = smaller.built()
            if _is_consistent(model) and fails(model, calls):
                tensors = smaller
                break
            missed.add(key)
        else:
            break
    return tensors


def _is_consistent(model: Any) -> bool:
    try:
        inferred(model, strict=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def _smaller(tensors: Tensors, missed: set[Hashable]) -> Iterator[tuple[Hashable, Tensors]]:
    for cut in _cuts(tensors):
        half = (cut.size + 1) // 2
        parts = [*map(range, (1, 2, 3, half)), range(cut.size - half, cut.size)]
        for part in dict.fromkeys(one for one in parts if len(one) < cut.size):
            key = (cut.axes or cut.size, cut.with_settings, part)
            if key not in missed and len(missed) < _MOST_MISSES:
                yield key, _after(tensors, cut, part)


def _cuts(tensors: Tensors) -> Iterator[_Cut]:
    """Axes of one size often count the same thing, so they are first cut together."""
    sizes = {
        (key, axis): size
        for key, array in tensors.arrays.items()
        for axis, size in enumerate(array.shape)
        if size > 1 and not (key in tensors.settings and key.startswith("/"))
    }
    attributes = {int(size) for slot in _size_attributes(tensors.skeleton) for size in slot.read().flat}
    has_settings = bool(attributes or tensors.roles)
    singly = []
    for size in sorted({*sizes.values(), *(one for one in attributes if one > 1)}, reverse=True):
        equal = tuple(axis for axis, own in sizes.items() if own == size)
        multiples = tuple(axis for axis, own in sizes.items() if _is_multiple(own, size))
        ways = [
            _Cut(size, equal, has_settings),
            _Cut(size, multiples, has_settings),
            _Cut(size, equal, False),
        ]
        yield from dict.fromkeys(cut for cut in ways if cut.axes or cut.with_settings)
        # An input is cut alike in each call.
        by_tensor = itertools.groupby(sorted(equal, key=_place_of), _place_of)
        singly += [_Cut(size, axes, False) for _, group in by_tensor if (axes := tuple(group)) != equal]
    yield from singly


def _place_of(axis: tuple[str, int]) -> tuple[bool, str, int]:
    call, _, name = axis[0].partition("/")
    return bool(call), name, axis[1]


def _is_multiple(own: Any, size: int) -> Any:
    return (own % size == 0) & (own > 0) & (own // size <= _MOST_BLOCKS)


def _size_attributes(model: Any) -> list[Slot]:
    kinds = (onnx.AttributeProto.INT, onnx.AttributeProto.INTS)
    attributes = (one for node in all_nodes(model) for one in node.attribute if not one.ref_attr_name)
    return [Slot(one) for one in attributes if one.name in SIZE_ATTRIBUTES and one.type in kinds]


def _after(tensors: Tensors, cut: _Cut, part: range) -> Tensors:
    arrays, skeleton = dict(tensors.arrays), tensors.skeleton
    largest = max((arrays[key].shape[axis] for key, axis in cut.axes), default=cut.size)
    for key, axis in cut.axes:
        starts = range(0, arrays[key].shape[axis], cut.size)
        arrays[key] = arrays[key].take([start + one for start in starts for one in part], axis)

    def following(sizes: Array) -> Array:
        follows = _is_multiple(sizes, cut.size) & (sizes <= largest)
        return np.where(follows, sizes // cut.size * len(part), sizes).astype(sizes.dtype)

    if cut.with_settings:
        for slot in _size_attributes(skeleton := copy_of(skeleton)):
            slot.write(following(slot.read()))
        for key, role in tensors.roles.items():
            array, is_within = arrays[key], arrays[key].max(initial=0) <= cut.size
            if role == "sequence_lens" and is_within:
                arrays[key] = np.asarray(np.minimum(array, len(part)))
            elif role == "indices" and is_within and key not in tensors.settings:
                arrays[key] = np.asarray(
                    np.clip(array.astype(int) - part.start, 0, len(part) - 1), array.dtype
                )
            elif role in SIZE_INPUTS:
                arrays[key] = following(array)
    return tensors._replace(skeleton=skeleton, arrays=arrays)
