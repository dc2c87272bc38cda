"""Drop the attributes and optional inputs that the failure of an ONNX subgraph does not need."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import onnx

from difftest.case.hashed import Arrays
from difftest.modelfiles.onnx_cuts import copy_of, pruned, replace_all, with_inputs
from difftest.modelfiles.onnx_file import all_nodes
from difftest.modelfiles.onnx_layers import is_recurrent
from difftest.modelfiles.onnx_numbers import schema_of, slots_of

# None where the trusted backend cannot run it, or the time is up.
Fails = Callable[[Any, Sequence[Arrays]], bool | None]
_MOST_TRIES = 40
_PER_DIRECTION = ("W", "R", "B", "initial_h", "initial_c", "P")


def without_needless_features(
    model: Any, calls: Sequence[Arrays], fails: Fails
) -> tuple[Any, Sequence[Arrays], list[str]]:
    """The model and its calls; and the specification's names of the features without which it passes."""
    needed, tried = list[str](), set[tuple[str, str]]()
    while len(tried) < _MOST_TRIES and (
        feature := next((one for one in _features(model) if one not in tried), None)
    ):
        tried.add(feature)
        simpler = _without(model, calls, *feature)
        if outcome := fails(*simpler):
            model, calls = simpler
        elif outcome is not None and feature[1] not in needed:
            needed.append(feature[1])
    return model, calls, needed


def _key(node: Any) -> str:
    return ",".join(node.output)


def _features(model: Any) -> Iterator[tuple[str, str]]:
    """Each with the key of its node."""
    for node in all_nodes(model):
        if node.op_type != "Constant" and (schema := schema_of(node, model)):
            optional = [name for name, one in schema.attributes.items() if not one.required]
            yield from ((_key(node), one.name) for one in node.attribute if one.name in optional)
            for name, formal in zip(node.input, schema.inputs, strict=False):
                if name and formal.option == onnx.defs.OpSchema.FormalParameterOption.Optional:
                    yield _key(node), formal.name


def _without(model: Any, calls: Sequence[Arrays], key: str, feature: str) -> tuple[Any, list[Arrays]]:
    model, calls = copy_of(model), [dict(call) for call in calls]
    for node in (one for one in all_nodes(model) if _key(one) == key and schema_of(one, model)):
        inputs = dict(zip((one.name for one in schema_of(node, model).inputs), node.input, strict=False))
        if is_recurrent(node) and feature == "direction":
            _keep_one_direction(model, calls, node, inputs)
        replace_all(node.attribute, (one for one in node.attribute if one.name != feature))
        if feature in inputs:
            node.input[list(inputs).index(feature)] = ""
            while not node.input[-1] and node.input[1:]:
                node.input.pop()
    model = pruned(model)
    given = {value.name for value in model.graph.input}
    calls = [{name: array for name, array in call.items() if name in given} for call in calls]
    return with_inputs(model, calls[0]), calls


def _keep_one_direction(model: Any, calls: list[Arrays], node: Any, inputs: dict[str, str]) -> None:
    attributes = {one.name: one for one in node.attribute}
    if attributes["direction"].s != b"bidirectional":
        return
    if "activations" in attributes:
        del (names := attributes["activations"].strings)[len(names) // 2 :]
    is_batch_first = "layout" in attributes and attributes["layout"].i
    for formal, name in ((formal, inputs[formal]) for formal in _PER_DIRECTION if inputs.get(formal)):
        axis = int(bool(is_batch_first) and formal.startswith("initial"))
        for slot in (one for one in slots_of(model) if one.value == name):
            slot.write(slot.read().take([0], axis))
        for call in (one for one in calls if name in one):
            call[name] = call[name].take([0], axis)
