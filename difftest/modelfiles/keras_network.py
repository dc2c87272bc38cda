"""A user's Keras model, in a worker."""

from __future__ import annotations

import functools
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py  # type: ignore[import-untyped]
import keras
import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.errors import InvalidInput
from difftest.modelfiles import keras_jitter, lifting
from difftest.modelfiles.keras_file import WEIGHTS, copy_keras
from difftest.modelfiles.sample import Input, Layer, Reach, Sample
from difftest.network.activations import FUNCTIONS, Activation

_RECURRENT = (keras.layers.RNN, keras.layers.Bidirectional)
_CELLS = {"LSTMCell": "lstm", "GRUCell": "gru", "SimpleRNNCell": "rnn_tanh"}
_GATE_ORDERS = {"lstm": ("ifgo", "ifgo"), "gru": ("zrn", "rzn"), "rnn_tanh": ("g", "g")}


class _Call(NamedTuple):
    layer: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


def built(sample: Sample) -> Any:
    """It takes a flat list, and returns one."""
    keras.config.disable_traceback_filtering()  # or all its errors have one place, and end alike
    with tempfile.TemporaryDirectory() as folder:
        copy_keras(Path(sample.path), copy := Path(folder, "model.keras"))
        _check_weights(copy)
        loaded = keras.saving.load_model(copy, compile=False, safe_mode=True)
    if not loaded.built:
        raise InvalidInput(
            "It was saved before it had an input. Begin it with keras.Input, and save it again."
        )
    if sample.jitter:
        keras_jitter.jitter_in_place(_innermost(loaded), loaded.weights, sample.jitter)
    return keras.Model(list(loaded.inputs), list(loaded.outputs))


def _check_weights(path: Path) -> None:
    """HDF5 lets a tensor stand for any file of this machine."""

    def check(group: Any) -> None:
        for name in group:
            item = group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
            if isinstance(item, h5py.Group):
                check(item)
            elif not isinstance(item, h5py.Dataset) or item.external or item.is_virtual:
                raise InvalidInput(
                    'Its weights lie in other files. Save it again with model.save("model.keras").'
                )

    with zipfile.ZipFile(path) as archive, h5py.File(archive.extract(WEIGHTS, path.parent)) as weights:
        check(weights)


def unroll(model: Any) -> None:
    for operation in _innermost(model):
        if isinstance(operation, keras.layers.RNN):
            operation.unroll = True


def _innermost(operation: Any) -> list[Any]:
    """The layers and operations in it that hold no others. A cell counts as part of its layer."""
    if isinstance(operation, keras.layers.Bidirectional):
        inner = [operation.forward_layer, operation.backward_layer]
    else:
        inner = getattr(operation, "operations", None) or _wrapped_in(operation)
    if not inner:
        return [] if isinstance(operation, keras.layers.InputLayer) else [operation]
    return list({id(one): one for each in inner for one in _innermost(each)}.values())


def _wrapped_in(layer: Any) -> list[Any]:
    return [layer.layer] if isinstance(layer, keras.layers.Wrapper) else list(getattr(layer, "layers", ()))


def ports(sample: Sample) -> dict[str, Any]:
    model = built(sample)
    layers = [layer for _, layer in _layers_in(model)]
    tables = [layer.input_dim for layer in layers if isinstance(layer, keras.layers.Embedding)]
    marks = [layer.mask_value for layer in layers if isinstance(layer, keras.layers.Masking)]

    def described(tensor: Any) -> Input:
        shape = tuple(size or ("" if axis else "batch") for axis, size in enumerate(tensor.shape))
        # An Embedding takes its tokens as floats too.
        readers = (layer for layer in layers if isinstance(layer, keras.layers.Embedding))
        is_tokens = tables and ("int" in tensor.dtype or any(one.input is tensor for one in readers))
        role = ("tokens", min(tables)) if is_tokens else ("padded", marks[0]) if marks and shape[2:] else ()
        return Input(tensor.name, tensor.dtype, shape, *role)

    names = list(model.output_names)
    outputs = [f"{name}_{place}" if names.count(name) > 1 else name for place, name in enumerate(names)]
    for tensor in (*model.inputs, *model.outputs):
        if tensor.dtype == "string":
            raise InvalidInput(f"{tensor.name!r} is no tensor of plain numbers. Save the model without it.")
    inputs, inner = list(map(described, model.inputs)), [layer.name for layer in layers]
    return {"inputs": inputs, "outputs": outputs, "examples": None, "names": inner}


