"""Rewrites that keep a recurrent operator, but spare a runtime one of its features.

Where one does not apply, it changes nothing.
"""

from __future__ import annotations

import numpy as np

from difftest.network.activations import FUNCTIONS
from difftest.network.onnx_nodes import Node
from difftest.network.rewrites.cell import activations_of, activations_of_one, has_default_activations
from difftest.network.rewrites.site import GATES, SLOTS, Site

_OMITTED = {function.onnx: function.omitted for function in FUNCTIONS.values()}
_KEYS = ("alpha", "beta")


def drop_defaults(site: Site) -> None:
    defaults = {"direction": "forward", "layout": 0, "input_forget": 0, "linear_before_reset": 0}
    site.attributes = {name: one for name, one in site.attributes.items() if defaults.get(name) != one}
    if has_default_activations(site):
        site.attributes.pop("activations", None)


def write_hidden_size(site: Site) -> None:
    site.attributes.setdefault("hidden_size", site.sizes.hidden)


def write_parameters(site: Site) -> None:
    """An alpha or beta that is left out is that of ONNX's operator of the same name."""
    own = [dict(zip(_KEYS, _OMITTED[name], strict=False)) | given for name, given in activations_of(site)]
    site.attributes |= _parameter_lists(own)


def name_outputs(site: Site) -> None:
    names = [*site.outputs, "", ""][: 1 + len(site.state_slots)]
    site.outputs = [name or site.name("unused") for name in names]


def drop_empty_names(site: Site) -> None:
    while not site.outputs[-1]:
        site.outputs = site.outputs[:-1]
    while not site.inputs[last := next(reversed(site.inputs))]:
        del site.inputs[last]


def give_states(site: Site) -> None:
    before, after = site.state_sizes()
    for slot in (one for one in site.state_slots if not site.inputs.get(one)):
        if batch := site.sizes.batch:
            site.give(slot, site.constant("zeros", np.zeros([*before, batch, *after], site.sizes.dtype)))
        else:
            site.give(slot, site.zeros(before, after))


def give_bias(site: Site) -> None:
    if not site.inputs.get("B"):
        shape = len(site.backward), 2 * GATES[site.operator] * site.sizes.hidden
        site.give("B", site.constant("zeros", np.zeros(shape, site.sizes.dtype)))


def uncouple_gates(site: Site) -> None:
    """1 - sigmoid(x) is sigmoid(-x), so the forget gate gets the input gate's weights, negated."""
    arrays = {slot: site.known(slot) for slot in ("W", "R", "B", "P") if site.inputs.get(slot)}
    gates = {name for name, _ in activations_of(site)[::3]}
    if not site.attributes.get("input_forget") or gates != {"Sigmoid"}:
        return
    if len(known := {slot: one for slot, one in arrays.items() if one is not None}) < len(arrays):
        return
    for slot, array in known.items():
        parts = np.split(array, array.shape[1] // site.sizes.hidden, axis=1)
        for first in range(0, len(parts), 4):  # input, output, forget, cell; B has them twice
            parts[first + 2] = -parts[first]
        site.inputs[slot] = site.constant(slot, np.concatenate(parts, axis=1))
    del site.attributes["input_forget"]


def transpose_layout(site: Site) -> None:
    if not site.layout:
        return
    for slot in (one for one in ("X", *site.state_slots) if site.inputs.get(one)):
        site.inputs[slot] = site.add("Transpose", site.inputs[slot], perm=[1, 0, 2])
    del site.attributes["layout"]
    for place, (name, made) in site.replace().items():
        site.nodes.append(Node("Transpose", [made], [name], {"perm": [1, 0, 2] if place else [2, 0, 1, 3]}))


def split_directions(site: Site) -> None:
    if len(site.backward) < 2:
        return
    shared = {name: one for name, one in site.attributes.items() if not name.startswith(("activ", "direc"))}
    halves = []
    for side, direction in enumerate(({}, {"direction": "reverse"})):
        own = activations_of_one(site, side)
        attributes = shared | direction | _parameter_lists([given for _, given in own])
        if "activations" in site.attributes:
            attributes["activations"] = [name for name, _ in own]
        inputs = [_of_one_side(site, slot, side) for slot in site.inputs]
        halves.append([name and site.name("side") for name in site.outputs])
        site.nodes.append(Node(site.operator, inputs, halves[-1], attributes))
    for place, (name, *parts) in enumerate(zip(site.outputs, *halves, strict=True)):
        if name:
            site.nodes.append(Node("Concat", parts, [name], {"axis": site.layout + (place == 0)}))
    site.is_replaced = True


def reverse_input(site: Site) -> None:
    """It runs forward over reversed rows, and its sequence is reversed back."""
    if site.backward != [True] or site.layout:
        return

    def flipped(sequence: str) -> str:
        if not site.inputs.get("sequence_lens"):
            return site.flipped(sequence)
        return site.add("ReverseSequence", sequence, site.lengths(), time_axis=0, batch_axis=1)

    site.inputs["X"] = flipped(site.inputs["X"])
    del site.attributes["direction"]
    for name, made in site.replace(places=[0]).values():
        axis = site.integers([1])
        site.add("Unsqueeze", flipped(site.add("Squeeze", made, axis)), axis)
        site.call_last(name)


def _of_one_side(site: Site, slot: str, side: int) -> str:
    if slot in (SLOTS[0], "sequence_lens") or not site.inputs[slot]:
        return site.inputs[slot]
    axis = site.layout if slot in site.state_slots else 0
    if (array := site.known(slot)) is not None:
        return site.constant(slot, np.take(array, [side], axis))
    return site.add("Slice", site.inputs[slot], *(site.integers([at]) for at in (side, side + 1, axis)))


def _parameter_lists(parameters: list[dict[str, float]]) -> dict[str, list[float]]:
    lists = {f"activation_{key}": [one[key] for one in parameters if key in one] for key in _KEYS}
    return {name: values for name, values in lists.items() if values}
