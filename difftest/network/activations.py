"""The functions of the `activations` axis: what each computes, and what ONNX and Keras call it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array


class Function(NamedTuple):
    onnx: str
    keras: str | None
    compute: Callable[..., Array]  # of the values, alpha and beta
    usual: tuple[float, ...] = ()  # alpha and beta; Keras's own, where it has the function
    omitted: tuple[float, ...] = ()  # the defaults of ONNX's operator of that name


# Written as ONNX's specification writes them, so that they overflow where a literal implementation does.
FUNCTIONS = {
    "relu": Function("Relu", "relu", lambda x: np.maximum(x, 0)),
    "sigmoid": Function("Sigmoid", "sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    "tanh": Function("Tanh", "tanh", np.tanh),
    "softsign": Function("Softsign", "softsign", lambda x: x / (1 + np.abs(x))),
    "softplus": Function("Softplus", "softplus", lambda x: np.log(1 + np.exp(x))),
    "hard_sigmoid": Function(
        "HardSigmoid", "hard_sigmoid", lambda x, a, b: np.clip(a * x + b, 0, 1), (1 / 6, 0.5), (0.2, 0.5)
    ),
    "leaky_relu": Function(
        "LeakyRelu", "leaky_relu", lambda x, a: np.where(x >= 0, x, a * x), (0.2,), (0.01,)
    ),
    "elu": Function("Elu", "elu", lambda x, a: np.where(x >= 0, x, a * (np.exp(x) - 1)), (1.0,), (1.0,)),
    "affine": Function("Affine", "linear", lambda x, a, b: a * x + b, (1.0, 0.0)),
    "scaled_tanh": Function("ScaledTanh", None, lambda x, a, b: a * np.tanh(b * x), (1.5, 0.75)),
    "thresholded_relu": Function(
        "ThresholdedRelu", None, lambda x, a: np.where(x >= a, x, 0), (0.625,), (1.0,)
    ),
}
# In ONNX's order: f, g and h.
_DEFAULTS = {
    "lstm": {"gates": "sigmoid", "candidate": "tanh", "output": "tanh"},
    "gru": {"gates": "sigmoid", "candidate": "tanh"},
    "rnn_tanh": {"candidate": "tanh"},
    "rnn_relu": {"candidate": "relu"},
}
_PLACES = {"state": ("candidate", "output"), "all": ("gates", "candidate", "output")}


class Activation(NamedTuple):
    name: str
    parameters: tuple[float, ...] = ()


def activations_of(case: Case, second: bool) -> dict[str, Activation]:
    """Those of a layer's first or `second` direction, by their place in the cell."""
    defaults = _DEFAULTS[case.cell.removesuffix("_layernorm")]
    found = {place: Activation(name) for place, name in defaults.items()}
    if case.activations == "default" or case.activation_direction == ("forward" if second else "backward"):
        return found
    function = FUNCTIONS[case.activations]
    for number, place in enumerate(defaults, start=len(defaults) * second):
        if place in _PLACES.get(case.activation_place, (case.activation_place,)):
            varied = (0.75 - number / 16, 0.3125 + number / 32)[: len(function.usual)]
            ways = {"usual": function.usual, "varied": varied, "omitted": function.omitted}
            found[place] = Activation(case.activations, ways[case.activation_parameters])
    return found
