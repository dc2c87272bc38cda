"""A correct float32 port of LSTM and GRU, built as a converter would be. Faults are planted by overriding it.

It shares no code with difftest's reference or with the variants that diagnosis uses.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from difftest.backends.adapter import Backend, Model, Run, backend

SUPPORTS: dict[str, Any] = {"cell": ["lstm", "gru"], "direction": ["forward", "reverse", "bidirectional"]}


class Port:
    supports = SUPPORTS

    def __init__(self, model: Model) -> None:
        self.case = model.case
        self.model = model
        self.directions = 2 if self.case.direction == "bidirectional" else 1
        self.units = [
            [self.load(layer, side) for side in range(self.directions)] for layer in range(self.case.layers)
        ]

    def load(self, layer: int, side: int) -> dict[str, Any]:
        name = f"_l{layer}" + "_reverse" * side
        w, u = self.model.weights["weight_ih" + name], self.model.weights["weight_hh" + name]
        biases = [
            self.model.weights.get(f"bias_{part}{name}", np.zeros(len(w), "float32")) for part in ("ih", "hh")
        ]
        return {"w": w.T, "u": u.T, "bw": biases[0], "bu": biases[1]}

    def __call__(self, x: Any, lengths: Any = None, h0: Any = None, c0: Any = None) -> list[Any]:
        x = self.read(x)
        zeros = np.zeros((self.case.layers * self.directions, x.shape[1], self.case.hidden_size), "float32")
        lengths = np.full(x.shape[1], len(x)) if lengths is None else lengths
        h0, c0 = (zeros if state is None else state for state in (h0, c0))
        finals = []
        for layer, units in enumerate(self.units):
            parts = []
            for side, unit in enumerate(units):
                backward = bool(side) or self.case.direction == "reverse"
                y, h, c = self.direction(unit, x, lengths, *self.start(h0, c0, layer, side), backward)
                parts.append(y)
                finals.append((h, c))
            x = self.join(parts, layer)
        return self.finish(x, np.stack([h for h, _ in finals]), np.stack([c for _, c in finals]), lengths)

    def read(self, x: Any) -> Any:
        return x.transpose(1, 0, 2) if self.case.layout == "batch_first" else x

    def start(self, h0: Any, c0: Any, layer: int, side: int) -> tuple[Any, Any]:
        return h0[layer * self.directions + side], c0[layer * self.directions + side]

    def flip(self, x: Any, lengths: Any) -> Any:
        flipped = x.copy()
        for row, length in enumerate(lengths):
            flipped[:length, row] = x[:length, row][::-1]
        return flipped

    def direction(
        self, unit: Any, x: Any, lengths: Any, h: Any, c: Any, backward: bool
    ) -> tuple[Any, Any, Any]:
        y, h, c = self.loop(unit, self.flip(x, lengths) if backward else x, lengths, h, c)
        return self.flip(y, lengths) if backward else y, h, c

    def loop(self, unit: Any, x: Any, lengths: Any, h: Any, c: Any) -> tuple[Any, Any, Any]:
        outputs = []
        for step, frame in enumerate(x):
            live = (step < lengths)[:, None]
            h, c = self.keep(live, self.step(unit, frame, h, c, step), (h, c))
            outputs.append(h * live)
        return np.stack(outputs), h, c

    def keep(self, live: Any, new: Any, old: Any) -> tuple[Any, Any]:
        return np.where(live, new[0], old[0]), np.where(live, new[1], old[1])

    def step(self, unit: Any, x: Any, h: Any, c: Any, time: int) -> tuple[Any, Any]:
        from_x, from_h = self.dot(x, unit["w"]) + unit["bw"], self.dot(h, unit["u"]) + unit["bu"]
        size = self.case.hidden_size
        if self.case.cell == "gru":
            gates = self.sigmoid(from_x[:, : 2 * size] + from_h[:, : 2 * size])
            candidate = self.candidate(unit, from_x[:, 2 * size :], from_h[:, 2 * size :], gates[:, :size], h)
            return candidate + gates[:, size:] * (h - candidate), c
        i, f, g, o = (from_x + from_h).reshape(-1, 4, size).transpose(1, 0, 2)
        c = self.memory(self.sigmoid(f) * c + self.sigmoid(i) * self.tanh(g))
        return self.sigmoid(o) * self.tanh(c), c

    def candidate(self, unit: Any, from_x: Any, from_h: Any, reset: Any, h: Any) -> Any:
        return self.tanh(from_x + reset * from_h)

    def dot(self, values: Any, matrix: Any) -> Any:
        return values @ matrix

    def memory(self, c: Any) -> Any:
        return c

    def sigmoid(self, values: Any) -> Any:
        return (np.tanh(values / 2) + 1) / 2

    def tanh(self, values: Any) -> Any:
        return np.tanh(values)

    def join(self, parts: list[Any], layer: int) -> Any:
        return np.concatenate(parts, axis=2)

    def finish(self, y: Any, h: Any, c: Any, lengths: Any) -> list[Any]:
        y = y.transpose(1, 0, 2) if self.case.layout == "batch_first" else y
        return [y, h, c] if self.case.cell == "lstm" else [y, h]


def planted(name: str, *faults: type[Port]) -> Backend:
    """A backend with all of `faults` at once."""
    kind: Any = type(name, faults or (Port,), {})

    def convert(model: Model) -> Run:
        port: Run = kind(model)
        return port

    return backend(name=name, supports=kind.supports, forkable=True)(convert)
