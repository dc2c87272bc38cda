"""Scripts around one Keras layer. A route is held against the plain layer, and that against its equations."""

from __future__ import annotations

import numpy as np

from difftest.case import state_names
from difftest.case.hashed import Arrays
from difftest.case.rows import live_rows
from difftest.export.scripts.program import Brief, Program
from difftest.network.text import enclosed
from difftest.network.description import Network, from_layout
from difftest.network.layouts import keras_weights

LAYERS = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "SimpleRNN", "rnn_relu": "SimpleRNN"}


def _layer(brief: Brief, name: str, *more: str) -> list[str]:
    case = brief.case
    optional = {
        'activation="relu"': case.cell == "rnn_relu",
        "use_bias=False": not case.bias,
        "return_sequences=True": case.returns != "state",
        "return_state=True": _returns_states(brief),
        "go_backwards=True": case.direction == "reverse",
        "zero_output_for_mask=True": case.masking != "none",
        'dtype="float64"': case.dtype == "float64",
    }
    arguments = [str(case.hidden_size), *filter(optional.get, optional), *more]
    lines = enclosed(f"{name} = keras.layers.{LAYERS[case.cell]}(", arguments, ")")
    if case.direction == "bidirectional":
        dtype = ', dtype="float64"' * (case.dtype == "float64")
        lines.append(f"{name} = keras.layers.Bidirectional({name}{dtype})")
    return lines


def _returns_states(brief: Brief) -> bool:
    only_y = brief.verdict.outputs == ("y",) and not brief.exact
    return brief.case.returns != "sequence" and not only_y


def _inputs(brief: Brief) -> Arrays:
    case = brief.case
    arrays = {"x": from_layout(case, "x", brief.inputs["x"]).swapaxes(0, 1)}
    if case.masking != "none":
        arrays["mask"] = np.array(live_rows(case), bool)
    for scan in Network(case).scans if case.initial_state != "none" else ():
        for state in state_names(case):
            arrays[state + "_backward" * scan.row] = brief.inputs[f"{state}0"][scan.row]
    return arrays


def _arguments(names: list[str], ending: str = "") -> str:
    states = [name + ending for name in names if name not in ("x", "mask")]
    keywords = [f"mask=mask{ending}"] * ("mask" in names) + [f"initial_state=[{', '.join(states)}]"] * bool(
        states
    )
    return ", ".join([f"x{ending}", *keywords])


def _outputs(brief: Brief, result: str) -> dict[str, str]:
    if not _returns_states(brief):
        return {"y": result}
    states = state_names(brief.case)
    both = f"::{len(states)}" * (brief.case.direction == "bidirectional")
    return {
        "y": f"{result}[0]",
        **{f"{name}_n": f"{result}[{at}{both}]" for at, name in enumerate(states, 1)},
    }


def _program(brief: Brief, unroll: bool, stages: dict[str, list[str]], call: str | None) -> Program | None:
    """`call` is None where the layer is called as it is."""
    case, inputs = brief.case, _inputs(brief)
    if case.layers > 1:
        return None
    arguments = _arguments(list(inputs))
    setup = [f"{name} = {brief.array(array)}" for name, array in inputs.items()]
    setup += _layer(brief, "layer", *["unroll=True"] * unroll)
    program = Program("keras", setup, stages, [f"actual = {call or f'layer({arguments})'}"])
    program.actual = _outputs(brief, "actual")
    if brief.exact or not (unroll or call or brief.verdict.fault):
        arrays = (
            one for scan in Network(case).scans for one in keras_weights(case, brief.weights, scan.suffix)
        )
        setup += [
            "layer.build(x.shape)",
            *enclosed("layer.set_weights([", list(map(brief.array, arrays)), "])"),
        ]
        program.expected = {name: from_layout(case, name, array) for name, array in brief.outputs.items()}
        if "y" in brief.outputs:  # go_backwards returns the steps in the order in which they were taken
            y = from_layout(case, "y", brief.outputs["y"])[:: -1 if case.direction == "reverse" else 1]
            program.expected = {**program.expected, "y": y.swapaxes(0, 1)}
    elif not brief.verdict.fault:
        setup.insert(0, "keras.utils.set_random_seed(0)")
        program.expected = _outputs(brief, "expected")
        program.truth, program.oracle = [f"expected = layer({arguments})"], "the Keras layer, called directly"
        if not call:
            copy = ["rolled.build(x.shape)", "rolled.set_weights(layer.get_weights())"]
            program.truth = [*_layer(brief, "rolled"), *copy, f"expected = rolled({arguments})"]
            program.oracle = "the same layer with `unroll=False`"
    return program


def _model(brief: Brief) -> dict[str, list[str]]:
    case, lines, inputs = brief.case, [], _inputs(brief)
    for name, array in inputs.items():
        shape = [None if case.dynamic_batch else case.batch, *array.shape[1:]]
        shape[1] = None if case.dynamic_steps and name in ("x", "mask") else shape[1]
        lines.append(
            f'{name}_in = keras.Input(batch_shape={tuple(shape)}, dtype="{array.dtype}", name="{name}")'
        )
    ports = ", ".join(f"{name}_in" for name in inputs)
    return {"Keras": [*lines, f"model = keras.Model([{ports}], layer({_arguments(list(inputs), '_in')}))"]}


def layer(brief: Brief) -> Program | None:
    return _compiled(brief, "") if brief.options.get("graph") else _program(brief, False, {}, None)


def unrolled(brief: Brief) -> Program | None:
    return _program(brief, True, {}, None)


def as_built(brief: Brief) -> Program | None:
    """The layer that a converter was given."""
    return _program(brief, brief.options.get("unroll", brief.declaration.name == "keras-unrolled"), {}, None)


def _compiled(brief: Brief, more: str) -> Program | None:
    return _program(brief, False, _model(brief), f"tf.function(model{more})([{', '.join(_inputs(brief))}])")


def xla(brief: Brief) -> Program | None:
    return _compiled(brief, ", jit_compile=True")


def tflite(brief: Brief) -> Program | None:
    stages = {
        **_model(brief),
        "TFLite converter": ["converted = tf.lite.TFLiteConverter.from_keras_model(model).convert()"],
        "TFLite": ["runner = tf.lite.Interpreter(model_content=converted).get_signature_runner()"],
    }
    outputs = f"runner({', '.join(f'{name}={name}' for name in _inputs(brief))})"
    call = (
        f"[out for _, out in sorted({outputs}.items())]"
        if _returns_states(brief)
        else f'{outputs}["output_0"]'
    )
    return _program(brief, brief.options["unroll"], stages, call)
