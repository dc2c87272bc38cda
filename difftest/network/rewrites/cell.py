"""`Cell`: one step of one direction of a recurrent node, in plain operators."""

from __future__ import annotations

import numpy as np

from difftest.network.activations import FUNCTIONS
from difftest.network.rewrites.site import DEFAULT_ACTIVATIONS, GATES, Site

_PARAMETER_COUNTS = {function.onnx: len(function.usual) for function in FUNCTIONS.values()}


class Cell:
    def __init__(self, site: Site, direction: int) -> None:
        """Its weights are taken out of the node's here, outside any loop."""
        self._site, self._direction = site, direction
        self._activations = activations_of_one(site, direction)
        (self._w,), (self._r,) = self._weights("W", 1), self._weights("R", 1)
        biases = self._weights("B", 2)
        self._w_bias, self._r_bias = biases[:1], biases[1:]
        self._peepholes = self._weights("P", 3)

    def step(self, x: str, states: list[str]) -> list[str]:
        from_x = self._site.add("Gemm", x, self._w, *self._w_bias, transB=1)
        if self._site.operator == "GRU":
            return [self._gru(from_x, *states)]
        gates = self._site.add("Add", from_x, self._from_h(states[0]))
        return self._lstm(gates, states[1]) if self._site.operator == "LSTM" else [self._activate(0, gates)]

    def _lstm(self, gates: str, c: str) -> list[str]:
        add = self._site.add

        def gate(values: str, peephole: int, seen: str) -> str:
            if self._peepholes:
                values = add("Add", values, add("Mul", self._peepholes[peephole], seen))
            return self._activate(0, values)

        i, o, f, g = self._split(gates, 4, 1)
        i = gate(i, 0, c)
        f = self._complement(i) if self._site.attributes.get("input_forget") else gate(f, 2, c)
        c = add("Add", add("Mul", f, c), add("Mul", i, self._activate(1, g)))
        return [add("Mul", gate(o, 1, c), self._activate(2, c, clipped=False)), c]

    def _gru(self, from_x: str, h: str) -> str:
        add = self._site.add
        (x_z, x_r, x_n), (h_z, h_r, h_n) = (self._split(one, 3, 1) for one in (from_x, self._from_h(h)))
        z, r = self._activate(0, add("Add", x_z, h_z)), self._activate(0, add("Add", x_r, h_r))
        if self._site.attributes.get("linear_before_reset"):
            h_n = add("Mul", r, h_n)
        else:
            h_n = self._split(self._from_h(add("Mul", r, h)), 3, 1)[2]
        candidate = self._activate(1, add("Add", x_n, h_n))
        return add("Add", add("Mul", self._complement(z), candidate), add("Mul", z, h))

    def _from_h(self, h: str) -> str:
        return self._site.add("Gemm", h, self._r, *self._r_bias, transB=1)

    def _complement(self, gate: str) -> str:
        return self._site.add("Sub", self._site.number(1), gate)

    def _split(self, values: str, count: int, axis: int, gates: int = 1) -> list[str]:
        sizes = self._site.integers([gates * self._site.sizes.hidden] * count)
        return self._site.add_many(count, "Split", values, sizes, axis=axis)

    def _activate(self, place: int, values: str, clipped: bool = True) -> str:
        site, (name, parameters) = self._site, self._activations[place]
        if clipped and (clip := site.attributes.get("clip")):
            values = site.add("Clip", values, site.number(-clip), site.number(clip))
        if name not in ("Affine", "ScaledTanh"):  # ONNX has an operator for each of the others
            return site.add(name, values, **parameters)
        alpha, beta = site.number(parameters["alpha"]), site.number(parameters["beta"])
        if name == "Affine":
            return site.add("Add", site.add("Mul", alpha, values), beta)
        return site.add("Mul", alpha, site.add("Tanh", site.add("Mul", beta, values)))

    def _weights(self, slot: str, parts: int) -> list[str]:
        site = self._site
        if (array := site.known(slot)) is not None:
            return [site.constant(slot, part) for part in np.split(array[self._direction], parts)]
        if not site.inputs.get(slot):
            return []
        own = site.add("Gather", site.inputs[slot], site.integers(self._direction))
        gates = GATES[site.operator] if slot == "B" else 1
        return self._split(own, parts, 0, gates) if parts > 1 else [own]


def activations_of(site: Site) -> list[tuple[str, dict[str, float]]]:
    """Of all directions. Each takes the next alpha and beta if it has a use for them, and if any is left."""
    given = {key: list(site.attributes.get(f"activation_{key}", ())) for key in ("alpha", "beta")}
    defaults = site.default_activations
    # The schema's default for an RNN lists two, whatever the direction.
    names = (site.attributes.get("activations") or defaults)[: len(defaults)]
    return [
        (name, {key: given[key].pop(0) for key in list(given)[: _PARAMETER_COUNTS[name]] if given[key]})
        for name in names
    ]


def activations_of_one(site: Site, direction: int) -> list[tuple[str, dict[str, float]]]:
    count = len(DEFAULT_ACTIVATIONS[site.operator])
    return activations_of(site)[direction * count :][:count]


def has_default_activations(site: Site) -> bool:
    return [name for name, _ in activations_of(site)] == site.default_activations
