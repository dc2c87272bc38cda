"""Seeded recurrent models in the three formats, with outputs of very unlike sizes.

Each is a `Generated`: weights by name, inputs, a way to run it that is not difftest's, and a way to save it.
"""

import os
import uuid
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.models import graphs

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
ACTIVATIONS = ("none", "relu", "sigmoid", "tanh", "softmax", "log_softmax")
# What follows the activation. Each once hid a wrong number behind a larger one.
ENDINGS = ("none", "masked", "mostly_masked", "tiny", "huge", "uneven", "offset", "half_constant")


def seeds(source, quick):
    """`quick` of them, or this source's share of DIFFTEST_GRAPHS."""
    shares = {"onnx": 0.88, "pytorch": 0.08, "keras": 0.04}
    return range(round(int(os.environ.get("DIFFTEST_GRAPHS", 0)) * shares[source]) or quick)


class Design(NamedTuple):
    cell: str
    sides: int
    steps: int
    batch: int
    features: int
    units: int
    classes: int
    has_front: bool
    activation: str
    ending: str
    spread: float


def design_of(seed):
    random = np.random.default_rng(seed)
    sizes = (int(random.integers(low, high)) for low, high in [(2, 14), (1, 4), (2, 12), (2, 20), (3, 9)])
    return Design(
        str(random.choice(list(GATES))),
        int(random.integers(1, 3)),
        *sizes,
        bool(random.integers(2)),
        ACTIVATIONS[random.integers(len(ACTIVATIONS))],
        ENDINGS[seed % len(ENDINGS)],
        float(random.choice([0.3, 1, 2])),
    )


def ending_of(design):
    """The factor and the offset of each class."""
    classes, ones = np.arange(design.classes), np.ones(design.classes)
    factor, offset = {
        "masked": (classes != 0, -1e9 * (classes == 0)),
        "mostly_masked": (classes == 0, -1e9 * (classes != 0)),
        "tiny": (1e-9 * ones, 0 * ones),
        "huge": (1e7 * ones, 0 * ones),
        "uneven": (np.where(classes == 0, 1e6, 1e-3), 0 * ones),
        "offset": (ones, 3e4 * (classes == 0)),
    }.get(design.ending, (ones, 0 * ones))
    return np.float32(factor), np.float32(offset)


class Generated(NamedTuple):
    weights: dict
    x: np.ndarray
    run: Callable  # from weights and x to the output
    save: Callable  # from a folder and new names for some weights to the MODEL argument


def _drawn(seed, design, shapes):
    random = np.random.default_rng([seed, 1])
    spread = design.spread / np.sqrt(design.units)
    weights = {name: random.normal(0, spread, shape).astype("f4") for name, shape in shapes.items()}
    return weights, random.normal(size=(design.steps, design.batch, design.features)).astype("f4")


def onnx_graph(design, weights, renamed=None):
    def name(own):
        return (renamed or {}).get(own, own)

    node = helper.make_node
    direction = "bidirectional" if design.sides == 2 else "forward"
    nodes = [node("MatMul", ["x", name("front")], ["frames"])] if design.has_front else []
    layer_inputs = ["frames" if nodes else "x", *map(name, "WRB")]
    operator = {"none": "Identity", "log_softmax": "LogSoftmax"}.get(design.activation)
    nodes += [
        node(design.cell, layer_inputs, ["y"], "memory", hidden_size=design.units, direction=direction),
        node("MatMul", ["y", name("head")], ["product"]),
        node("Add", ["product", name("bias")], ["logits"]),
        node(operator or design.activation.title(), ["logits"], ["active"]),
        node("Cast", ["factor"], ["wide"], to=TensorProto.FLOAT),
        node("Mul", ["active", "wide"], ["scaled"]),
        node("Add", ["scaled", "offset"], ["scores"]),
    ]
    factor, offset = ending_of(design)
    constants = {name(own): array for own, array in weights.items()}
    constants |= {
        "factor": factor.astype("f2" if design.ending == "half_constant" else "f4"),
        "offset": offset,
    }
    inputs = [graphs.port("x", ["steps", "batch", design.features])]
    outputs = [graphs.port("scores", ["steps", design.sides, "batch", design.classes])]
    return graphs.model_of(nodes, inputs, outputs, constants)


def onnx_shapes(design):
    rows = GATES[design.cell] * design.units
    return {
        "W": (design.sides, rows, design.features),
        "R": (design.sides, rows, design.units),
        "B": (design.sides, 2 * rows),
        "head": (design.units, design.classes),
        "bias": (design.classes,),
        **({"front": (design.features, design.features)} if design.has_front else {}),
    }


