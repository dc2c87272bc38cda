"""The weights and inputs of a case, from its hashed numbers."""

from __future__ import annotations

import math

import numpy as np

from difftest.case import Case, state_names
from difftest.case.calls import EXAMPLE, FIRST_CALL, as_called, call_names, calls_before, calls_carried_into
from difftest.case.hashed import Array, Arrays, short, signed
from difftest.case.own import overlaid
from difftest.case.rows import live_rows
from difftest.network.description import HEAD_UNITS, KERNEL, TOKENS, Network, Scan, to_layout
from difftest.network.lifelike import as_frames, as_trained

EARLIER_X = "earlier_x"  # for the reference, where the state is carried: a stack of the calls before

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
        first, second, *later = call_names(case)
        frames = [_frames(case, one).reshape(-1, case.input_size) for one in (first, second, EXAMPLE, *later)]
        named["embedding"] = np.concatenate(
            [np.full_like(frames[0][:1], _PADDING_FRAMES["embedding"]), *frames]
        )
    named.update(surrounding_weights(case))
    return {name: np.ascontiguousarray(overlaid(case, name, array)) for name, array in named.items()}


def surrounding_weights(case: Case) -> Arrays:
    """Those of the `front` and the `head`, in the shapes of PyTorch's `Embedding`, `Conv1d` and `Linear`."""
    size, shapes = case.input_size, dict[str, tuple[int, ...]]()
    if case.front == "embedding":
        shapes["front_weight"] = (TOKENS, size)
    elif case.front == "convolution":
        shapes |= {"front_weight": (size, size, KERNEL), "front_bias": (size,)}
    if case.head != "none":
        shapes |= {"head_weight": (HEAD_UNITS, Network(case).head_width), "head_bias": (HEAD_UNITS,)}

    def gain(name: str) -> float:
        is_table = name == "front_weight" and case.front == "embedding"
        return 0.3 if name.endswith("bias") else 1.0 if is_table else math.prod(shapes[name][1:]) ** -0.5

    return {name: short(signed(case.seed, name, shapes[name]) * gain(name), case.dtype) for name in shapes}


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

    def matrix(name: str, columns: int, gain: Array | float) -> Array:
        values = per_gate(name, columns)
        if case.weight_spread == "trained":
            # Without a gate, a very large recurrent weight only makes the state blow up or flip.
            outliers = name == "weight_ih" or len(gates) > 1
            return as_trained(case, values, gain / math.sqrt(columns), outliers)
        values *= gain
        values /= math.sqrt(columns)
        return short(values, case.dtype, case.weight_scale)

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
    named = {
        "weight_ih": matrix("weight_ih", fan_in, input_gain),
        "weight_hh": matrix("weight_hh", out, _RECURRENT_GAIN),
    }
    named.update({name: short(values, case.dtype) for name, values in vectors.items()})
    if case.projection:
        named["weight_hr"] = _mixing(case, "weight_hr" + suffix, hidden, out)
    return {name + suffix: array for name, array in named.items()}


def _frames(case: Case, which: str) -> Array:
    """Time-major. For an embedding, the tokens."""
    sizes = case.traced_at if which == EXAMPLE and case.traced_at else vars(as_called(case, which))
    shape = (sizes["steps"], sizes["batch"])
    if case.front == "embedding":
        return np.asarray((np.abs(signed(case.seed, f"x/{which}", shape)) * 2 - 1) * TOKENS, np.int64)
    kind = "plain" if which == EXAMPLE else case.frames
    name = f"x/{FIRST_CALL if kind == 'repeated' else which}"  # so whole calls are repeated too
    plain = short(signed(case.seed, name, (*shape, case.input_size)), case.dtype)
    frames = plain if kind == "plain" else as_frames(kind, plain, mixed=calls_before(which) % 2 == 0)
    return overlaid(case, "x", frames)


def inputs(case: Case, which: str = FIRST_CALL) -> Arrays:
    """What the reference is given for one call. Where the state is carried, it starts from the first."""
    if not (earlier := calls_carried_into(case, which)):
        return own_inputs(case, which)
    first, *others, last = (own_inputs(case, one) for one in (*earlier, which))
    return {**first, "x": last["x"], EARLIER_X: np.stack([one["x"] for one in (first, *others)])}


def own_inputs(case: Case, which: str) -> Arrays:
    """By name, in the case's layout. The example has the traced shape and no padding."""
    case = as_called(case, which)
    x = _frames(case, which)  # padded positions get values like any other, so that reading them shows
    steps, batch = x.shape[:2]
    named = {}
    if case.masking != "none":
        live = np.ones((batch, steps), bool) if which == EXAMPLE else np.array(live_rows(case), bool)
        named[case.masking] = live if case.masking == "mask" else live.sum(axis=1, dtype=np.int64)
        if case.mask_from in _PADDING_FRAMES:
            x[~live.T] = _PADDING_FRAMES[case.mask_from]
    if case.initial_state != "none":
        network, call = Network(case), which if case.states_as == "inputs" else FIRST_CALL
        for state in state_names(case, case.given_states):
            shape = (len(network.layers), len(network.layers[0]), batch, network.state_sizes[state])
            values = short(signed(case.seed, f"{state}0/{call}", shape) * 0.9, case.dtype)
            values = overlaid(case, f"{state}0", values.reshape(-1, *shape[2:]))
            values = values if case.initial_state == "random" else np.zeros_like(values)
            named[f"{state}0"] = to_layout(case, f"{state}0", values)
    return {"x": to_layout(case, "x", x), **named}
