"""A mask in place of `sequence_lens`, with the recurrent operator kept.

X gets one more feature, which is 1 in the padding. Its weights shut the gates there, so that a GRU holds
its state. An LSTM holds its cell, and its hidden state is 0.
"""

from __future__ import annotations

import numpy as np

from difftest.case.hashed import Array
from difftest.network.rewrites.cell import has_default_activations
from difftest.network.rewrites.site import Site

_SHUT = 1000  # far more than the state and the bias add to a gate, and within float16
_PUSHES = {"LSTM": (-_SHUT, -_SHUT, _SHUT, 0), "GRU": (_SHUT, 0, 0), "RNN": (0,)}  # in ONNX's order of gates


def mask_padding(site: Site) -> None:
    w, r = site.known("W"), site.known("R")
    if w is None or r is None or not site.inputs.get("sequence_lens") or not _can_hold_its_state(site):
        return
    add, one = site.add, site.number(1)
    steps, lengths = site.positions(), add("Unsqueeze", site.lengths(), site.integers([1]))
    live = site.as_floats(is_live := add("Less", steps, lengths))
    padding = add("Sub", one, live)
    last = add("Sub", live, site.as_floats(add("Less", add("Add", steps, site.integers(1)), lengths)))
    pushes = np.repeat(np.array(_PUSHES[site.operator], w.dtype), site.sizes.hidden)
    x = add("Where", is_live, site.inputs["X"], site.number(0))
    features = {x: w, padding: np.tile(pushes[:, None], (len(w), 1, 1))}
    if site.operator == "LSTM" and site.backward[-1] and site.inputs.get("initial_h"):
        features |= _lost_state(site, r, add("Mul", last, _at(site, padding, -1)))
    site.inputs["X"] = add("Concat", *features, axis=2)
    site.inputs["W"] = site.constant("W", np.concatenate(list(features.values()), axis=2))
    site.inputs["sequence_lens"] = ""
    # A row of length 0 would keep some of its initial states, and lose others. It now ends with zeros.
    for slot in (one for one in site.state_slots if site.inputs.get(one)):
        site.inputs[slot] = add("Mul", site.inputs[slot], _at(site, live, 0))
    y, h_n, *_ = *site.outputs, ""
    site.outputs = [y or site.name("y"), *site.outputs[1:]]
    _, sequence = site.replace(places=[0, 1])[0]
    if y:
        add("Mul", sequence, add("Unsqueeze", live, site.integers([1])))
        site.call_last(y)
    if h_n:
        ends = [
            _at(site, _side(site, sequence, side), 0)
            if backward
            else add("ReduceSum", add("Mul", _side(site, sequence, side), last), site.integers([0]))
            for side, backward in enumerate(site.backward)
        ]
        add("Concat", *ends, axis=0)
        site.call_last(h_n)


def _can_hold_its_state(site: Site) -> bool:
    """Other functions might not saturate, or might overflow in the padding."""
    if site.layout or site.attributes.get("clip") or (site.operator == "RNN" and any(site.backward)):
        return False
    return has_default_activations(site)


def _lost_state(site: Site, r: Array, first_after_padding: str) -> dict[str, Array]:
    """Running backward, an LSTM leaves the padding with a hidden state of 0, and gets its own as features."""
    weights = np.concatenate([np.zeros_like(r[:-1]), r[-1:]])
    return {site.add("Mul", first_after_padding, _at(site, site.inputs["initial_h"], -1)): weights}


def _at(site: Site, tensor: str, place: int) -> str:
    """One place of the first axis, which is kept."""
    return site.add("Gather", tensor, site.integers([place]), axis=0)


def _side(site: Site, sequence: str, side: int) -> str:
    return site.add("Gather", sequence, site.integers(side), axis=1)
