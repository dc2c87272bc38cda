"""The weights and inputs of a case, from its hashed numbers."""

from __future__ import annotations

import math

import numpy as np

from difftest.case import Case, state_names
from difftest.case.hashed import Array, Arrays, short, signed
from difftest.case.rows import live_rows
from difftest.network.description import Network, Scan, to_layout

# The sets of inputs: what the converter sees, and what the converted model is then called with.
EXAMPLE, FIRST_CALL, SECOND_CALL = "example", "first", "second"
EARLIER_X = "earlier_x"  # for the reference of a stateful case: what the call before was given

# PyTorch's initialisation lets a signal fade in a few layers, and faults with it. These keep it alive.
_INPUT_GAIN = {"g": 3.0, "u": 1.5}
_RECURRENT_GAIN = 0.7
_OPEN_GATES = "iforu"  # biased by 0.5, so that they pass the signal on
_PADDING_FRAMES = {"masking_layer": 0.0, "embedding": 0.7}  # where the mask is read off the input itself


def weights(case: Case) -> Arrays:
    """Every weight, under PyTorch's names; docs/cases.md lists the extra ones."""
    network, hidden = Network(case), case.hidden_size
    named: Arrays = {}
    for scan in network.scans:
        if network.decodes:
            name = f"weight_p{scan.suffix}"
            named[name] = _mixing(case, name, network.output_size if scan.layer else hidden, hidden).T
        named.update(_cell_weights(case, network, scan))
    if network.decodes:
        parts = {"weight_r_z": network.output_size, "weight_r_x": case.input_size}
        named["weight_r"] = np.concatenate(
            [_mixing(case, name, size, hidden).T for name, size in parts.items()]
        )
    if case.mask_from == "embedding":
        frames = [
            _frames(case, which).reshape(-1, case.input_size) for which in (FIRST_CALL, SECOND_CALL, EXAMPLE)
        ]
        named["embedding"] = np.concatenate(
            [np.full_like(frames[0][:1], _PADDING_FRAMES["embedding"]), *frames]
        )
    return {name: np.ascontiguousarray(array) for name, array in named.items()}


def _mixing(case: Case, name: str, fan_in: int, fan_out: int) -> Array:
    values = signed(case.seed, name, (fan_out, fan_in)) * 1.3 / math.sqrt(fan_in)
    return short(values, case.dtype, case.weight_scale)


def _cell_weights(case: Case, network: Network, scan: Scan) -> Arrays:
    gates, hidden, out = network.gates, case.hidden_size, network.output_size
    suffix, fan_in = scan.suffix, scan.input_size

    def per_gate(name: str, *columns: int) -> Array:
        return signed(case.seed, name + suffix, (len(gates), hidden, *columns)).reshape(-1, *columns)

    input_gain = np.repeat([_INPUT_GAIN.get(gate, 1.0) for gate in gates], hidden)[:, None]
    opening = np.repeat([0.5 * (gate in _OPEN_GATES) for gate in gates], hidden)
    matrices = {
        "weight_ih": per_gate("weight_ih", fan_in) * input_gain / math.sqrt(fan_in),
        "weight_hh": per_gate("weight_hh", out) * _RECURRENT_GAIN / math.sqrt(out),
    }
    vectors = {}
    prefix = "ln_" if network.normalised else ""
    if case.bias:
        vectors[f"{prefix}bias_ih"] = per_gate("bias_ih") * 0.3 + opening
        vectors[f"{prefix}bias_hh"] = per_gate("bias_hh") * 0.2
    if network.normalised:
        vectors["ln_weight_ih"] = 1 + per_gate("ln_weight_ih") * 0.3
        vectors["ln_weight_hh"] = 0.5 + per_gate("ln_weight_hh") * 0.15
        vectors["ln_weight_c"] = 1 + signed(case.seed, "ln_weight_c" + suffix, (hidden,)) * 0.3
        if case.bias:
            vectors["ln_bias_c"] = signed(case.seed, "ln_bias_c" + suffix, (hidden,)) * 0.3
    if case.peepholes:
        vectors["peepholes"] = signed(case.seed, "peepholes" + suffix, (3, hidden)).ravel()
    named = {name: short(values, case.dtype, case.weight_scale) for name, values in matrices.items()}
    named.update({name: short(values, case.dtype) for name, values in vectors.items()})
    if case.projection:
        named["weight_hr"] = _mixing(case, "weight_hr" + suffix, hidden, out)
    return {name + suffix: array for name, array in named.items()}


def _frames(case: Case, which: str) -> Array:
    shape = case.traced_at if which == EXAMPLE and case.traced_at else vars(case)
    return short(
        signed(case.seed, f"x/{which}", (shape["steps"], shape["batch"], case.input_size)), case.dtype
    )


def inputs(case: Case, which: str = FIRST_CALL) -> Arrays:
    """The inputs by name, in the case's layout. The example has the traced shape and no padding."""
    x = _frames(case, which)  # padded positions get values like any other, so that reading them shows
    steps, batch = x.shape[:2]
    named = {}
    if case.masking != "none":
        live = np.ones((batch, steps), bool) if which == EXAMPLE else np.array(live_rows(case), bool)
        named[case.masking] = live if case.masking == "mask" else live.sum(axis=1, dtype=np.int64)
        if case.mask_from in _PADDING_FRAMES:
            x[~live.T] = _PADDING_FRAMES[case.mask_from]
    if case.initial_state != "none":
        network = Network(case)
        for state in state_names(case, case.given_states):
            shape = (len(network.layers), len(network.layers[0]), batch, network.state_sizes[state])
            values = short(signed(case.seed, f"{state}0/{which}", shape) * 0.9, case.dtype)
            values = values if case.initial_state == "random" else np.zeros_like(values)
            named[f"{state}0"] = to_layout(case, f"{state}0", values.reshape(-1, *shape[2:]))
    if case.stateful and which == SECOND_CALL:
        named[EARLIER_X] = inputs(case)["x"]
    return {"x": to_layout(case, "x", x), **named}