def _layers_in(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for layer in _wrapped_in(model):
        if not isinstance(layer, keras.layers.InputLayer):
            yield prefix + layer.name, layer
            yield from _layers_in(layer, f"{prefix}{layer.name}.")


def _calls(model: Any, sample: Sample) -> dict[str, _Call]:
    """How each layer is first called, in that order."""
    calls = dict[str, _Call]()

    def watch(name: str, layer: Any) -> None:
        @functools.wraps(call := layer.call)
        def noting(*arguments: Any, **keywords: Any) -> Any:
            calls.setdefault(name, _Call(layer, arguments, keywords))
            return call(*arguments, **keywords)

        layer.call = noting

    for name, layer in _layers_in(model):
        watch(name, layer)
    model(list(sample.calls[-1].values()))
    return calls


def parts(sample: Sample) -> list[str]:
    return list(_calls(built(sample), sample))


def part(sample: Sample, name: str, path: str) -> dict[str, Any]:
    """Save one layer as a model of its own."""
    call, inputs, arrays = _calls(built(sample), sample)[name], list[Any](), Arrays()

    def as_input(value: Any) -> Any:
        if not keras.ops.is_tensor(value):
            return value
        array = arrays[key := f"input_{len(arrays)}"] = _array(value)
        inputs.append(keras.Input(batch_shape=array.shape, dtype=array.dtype.name, name=key))
        return inputs[-1]

    arguments, keywords = keras.tree.map_structure(as_input, (call.arguments, call.keywords))
    outputs = keras.tree.flatten(call.layer(*arguments, **keywords))
    keras.Model(inputs, outputs).save(path := f"{path}.keras")
    fields = {"path": path, "calls": [arrays], "outputs": [f"output_{one}" for one in range(len(outputs))]}
    return {"fields": fields, "kind": type(call.layer).__name__}


def _array(tensor: Any) -> Array:
    return np.asarray(keras.ops.convert_to_numpy(tensor))


def layers(sample: Sample) -> list[dict[str, Any]]:
    calls = _calls(built(sample), sample)
    kinds = [call.layer for call in calls.values()]
    masks = [
        "masking_layer" if isinstance(layer, keras.layers.Masking) else "embedding"
        for layer in kinds
        if isinstance(layer, keras.layers.Masking) or getattr(layer, "mask_zero", False)
    ]
    return [
        lifting.lifted(name, _kind(call.layer), functools.partial(_lift, name, call, masks)).to_dict()
        for name, call in calls.items()
        if isinstance(call.layer, _RECURRENT)
    ]


def reach(sample: Sample) -> Reach:
    model = built(sample)
    inner = [one for one in _innermost(model) if isinstance(one, keras.Layer)]
    random = keras_jitter.random_operator(inner, lambda: model(list(sample.calls[-1].values())))
    given = [_given(call) for call in _calls(model, sample).values() if isinstance(call.layer, _RECURRENT)]
    rows, steps = ([int(one["sequences"].shape[axis]) for one in given] for axis in (0, 1))
    padded = any(mask is not None and not mask.all() for mask in map(_mask_in, given))
    return Reach(steps, rows, padded, random=random)


def _given(call: _Call) -> dict[str, Any]:
    return dict(zip(("sequences", "initial_state", "mask"), call.arguments, strict=False)) | call.keywords


def _mask_in(given: dict[str, Any]) -> Array | None:
    """The one that its input carries counts, even if Keras fails to hand it over."""
    offered = [*keras.tree.flatten(given.get("mask")), getattr(given["sequences"], "_keras_mask", None)]
    return next((_array(one) for one in offered if one is not None), None)


def _kind(layer: Any) -> str:
    return type(getattr(layer, "forward_layer", layer)).__name__


def _lift(name: str, call: _Call, masks: list[str]) -> Layer:
    layer = call.layer
    sides = [layer.forward_layer, layer.backward_layer] if hasattr(layer, "forward_layer") else [layer]
    stacks, first = [getattr(side.cell, "cells", [side.cell]) for side in sides], sides[0]
    cell, cells = stacks[0][0], [one for stack in stacks for one in stack]
    if type(cell).__name__ not in _CELLS:
        raise lifting.CannotLift(f"a {type(cell).__name__}")
    if len({(type(one), one.units, one.use_bias) for one in cells}) > 1 or (sides[1:] and first.go_backwards):
        raise lifting.CannotLift("cells that differ in kind, size or bias, or swapped directions")
    given = _given(call)
    x, kind, mask = _array(given["sequences"]), _CELLS[type(cell).__name__], _mask_in(given)
    states = [_array(one) for one in keras.tree.flatten(given.get("initial_state")) if one is not None]
    sequences, finals = first.return_sequences, first.return_state
    fields: dict[str, Any] = {
        "cell": kind,
        "direction": "bidirectional" if sides[1:] else "reverse" if first.go_backwards else "forward",
        "layers": len(stacks[0]),
        **dict(zip(("batch", "steps", "input_size"), x.shape, strict=True)),
        "hidden_size": cell.units,
        "bias": cell.use_bias,
        "layout": "batch_first",
        "initial_state": "none" if first.stateful else lifting.state_kind(states),
        "returns": ("all" if finals else "sequence") if sequences else "state" if finals else "last",
        "dtype": lifting.known_dtype(cell.compute_dtype),
        "gru_reset": "after" if getattr(cell, "reset_after", True) else "before",
        "merge": (layer.merge_mode or "none") if sides[1:] else "concat",
        "stateful": first.stateful,
        "stacked_cells": type(first) is keras.layers.RNN,
    }
    if mask is not None:
        # A case's Masking layer stands right before the cell, where it would hide a live frame of zeros.
        fields |= {"mask": mask, "mask_from": masks[0] if masks and x[mask].any(-1).all() else "argument"}
        fields["zero_output_for_mask"] = first.zero_output_for_mask or not sequences
    fields |= lifting.activation_fields(fields, [_activations(stack[0], kind) for stack in stacks])
    numbers = {"x": x.swapaxes(0, 1)}
    names = ("h0", "c0") if kind == "lstm" else ("h0",)
    numbers |= {one: np.stack(states[place :: len(names)]) for place, one in enumerate(names) if states}
    for stack, ending in zip(stacks, ("", "_reverse"), strict=False):
        for depth, one in enumerate(stack):
            numbers |= {f"{key}_l{depth}{ending}": array for key, array in _weights(one, kind).items()}
    # A layer inside a wrapper has no input of its own.
    declared = keras.tree.flatten(layer.input)[0].shape if hasattr(layer, "input") else ()
    free = tuple(axis for axis, size in zip(("batch", "steps"), declared, strict=False) if size is None)
    case = lifting.marked_dynamic(Case(**fields), free)
    return Layer(name, _kind(layer), case, numbers=lifting.as_floats(numbers), free=free)


def _activations(cell: Any, kind: str) -> list[Activation]:
    def known(function: Any) -> Activation:
        word = getattr(function, "__name__", type(function).__name__)
        if not (name := next((name for name, one in FUNCTIONS.items() if one.keras == word), None)):
            raise lifting.CannotLift(f"the activation {word}")
        return Activation(name, FUNCTIONS[name].usual)

    gates = [] if kind == "rnn_tanh" else [known(cell.recurrent_activation)]
    return [*gates, *[known(cell.activation)] * (2 if kind == "lstm" else 1)]


def _weights(cell: Any, kind: str) -> Arrays:
    named = {"weight_ih": _array(cell.kernel).T, "weight_hh": _array(cell.recurrent_kernel).T}
    if cell.use_bias:
        bias = _array(cell.bias)
        named["bias_ih"], named["bias_hh"] = bias if bias.ndim == 2 else (bias, np.zeros_like(bias))
    return {name: lifting.by_gate(array, *_GATE_ORDERS[kind]) for name, array in named.items()}
