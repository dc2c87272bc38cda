"""Small ONNX models, as users might have them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TRAINED = np.float32(3.7182817)  # one weight, which a planted fault looks for
UNITS, FEATURES = 12, 6


def weights(seed=0):
    random = np.random.default_rng(seed)
    shapes = {
        "kernel": (FEATURES, FEATURES, 3),
        "W": (1, 4 * UNITS, FEATURES),
        "R": (1, 4 * UNITS, UNITS),
        "B": (1, 8 * UNITS),
        "head": (UNITS, 5),
    }
    return {name: random.normal(0, 0.4, shape).astype("f4") for name, shape in shapes.items()}


def port(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def model_of(nodes, inputs, outputs, constants):
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "secret-project", inputs, outputs, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def detector(constants=None, in_a_branch=False, **attributes):
    """A convolution, an LSTM whose states go in and out, and a head."""
    lstm = ["frames", "W", "R", "B", "", "h", "c"]
    nodes = [
        helper.make_node("Conv", ["audio", "kernel"], ["convolved"], "front", pads=[1, 1]),
        helper.make_node("Softsign", ["convolved"], ["squashed"], "squash"),
        helper.make_node("Transpose", ["squashed"], ["frames"], perm=[2, 0, 1]),
        helper.make_node("LSTM", lstm, ["y", "hn", "cn"], "memory", hidden_size=UNITS, **attributes),
        helper.make_node("MatMul", ["y", "head"], ["scores"], "scoring"),
    ]
    if in_a_branch:

        def branch(name):
            names = [f"{one}_{name}" for one in nodes[3].output]
            node = helper.make_node("LSTM", lstm, names, f"memory_{name}", hidden_size=UNITS)
            return helper.make_graph([node], name, [], [port(one, None) for one in names])

        nodes[3:4] = [
            helper.make_node("Constant", [], ["usual"], value=numpy_helper.from_array(np.int64(16000))),
            helper.make_node("Equal", ["rate", "usual"], ["is_usual"]),
            helper.make_node(
                "If", ["is_usual"], nodes[3].output, then_branch=branch("usual"), else_branch=branch("other")
            ),
        ]
    state = [1, "batch", UNITS]
    inputs = [port("audio", ["batch", FEATURES, 5]), port("h", state), port("c", state)]
    outputs = [port("scores", [5, 1, "batch", 5]), port("hn", state), port("cn", state)]
    rate = [port("rate", [], TensorProto.INT64)] * in_a_branch
    return model_of(nodes, inputs + rate, outputs, constants or weights())


def around_an_lstm(before=(), after=(), constants=None, **attributes):
    """From `x` through the nodes that make `frames`, an LSTM that makes `memory`, and those that make `y`."""
    sides = 1 + (attributes.get("direction") == "bidirectional")
    own = {name: np.repeat(weights()[name], sides, axis=0) for name in "WR"}
    ends = ["frames" if before else "x", "W", "R"], ["memory" if after else "y"]
    nodes = [*before, helper.make_node("LSTM", *ends, "layer", hidden_size=UNITS, **attributes), *after]
    ports = [port("x", [7, 1, FEATURES])], [port("y", [7, sides, 1, UNITS])]
    return model_of(nodes, *ports, own | (constants or {}))


def with_the_trained_weight():
    constants = weights()
    constants["W"][0, 3 * UNITS + 7, 4] = TRAINED
    return detector(constants)


def saved(model, folder, name="model.onnx", **how):
    onnx.save(model, folder / name, **how)
    return name


def holds_any(content, arrays):
    """Whether bytes hold one of these numbers, as a float32, a float64 or in six digits."""
    numbers = np.concatenate([np.ravel(array) for array in arrays]).astype("f4")
    digits = (f"{abs(number):.9f}"[:8].encode() for number in numbers if abs(number) > 0.1)
    forms = (*(one.tobytes() for one in numbers), *(np.float64(one).tobytes() for one in numbers), *digits)
    return any(form in content for form in forms)


def encoder(direction="forward", opset=17, seed=0):
    """Its steps and batch are free, and its rows have lengths. It has names that a rewrite might make too."""
    sides = 1 + (direction == "bidirectional")
    own = {name: np.concatenate([weights(seed + side)[name] for side in range(sides)]) for name in "WRB"}
    inputs, outputs = ["x", "W", "R", "B", "lengths"], ["slice_1", "hn", "cn"]
    nodes = [
        helper.make_node("LSTM", inputs, outputs, "layer", hidden_size=UNITS, direction=direction),
        helper.make_node("Relu", ["slice_1"], ["rewritten1_output_1"]),
        helper.make_node("MatMul", ["rewritten1_output_1", "head"], ["scores"]),
    ]
    state = [sides, "batch", UNITS]
    model = model_of(
        nodes,
        [port("x", ["steps", "batch", FEATURES]), port("lengths", ["batch"], TensorProto.INT32)],
        [port("scores", ["steps", sides, "batch", 5]), port("hn", state), port("cn", state)],
        own | {"head": weights(seed)["head"]},
    )
    model.opset_import[0].version = opset
    helper.set_model_props(model, {"author": "secret"})
    return model


def renamed(model, **names):
    """Its inputs and outputs."""
    for node in model.graph.node:
        for side in (node.input, node.output):
            side[:] = [names.get(name, name) for name in side]
    for value in (*model.graph.input, *model.graph.output):
        value.name = names.get(value.name, value.name)
    return model
