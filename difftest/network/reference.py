"""The reference: every cell and form in plain NumPy, in float64 unless told otherwise."""

from __future__ import annotations

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.network.description import Network, from_layout, to_layout

LAYERNORM_EPSILON = 1e-5
State = tuple[Array, ...]


class Reference:
    """Runs one case. The judge and the diagnosis override single methods to get their variants."""

    def __init__(self, case: Case, weights: Arrays, dtype: str = "float64") -> None:
        self.case = case
        self.network = Network(case)
        self.dtype = dtype
        self.weights = {name: array.astype(dtype) for name, array in weights.items()}

    def __call__(self, inputs: Arrays) -> Arrays:
        """The outputs that the case returns, by name, in PyTorch's shapes."""
        case = self.case
        x = from_layout(case, "x", inputs["x"]).astype(self.dtype)
        live = self.live_positions(inputs, *x.shape[:2])
        states = self.initial_states(inputs, x.shape[1])
        with np.errstate(all="ignore"):  # the judge deals with overflow
            y, states = (self.decode if self.network.decodes else self.stack)(x, live, states)
        finals = (np.stack(column) for column in zip(*states, strict=True))
        outputs = dict(zip(("y", "h_n", "c_n"), (y, *finals), strict=False))
        return {name: to_layout(case, name, outputs[name]) for name in case.output_names}

    def rounded(self, values: Array) -> Array:
        """Applied to the result of every operation."""
        return values

    def live_positions(self, inputs: Arrays, steps: int, batch: int) -> Array:
        """Booleans of shape (steps, batch, 1)."""
        if "mask" in inputs:
            return inputs["mask"].astype(bool).T[..., None]
        lengths = inputs.get("lengths", np.full(batch, steps))
        return np.asarray(np.arange(steps)[:, None] < lengths)[..., None]

    def initial_states(self, inputs: Arrays, batch: int) -> list[State]:
        """One state per layer and direction."""
        columns = [
            from_layout(self.case, f"{name}0", inputs[f"{name}0"]).astype(self.dtype)
            if f"{name}0" in inputs
            else np.zeros((len(self.network.scans), batch, size), self.dtype)
            for name, size in self.network.state_sizes.items()
        ]
        return list(zip(*columns, strict=True))

    def stack(self, x: Array, live: Array, states: list[State]) -> tuple[Array, list[State]]:
        finals: list[State] = []
        for layer in self.network.layers:
            results = [self.scan(x, live, states[scan.row], scan.suffix, scan.backward) for scan in layer]
            x = np.concatenate([sequence for sequence, _ in results], axis=-1)
            finals += [final for _, final in results]
        return x, finals

    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        """One direction of one layer."""
        y = np.zeros((len(x), *state[0].shape), self.dtype)
        all_live = np.asarray(live.all(axis=(1, 2)))
        for step in reversed(range(len(x))) if backward else range(len(x)):
            stepped = self.cell(x[step], state, suffix)
            state = stepped if all_live[step] else _keep_masked(live[step], stepped, state)
            y[step] = state[0]
        return np.where(live, y, 0).astype(self.dtype, copy=False), state

    def decode(self, x: Array, live: Array, states: list[State]) -> tuple[Array, list[State]]:
        y = np.zeros((*x.shape[:2], self.case.hidden_size), self.dtype)
        output = y[0].copy()
        for step in range(len(x)):
            z = output
            for scan, state in zip(self.network.scans, states, strict=True):
                projected = self.rounded(z @ self.weights["weight_p" + scan.suffix])
                states[scan.row] = _keep_masked(live[step], self.cell(projected, state, scan.suffix), state)
                z = states[scan.row][0]
            readout = self.rounded(np.concatenate([z, x[step]], axis=-1) @ self.weights["weight_r"])
            output = np.where(live[step], readout, output)
            y[step] = np.where(live[step], output, 0)
        return y, states

    def cell(self, x: Array, state: State, suffix: str) -> State:
        if self.case.cell == "gru":
            return (self.gru(x, state[0], suffix),)
        gates = self.rounded(self.affine(x, "ih" + suffix) + self.affine(state[0], "hh" + suffix))
        if self.case.cell == "rnn_relu":
            return (np.maximum(gates, 0),)
        if self.case.cell == "rnn_tanh":
            return (self.tanh(gates),)
        i, f, g, o = split_gates(gates, 4)
        c = self.rounded(self.sigmoid(f) * state[1] + self.sigmoid(i) * self.tanh(g))
        if self.network.normalised:
            c = self.layernorm(c, "c" + suffix)
        h = self.rounded(self.sigmoid(o) * self.tanh(c))
        if self.case.projection:
            h = self.rounded(h @ self.weights["weight_hr" + suffix].T)
        return h, c

    def gru(self, x: Array, h: Array, suffix: str) -> Array:
        x_r, x_z, x_n = split_gates(self.affine(x, "ih" + suffix), 3)
        h_r, h_z, h_n = split_gates(self.affine(h, "hh" + suffix), 3)
        z = self.sigmoid(x_z + h_z)
        return self.rounded((1 - z) * self.tanh(x_n + self.sigmoid(x_r + h_r) * h_n) + z * h)

    def affine(self, values: Array, name: str) -> Array:
        product = values @ self.weights["weight_" + name].T
        if self.network.normalised:
            return self.layernorm(self.rounded(product), name)
        return self.rounded(product + self.weights.get("bias_" + name, 0))

    def layernorm(self, values: Array, name: str) -> Array:
        centred = values - values.mean(axis=-1, keepdims=True)
        normal = centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + LAYERNORM_EPSILON)
        return self.rounded(
            normal * self.weights["ln_weight_" + name] + self.weights.get("ln_bias_" + name, 0)
        )

    def sigmoid(self, values: Array) -> Array:
        return self.rounded(1 / (1 + np.exp(-values)))

    def tanh(self, values: Array) -> Array:
        return self.rounded(np.tanh(values))


def split_gates(values: Array, count: int) -> list[Array]:
    size = values.shape[-1] // count
    return [values[..., gate * size : (gate + 1) * size] for gate in range(count)]


def _keep_masked(live: Array, new: State, old: State) -> State:
    return tuple(np.where(live, after, before) for after, before in zip(new, old, strict=True))
