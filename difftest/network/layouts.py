"""PyTorch's weights as other frameworks lay them out. Scripts may hold a copy, so it needs only NumPy."""

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, Arrays


def in_gate_order(array: Array, own: str, order: str) -> Array:
    """Along the first axis."""
    gates = dict(zip(own, np.split(array, len(own)), strict=True))
    return np.concatenate([gates[gate] for gate in order])


def keras_weights(case: Case, weights: Arrays, suffix: str) -> list[Array]:
    arrays = [weights["weight_ih" + suffix], weights["weight_hh" + suffix]]
    if case.bias:
        biases = [weights["bias_ih" + suffix], weights["bias_hh" + suffix]]
        apart = case.cell == "gru" and case.gru_reset == "after"
        arrays.append(np.stack(biases, 1) if apart else biases[0] + biases[1])
    return [(in_gate_order(array, "rzn", "zrn") if case.cell == "gru" else array).T for array in arrays]


def onnx_weights(case: Case, weights: Arrays, layer: int = 0) -> Arrays:
    """W and R of one layer, and B and P if it has them."""
    own, order = {"lstm": ("ifgo", "iofg"), "gru": ("rzn", "zrn")}.get(case.cell, ("g", "g"))

    def stacked(name: str, own: str = own, order: str = order) -> Array:
        arrays = [
            array for key, array in weights.items() if key.removesuffix("_reverse") == f"{name}_l{layer}"
        ]
        return np.stack([in_gate_order(array, own, order) for array in arrays])

    bias = {"B": np.concatenate([stacked("bias_ih"), stacked("bias_hh")], 1)} if case.bias else {}
    peepholes = {"P": stacked("peepholes", "ifo", "iof")} if case.peepholes else {}
    return {"W": stacked("weight_ih"), "R": stacked("weight_hh"), **bias, **peepholes}