def in_onnx(seed):
    from tests.models.planted import session_of

    design = design_of(seed)
    weights, x = _drawn(seed, design, onnx_shapes(design))

    def save(folder, renamed):
        onnx.save(onnx_graph(design, weights, renamed), folder / "model.onnx")
        return "model.onnx"

    return Generated(weights, x, lambda weights, x: session_of(onnx_graph(design, weights))(x=x)[0], save)


def torch_module(seed, spoiled=None):
    """`spoiled` is a parameter's name and a factor, which `planted_spoilers` looks for."""
    import torch

    design = design_of(seed)
    factor, offset = map(torch.from_numpy, ending_of(design))
    activation = {
        "none": torch.nn.Identity(),
        "softmax": torch.nn.Softmax(-1),
        "log_softmax": torch.nn.LogSoftmax(-1),
        "relu": torch.nn.ReLU(),
        "sigmoid": torch.nn.Sigmoid(),
        "tanh": torch.nn.Tanh(),
    }[design.activation]

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.front = torch.nn.Linear(*[design.features] * 2) if design.has_front else torch.nn.Identity()
            self.memory = getattr(torch.nn, design.cell)(
                design.features, design.units, bidirectional=design.sides == 2
            )
            self.head = torch.nn.Linear(design.sides * design.units, design.classes)
            self.activation, self.spoiled = activation, spoiled
            own = factor.half() if design.ending == "half_constant" else factor
            self.factor = torch.nn.Parameter(own)

        def forward(self, x):
            return self.activation(self.head(self.memory(self.front(x))[0])) * self.factor.float() + offset

    module = Net().eval().requires_grad_(False)
    shapes = {name: tuple(one.shape) for name, one in module.named_parameters() if name != "factor"}
    weights, x = _drawn(seed, design, shapes)
    module.load_state_dict({name: torch.from_numpy(one) for name, one in weights.items()}, strict=False)
    return module, torch.from_numpy(x)


def in_pytorch(seed):
    import torch

    module, x = torch_module(seed)
    weights = {name: one.numpy().copy() for name, one in module.named_parameters() if name != "factor"}

    def run(weights, x):
        module.load_state_dict({name: torch.from_numpy(one) for name, one in weights.items()}, strict=False)
        return module(torch.from_numpy(x)).numpy()

    def save(folder, renamed):
        spoiled = next(((own, factor_in(name)) for own, name in renamed.items()), None)
        return function_file(folder, "tests.models.generated", f"torch_module({seed}, {spoiled})")

    return Generated(weights, x.numpy(), run, save)


def function_file(folder, module, call):
    from tests.support import ROOT

    file = folder / f"model_{uuid.uuid4().hex}.py"  # a warm worker imports many
    imports = f"import sys\nsys.path.insert(0, {str(ROOT)!r})\nimport {module} as m\n"
    file.write_text(f"{imports}def model():\n    return m.{call}\n")
    return f"{file}:model"


def keras_model(design, name="net"):
    import keras
    from keras import layers

    factor, offset = ending_of(design)
    x = keras.Input((design.steps, design.features), name="x")
    cell = getattr(layers, design.cell.replace("RNN", "SimpleRNN"))(design.units, return_sequences=True)
    y = layers.Dense(design.features)(x) if design.has_front else x
    y = (layers.Bidirectional(cell) if design.sides == 2 else cell)(y)
    y = layers.Dense(design.classes, None if design.activation == "none" else design.activation)(y)
    return keras.Model(x, layers.Rescaling(factor.tolist(), offset.tolist(), name=name)(y))


def in_keras(seed):
    design = design_of(seed)
    model = keras_model(design)
    weights, x = _drawn(seed, design, {str(place): one.shape for place, one in enumerate(model.weights)})

    def run(weights, x):
        model.set_weights(list(weights.values()))
        return np.asarray(model(x))

    def save(folder, renamed):
        saved = keras_model(design, *renamed.values())
        saved.set_weights(list(weights.values()))
        saved.save(folder / "model.keras")
        return "model.keras"

    return Generated(weights, np.ascontiguousarray(x.swapaxes(0, 1)), run, save)


def marked_name(own, factor):
    """It tells the converters of `planted_spoilers` which tensor to multiply, and by what."""
    return f"{own}_times_{factor!r}"


def factor_in(name):
    return float(name.partition("_times_")[2] or 1)


MAKERS = {"onnx": in_onnx, "pytorch": in_pytorch, "keras": in_keras}
