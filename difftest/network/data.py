"""The weights and inputs of a case.

Each number is a hash of the seed, the tensor, the gate and its index. So data is the same on every machine
and NumPy version, and making one size smaller does not re-roll the rest.
"""

from __future__ import annotations

import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.case import Case, direction_count, live_rows, state_names

Array = NDArray[Any]
Arrays = dict[str, Array]

# The sets of inputs: what the converter sees, and what the converted model is then called with.
EXAMPLE, FIRST_CALL, SECOND_CALL = "example", "first", "second"

# In PyTorch's order. `g` is each cell's candidate, which PyTorch calls `n` in a GRU.
GATES = {"lstm": "ifgo", "lstm_layernorm": "ifgo", "gru": "rzg", "rnn_tanh": "g", "rnn_relu": "u"}
# PyTorch's initialisation lets a signal fade in a few layers, and faults with it. These keep it alive.
_INPUT_GAIN = {"g": 3.0, "u": 1.5}
_RECURRENT_GAIN = 0.7
_OPEN_GATES = "iforu"  # biased by 0.5, so that they pass the signal on


def _mix(bits: Array) -> Array:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def _signed(seed: int, name: str, shape: tuple[int, ...]) -> Array:
    """Magnitudes in [0.5, 1) with random sign, so that no value is too small to matter."""
    digest = hashlib.sha256(f"{seed}/{name}".encode()).digest()
    bits = np.frombuffer(digest[:8], "<u8")
    for size in shape:
        bits = _mix(bits[..., None] + np.arange(1, size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    uniform = (bits[0] >> np.uint64(11)).astype(np.float64) / 2.0**53
    return np.asarray(np.where(uniform < 0.5, uniform - 1.0, uniform))


def _short(values: Array, dtype: str, scale: float = 1.0) -> Array:
    """Three decimals: short to print, and moved off the eighths, which float16 would hold exactly."""
    thousandths = np.rint(values * 1000)
    thousandths += thousandths % 125 == 0
    return np.asarray(thousandths * scale / 1000, dtype=dtype)


def suffixes(case: Case, layer: int) -> list[str]:
    """The endings of a layer's weight names. A `reverse` case has one direction, under the plain names."""
    return [f"_l{layer}", f"_l{layer}_reverse"][: direction_count(case)]


def state_size(case: Case, state: str) -> int:
    return case.proj_size if state == "h" and case.projection else case.hidden_size


def weights(case: Case) -> Arrays:
    """Every weight, under PyTorch's names; docs/cases.md lists the extra ones."""
    out, hidden = state_size(case, "h"), case.hidden_size
    named: Arrays = {}
    for layer in range(case.layers):
        fan_in = out * direction_count(case) if layer else case.input_size
        if case.form == "decoder":
            named[f"weight_p_l{layer}"] = _mixing(
                case, f"weight_p_l{layer}", out if layer else hidden, hidden
            ).T
            fan_in = hidden
        for suffix in suffixes(case, layer):
            named.update(_cell_weights(case, suffix, fan_in))
    if case.form == "decoder":
        parts = [
            _mixing(case, "weight_r_z", out, hidden).T,
            _mixing(case, "weight_r_x", case.input_size, hidden).T,
        ]
        named["weight_r"] = np.concatenate(parts)
    return {name: np.ascontiguousarray(array) for name, array in named.items()}


def _mixing(case: Case, name: str, fan_in: int, fan_out: int) -> Array:
    values = _signed(case.seed, name, (fan_out, fan_in)) * 1.3 / math.sqrt(fan_in)
    return _short(values, case.dtype, case.weight_scale)


def _cell_weights(case: Case, suffix: str, fan_in: int) -> Arrays:
    gates, hidden, out = GATES[case.cell], case.hidden_size, state_size(case, "h")

    def per_gate(name: str, *columns: int) -> Array:
        return _signed(case.seed, name + suffix, (len(gates), hidden, *columns)).reshape(-1, *columns)

    input_gain = np.repeat([_INPUT_GAIN.get(gate, 1.0) for gate in gates], hidden)[:, None]
    opening = np.repeat([0.5 * (gate in _OPEN_GATES) for gate in gates], hidden)
    matrices = {
        "weight_ih": per_gate("weight_ih", fan_in) * input_gain / math.sqrt(fan_in),
        "weight_hh": per_gate("weight_hh", out) * _RECURRENT_GAIN / math.sqrt(out),
    }
    vectors = {}
    prefix = "ln_" if case.cell == "lstm_layernorm" else ""
    if case.bias:
        vectors[f"{prefix}bias_ih"] = per_gate("bias_ih") * 0.3 + opening
        vectors[f"{prefix}bias_hh"] = per_gate("bias_hh") * 0.2
    if case.cell == "lstm_layernorm":
        vectors["ln_weight_ih"] = 1 + per_gate("ln_weight_ih") * 0.3
        vectors["ln_weight_hh"] = 0.5 + per_gate("ln_weight_hh") * 0.15
        vectors["ln_weight_c"] = 1 + _signed(case.seed, "ln_weight_c" + suffix, (hidden,)) * 0.3
        if case.bias:
            vectors["ln_bias_c"] = _signed(case.seed, "ln_bias_c" + suffix, (hidden,)) * 0.3
    named = {name: _short(values, case.dtype, case.weight_scale) for name, values in matrices.items()}
    named.update({name: _short(values, case.dtype) for name, values in vectors.items()})
    if case.projection:
        named["weight_hr"] = _mixing(case, "weight_hr" + suffix, hidden, out)
    return {name + suffix: array for name, array in named.items()}


def inputs(case: Case, which: str = FIRST_CALL) -> Arrays:
    """The inputs by name, in the case's layout. The example has the traced shape and no padding."""
    steps, batch = case.steps, case.batch
    if which == EXAMPLE and case.traced_at:
        steps, batch = case.traced_at["steps"], case.traced_at["batch"]
    # Padded positions get values like any other, so that reading them shows.
    x = _short(_signed(case.seed, f"x/{which}", (steps, batch, case.input_size)), case.dtype)
    named = {"x": to_layout(case, "x", x)}
    if case.masking != "none":
        live = np.ones((batch, steps), bool) if which == EXAMPLE else np.array(live_rows(case), bool)
        named[case.masking] = live if case.masking == "mask" else live.sum(axis=1, dtype=np.int64)
    if case.initial_state != "none":
        for state in state_names(case):
            shape = (case.layers, direction_count(case), batch, state_size(case, state))
            values = _short(_signed(case.seed, f"{state}0/{which}", shape) * 0.9, case.dtype).reshape(
                -1, *shape[2:]
            )
            named[f"{state}0"] = to_layout(
                case, f"{state}0", values if case.initial_state == "random" else np.zeros_like(values)
            )
    return named


def to_layout(case: Case, name: str, array: Array) -> Array:
    """From (steps or state index, batch, units) to the layout of the case."""
    if case.layout == "unbatched":
        array = array[:, 0]
    elif case.layout == "batch_first" and name in ("x", "y"):
        array = array.swapaxes(0, 1)
    return array.copy()


def from_layout(case: Case, name: str, array: Array) -> Array:
    """The inverse of `to_layout`."""
    if case.layout == "unbatched":
        return array[:, None]
    return array.swapaxes(0, 1) if case.layout == "batch_first" and name in ("x", "y") else array
