"""The reference: every cell and form in plain NumPy, in float64 unless told otherwise."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.network import readings
from difftest.network.activations import FUNCTIONS
from difftest.network.data import EARLIER_X
from difftest.network.description import KERNEL, Network, Scan, from_layout, to_layout
from difftest.network.readings import USUAL, Reading

LAYERNORM_EPSILON = 1e-5
_FRAMES_AT_ONCE = 1024  # whose input products are taken together: enough for BLAS, and little memory
State = tuple[Array, ...]
_MERGES: dict[str, Callable[[Array, Array], Array]] = {
    "sum": np.add,
    "mul": np.multiply,
    "ave": lambda first, second: (first + second) / 2,
}


class Reference:
    """Runs one case. The judge and the diagnosis override single methods to get their variants."""

    def __init__(self, case: Case, weights: Arrays, dtype: str = "float64", reading: Reading = USUAL) -> None:
        self.case = case
        self.network = Network(case)
        self.dtype = dtype
        self.reading = reading
        self.weights = {name: array.astype(dtype) for name, array in weights.items()}

    def __call__(self, inputs: Arrays) -> Arrays:
        """The outputs that the case returns, by name, in PyTorch's shapes."""
        return returned(self.case, self.everything(inputs))

    def everything(self, inputs: Arrays) -> Arrays:
        """All outputs, time-major. Unless the case gives every step, `y` has one."""
        calls = [from_layout(self.case, "x", x) for x in (*inputs.get(EARLIER_X, ()), inputs["x"])]
        live = self.live_positions(inputs, *calls[0].shape[:2])
        states = self.initial_states(inputs, live.shape[1])
        with np.errstate(all="ignore"):  # the judge deals with overflow
            for x in calls:
                y, states = self.wired(self.front(x), live, states)
            finals = [np.stack(column) for column in zip(*states, strict=True)]
            if self.case.zero_lengths and readings.EMPTY_ROW_KEEPS_STATE not in self.reading:
                finals = [np.where(live.any(axis=0), final, 0) for final in finals]
            return dict(zip(("y", "h_n", "c_n"), (self.head(y, finals[0]), *finals), strict=False))

    def front(self, x: Array) -> Array:
        if self.case.front == "embedding":
            return np.asarray(self.weights["front_weight"][x])
        if self.case.front == "none":
            return x
        padded = np.pad(x, [(KERNEL // 2, KERNEL // 2), (0, 0), (0, 0)])
        windows = np.stack([padded[start : start + len(x)] for start in range(KERNEL)], axis=-1)
        kernel = self.weights["front_weight"].reshape(self.case.input_size, -1)
        return self.rounded(
            self.product(windows.reshape(*x.shape[:2], -1), kernel) + self.weights["front_bias"]
        )

    def wired(self, x: Array, live: Array, states: list[State]) -> tuple[Array, list[State]]:
        """A `branch` is always taken, so it changes nothing here."""

        def layers(frames: Array) -> tuple[Array, list[State]]:
            y, finals = (self.decode if self.network.decodes else self.stack)(frames, live, list(states))
            return np.where(live, y, self.case.padding_value) if self.case.padding_value else y, finals

        y, finals = layers(x)
        if self.case.wiring == "residual":
            y = self.rounded(y + np.tile(x, y.shape[-1] // x.shape[-1]))
        elif self.case.wiring == "shared":
            y = self.rounded(y + layers(x * 0.5)[0])
        return y, finals

    def head(self, y: Array, h_n: Array) -> Array:
        if self.case.head == "none":
            return y
        if self.case.head == "final_states":
            y = np.concatenate([h_n[scan.row] for scan in self.network.layers[-1]], axis=-1)[None]
        read = y if self.case.head == "per_step" else y[-1:]
        return self.rounded(self.product(read, self.weights["head_weight"]) + self.weights["head_bias"])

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
            parts = [
                self.output(y, live, states[scan.row][0], scan)
                for (y, _), scan in zip(results, layer, strict=True)
            ]
            merge = _MERGES.get(self.case.merge)
            x = self.rounded(merge(*parts)) if merge else np.concatenate(parts, -1) if parts[1:] else parts[0]
            finals += [final for _, final in results]
        return x, finals

    def output(self, y: Array, live: Array, initial: Array, scan: Scan) -> Array:
        """What a layer passes on of one direction's sequence."""
        case = self.case
        only_last = case.returns == "last" and scan.layer == case.layers - 1
        if case.zero_output_for_mask and not only_last:
            return y
        held = initial if readings.HOLDS_INITIAL_STATE in self.reading else np.zeros_like(initial)
        repeating = np.empty_like(y)
        for step in reversed(range(len(y))) if scan.backward else range(len(y)):
            repeating[step] = held = np.where(live[step], y[step], held)
        return held[None] if only_last else repeating

    def scan(self, x: Array, live: Array, state: State, suffix: str, backward: bool) -> tuple[Array, State]:
        """One direction of one layer."""
        y = np.zeros((len(x), *state[0].shape), self.dtype)
        all_live = np.asarray(live.all(axis=(1, 2)))
        order, count = (-1 if backward else 1), 1 + _FRAMES_AT_ONCE // x.shape[1]
        for start in range(0, len(x), count)[::order]:
            from_x = self.affine(x[start : start + count], "ih" + suffix)
            for step in range(start, start + len(from_x))[::order]:
                stepped = self.cell(from_x[step - start], state, suffix)
                state = stepped if all_live[step] else _keep_masked(live[step], stepped, state)
                y[step] = state[0] if all_live[step] else np.where(live[step], state[0], 0)
        return y, state

    def decode(self, x: Array, live: Array, states: list[State]) -> tuple[Array, list[State]]:
        y = np.zeros((*x.shape[:2], self.case.hidden_size), self.dtype)
        output = y[0].copy()
        for step in range(len(x)):
            z = output
            for scan, state in zip(self.network.scans, states, strict=True):
                projected = self.rounded(self.product(z, self.weights["weight_p" + scan.suffix].T))
                stepped = self.cell(self.affine(projected, "ih" + scan.suffix), state, scan.suffix)
                states[scan.row] = _keep_masked(live[step], stepped, state)
                z = states[scan.row][0]
            readout = self.rounded(self.product(np.concatenate([z, x[step]], -1), self.weights["weight_r"].T))
            output = np.where(live[step], readout, output)
            y[step] = np.where(live[step], output, 0)
        return self.output(y, live, np.zeros_like(output), self.network.scans[-1]), states

    def cell(self, from_x: Array, state: State, suffix: str) -> State:
        if self.case.cell == "gru":
            return (self.gru(from_x, state[0], suffix),)
        gates = self.rounded(from_x + self.affine(state[0], "hh" + suffix))
        if self.case.cell.startswith("rnn"):
            return (self.activate("candidate", gates, suffix),)
        return self.lstm(gates, state[1], suffix)

    def lstm(self, gates: Array, c: Array, suffix: str) -> State:
        def gate(values: Array, peephole: int, seen: Array) -> Array:
            if self.case.peepholes:
                values = self.rounded(
                    values + split_gates(self.weights["peepholes" + suffix], 3)[peephole] * seen
                )
            return self.activate("gates", values, suffix)

        i, f, g, o = split_gates(gates, 4)
        f, i = gate(f, 1, c), gate(i, 0, c)
        if self.case.coupled_gates:
            i, f = (1 - f, f) if readings.INPUT_FROM_FORGET in self.reading else (i, 1 - i)
        c = self.rounded(f * c + i * self.activate("candidate", g, suffix))
        if self.network.normalised:
            c = self.layernorm(c, "c" + suffix)
        h = self.rounded(gate(o, 2, c) * self.activate("output", c, suffix))
        if self.case.projection:
            h = self.rounded(self.product(h, self.weights["weight_hr" + suffix]))
        return h, c

    def gru(self, from_x: Array, h: Array, suffix: str) -> Array:
        x_r, x_z, x_n = split_gates(from_x, 3)
        h_r, h_z, h_n = split_gates(self.affine(h, "hh" + suffix), 3)
        z, r = (self.activate("gates", values, suffix) for values in (x_z + h_z, x_r + h_r))
        h_n = (
            r * h_n
            if self.case.gru_reset == "after"
            else split_gates(self.affine(r * h, "hh" + suffix), 3)[2]
        )
        return self.rounded((1 - z) * self.activate("candidate", x_n + h_n, suffix) + z * h)

    def affine(self, values: Array, name: str) -> Array:
        product = self.product(values, self.weights["weight_" + name])
        if self.network.normalised:
            return self.layernorm(self.rounded(product), name)
        product += self.weights.get("bias_" + name, 0)
        return self.rounded(product)

    def product(self, values: Array, matrix: Array) -> Array:
        """`matrix` has a row for each result."""
        # As one matrix: NumPy would multiply a stack of them one by one.
        flat = values.reshape(-1, values.shape[-1]).astype(self.dtype, copy=False)
        return np.asarray(flat @ matrix.T).reshape(*values.shape[:-1], -1)

    def layernorm(self, values: Array, name: str) -> Array:
        centred = values - values.mean(axis=-1, keepdims=True)
        normal = centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + LAYERNORM_EPSILON)
        return self.rounded(
            normal * self.weights["ln_weight_" + name] + self.weights.get("ln_bias_" + name, 0)
        )

    def activate(self, place: str, values: Array, suffix: str) -> Array:
        if self.case.clip and (place != "output" or readings.CLIPS_CELL_STATE in self.reading):
            bound = float(np.float32(self.case.clip))  # as ONNX stores it
            values = np.clip(values, -bound, bound)
        name, parameters = self.network.activations[suffix][place]
        if readings.ROUNDS_PARAMETERS in self.reading:
            parameters = tuple(float(np.float32(one)) for one in parameters)
        return self.function(name, values, parameters)

    def function(self, name: str, values: Array, parameters: tuple[float, ...]) -> Array:
        return self.rounded(FUNCTIONS[name].compute(values, *parameters))


def returned(case: Case, everything: Arrays) -> Arrays:
    return {name: to_layout(case, name, everything[name]) for name in case.output_names}


def split_gates(values: Array, count: int) -> list[Array]:
    size = values.shape[-1] // count
    return [values[..., gate * size : (gate + 1) * size] for gate in range(count)]


def _keep_masked(live: Array, new: State, old: State) -> State:
    return tuple(np.where(live, after, before) for after, before in zip(new, old, strict=True))
