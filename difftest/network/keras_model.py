"""A case as the source of a functional Keras model, which the builder runs and a report's script shows."""

from __future__ import annotations

import numpy as np

from difftest.case import Case, gives_every_step, is_in_a_graph, state_names
from difftest.case.hashed import Array, Arrays
from difftest.network import data
from difftest.network.activations import FUNCTIONS
from difftest.network.description import (
    HEAD_UNITS,
    KERNEL,
    TOKENS,
    Network,
    Port,
    Scan,
    from_layout,
    output_shapes,
)
from difftest.network.layouts import keras_weights
from difftest.network.text import enclosed

LAYERS = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "SimpleRNN", "rnn_relu": "SimpleRNN"}
# What a case must keep to, for its model to hold no operation outside a layer, such as `keras.ops.flip`.
LAYERS_ONLY = (
    "wiring = plain and head != last_step",
    "direction = bidirectional needs head != final_states",
    "direction = reverse needs front = none and head = none",
    "direction = reverse and not stacked_cells needs layers = 1",
)
_SEQUENCE = ("batch", "steps", "units")
_SAME_LENGTH = 'padding="same"'
_RELOAD = [
    "with tempfile.TemporaryDirectory() as folder:",
    '    model.save(folder + "/model.keras")',
    '    model = keras.saving.load_model(folder + "/model.keras")',
]


def _state_name(case: Case, name: str, scan: Scan) -> str:
    return name + (scan.suffix if case.layers > 1 else scan.suffix.removeprefix("_l0"))


def _states(case: Case, ending: str, arrays: Arrays) -> list[Port]:
    names = [name + ending for name in state_names(case) if name + ending in arrays]
    return [
        Port(_state_name(case, name, scan), name, arrays[name][scan.row], ("batch", "units"))
        for scan in Network(case).scans
        for name in names
    ]


def keras_inputs(case: Case, weights: Arrays, inputs: Arrays) -> list[Port]:
    x, masks = from_layout(case, "x", inputs["x"]).swapaxes(0, 1).copy(), []
    port = Port("x", "x", x.astype(np.int32) if case.front == "embedding" else x, _SEQUENCE[: x.ndim])
    if case.masking != "none":
        live = inputs["mask"] if "mask" in inputs else np.arange(x.shape[1]) < inputs["lengths"][:, None]
        if case.mask_from == "argument":
            masks.append(Port("mask", case.masking, live, _SEQUENCE[:2]))
        elif case.mask_from == "masking_layer":
            x[~live] = 0
        else:
            tokens = {frame.tobytes(): token for token, frame in enumerate(weights["embedding"])}
            found = [[tokens.get(frame.tobytes(), 0) for frame in row] for row in x]
            port = Port("x", "x", np.where(live, found, 0).astype(np.int32), _SEQUENCE[:2])
    return [port, *masks, *_states(case, "0", inputs)]


def keras_outputs(case: Case, outputs: Arrays) -> list[Port]:
    ports = []
    if "y" in outputs:
        y = from_layout(case, "y", outputs["y"]).swapaxes(0, 1)
        if case.direction == "reverse" and not is_in_a_graph(case):
            y = y[:, ::-1]  # go_backwards returns the steps as it took them
        y, dimensions = (y, _SEQUENCE) if gives_every_step(case) else (y[:, 0], ("batch", "units"))
        names = _sequence_names(case)
        ports += [
            Port(name, "y", part, dimensions)
            for name, part in zip(names, np.split(y, len(names), -1), strict=True)
        ]
    return ports + _states(case, "_n", outputs)


def _sequence_names(case: Case) -> list[str]:
    return ["y", "y_reverse"] if case.merge == "none" else ["y"]


def model_weights(case: Case, weights: Arrays) -> list[Array]:
    """In the order of `model.set_weights`."""
    cells = [array for scan in Network(case).scans for array in keras_weights(case, weights, scan.suffix)]
    front, head = (
        [array.T for name, array in weights.items() if name.startswith(part)] for part in ("front_", "head_")
    )
    tables = [weights[name] for name in ("embedding", "front_weight") if name in weights]
    return [*(front if case.front == "convolution" else tables), *cells, *head]


def model_source(case: Case, unroll: str = "", set_weights: list[str] | None = None) -> list[str]:
    """Lines that define `model`, given `keras` and `tempfile`. `unroll` is that argument's source."""
    network, weights = Network(case), data.weights(case)
    inputs = keras_inputs(case, weights, data.inputs(case))
    outputs = keras_outputs(case, {name: np.zeros(shape) for name, shape in output_shapes(case).items()})
    lines = [_input(case, port) for port in inputs]
    groups = [network.layers] if case.stacked_cells else [[layer] for layer in network.layers]
    x = "x"
    if case.mask_from != "argument":
        name, arguments = "Masking", []
        if case.mask_from == "embedding":
            name, arguments = "Embedding", [*map(str, weights["embedding"].shape), "mask_zero=True"]
        lines.append(f"{(x := 'masked')} = keras.layers.{name}({', '.join([*arguments, *_dtype(case)])})(x)")
    if case.front != "none":
        lines.append(f"{(x := 'frames')} = {_front(case)}(x)")
    sequences = {"y": x}
    if case.wiring == "shared":
        lines.append(f"again = {x} * 0.5")
        sequences["again"] = "again"
    for group in groups:
        is_top = group is groups[-1]
        lines += _layer(case, group, is_top, unroll)
        if case.stateful_with == "unknown_batch":  # its states need the size
            steps = None if case.dynamic_steps else case.steps
            lines.append(f"layer.build({(case.batch, steps, group[0][0].input_size)})")
        for name, source in sequences.items():
            lines += _call(case, group, is_top, source, name)
            if case.direction == "reverse" and (not is_top or is_in_a_graph(case)):
                lines.append(f"{name} = keras.ops.flip({name}, 1)")
        sequences = {name: name for name in sequences}
    lines += _after_the_layers(case, x)
    ports = [f"[{', '.join(port.name for port in side)}]" for side in (inputs, outputs)]
    return [
        *lines,
        *enclosed("model = keras.Model(", ports, ")"),
        *(set_weights or ()),
        *_RELOAD * case.reloaded,
    ]


def dense_source(case: Case) -> list[str]:
    """As `model_source`, with a dense layer for the recurrent one. The case must have only x and y."""
    (port,) = keras_inputs(case, data.weights(case), data.inputs(case))
    activation = (
        [f'activation="{FUNCTIONS[case.activations].keras}"'] if case.activations in FUNCTIONS else []
    )
    dense = f"keras.layers.Dense({', '.join([str(case.hidden_size), *activation, *_dtype(case)])})"
    frames = "x" if case.front == "none" else f"{_front(case)}(x)"
    return [
        _input(case, port),
        f"y = {dense}({frames})",
        *_after_the_layers(case, "x"),
        "model = keras.Model([x], [y])",
    ]


def _front(case: Case) -> str:
    size = str(case.input_size)
    if case.front == "embedding":
        return f"keras.layers.Embedding({', '.join([str(TOKENS), size, *_dtype(case)])})"
    return f"keras.layers.Conv1D({', '.join([size, str(KERNEL), _SAME_LENGTH, *_dtype(case)])})"


def _after_the_layers(case: Case, x: str) -> list[str]:
    top = Network(case).layers[-1]
    added = {"shared": "again", "residual": f"keras.ops.concatenate([{x}, {x}], 2)" if top[1:] else x}
    lines = [f"y = y + {added[case.wiring]}"] if case.wiring in added else []
    states = ", ".join(_state_name(case, "h_n", scan) for scan in top)
    read = {
        "per_step": "y",
        "last_step": "y[:, -1]",
        "final_states": f"keras.ops.concatenate([{states}], 1)" if top[1:] else states,
    }
    head = f"keras.layers.Dense({', '.join([str(HEAD_UNITS), *_dtype(case)])})"
    return [*lines, f"y = {head}({read[case.head]})"] if case.head in read else lines


def _returns_state(case: Case) -> bool:
    return case.returns in ("all", "state") or case.head == "final_states"


def _input(case: Case, port: Port) -> str:
    shape = tuple(None if isinstance(size, str) else size for size in port.shape(case))
    shape = (None, *shape[1:]) if case.stateful_with == "unknown_batch" else shape
    dtype = f', dtype="{port.array.dtype}"' if port.array.dtype != np.float32 else ""
    return f'{port.name} = keras.Input(batch_shape={shape}{dtype}, name="{port.name}")'


def _dtype(case: Case) -> list[str]:
    return [] if case.dtype == "float32" else [f'dtype="{case.dtype}"']


def _cell_arguments(case: Case, scan: Scan) -> list[str]:
    functions = {place: one.name for place, one in Network(case).activations[scan.suffix].items()}
    candidate, gates = functions["candidate"], functions.get("gates", "sigmoid")
    optional = {
        f'activation="{FUNCTIONS[candidate].keras}"': candidate != "tanh",
        f'recurrent_activation="{FUNCTIONS[gates].keras}"': gates != "sigmoid",
        "use_bias=False": not case.bias,
        "reset_after=False": case.gru_reset == "before",
        f"{case.idle_setting}=0.5": case.idle_setting.endswith("dropout"),
    }
    return [str(case.hidden_size), *filter(optional.get, optional), *_dtype(case)]


def _layer(case: Case, group: list[list[Scan]], is_top: bool, unroll: str) -> list[str]:
    """`group` holds several layers where their cells are stacked."""
    sequences = not is_top or case.returns in ("all", "sequence")

    def direction(name: str, side: int) -> list[str]:
        scans = [layer[side] for layer in group]
        optional = {
            "return_sequences=True": sequences,
            "return_state=True": _returns_state(case),
            "go_backwards=True": scans[0].backward,
            "zero_output_for_mask=True": case.zero_output_for_mask
            if sequences and case.masking != "none"
            else case.idle_setting == "zero_output_for_mask",
            "stateful=True": case.stateful,
            f"unroll={unroll}": bool(unroll),
        }
        common, kind = list(filter(optional.get, optional)), LAYERS[case.cell]
        if not case.stacked_cells:
            return enclosed(
                f"{name} = keras.layers.{kind}(", [*_cell_arguments(case, scans[0]), *common], ")"
            )
        cell = f"keras.layers.{kind}Cell({', '.join(_cell_arguments(case, scans[0]))})"
        cells = f"[{cell} for _ in range({len(scans)})]" if scans[1:] else cell
        if scans[1:] and _dtype(case):
            cells = f'keras.layers.StackedRNNCells({cells}, dtype="{case.dtype}")'
        return enclosed(f"{name} = keras.layers.RNN(", [cells, *common, *_dtype(case)], ")")

    if case.direction != "bidirectional":
        return direction("layer", 0)
    merge = "concat" if case.merge == "none" and not is_top else case.merge
    differs = case.activation_direction != "both"
    optional = {
        "merge_mode=" + ("None" if merge == "none" else f'"{merge}"'): merge != "concat",
        "backward_layer=backward": differs,
    }
    arguments = ["forward", *filter(optional.get, optional), *_dtype(case)]
    backward = direction("backward", 1) if differs else []
    return [
        *direction("forward", 0),
        *backward,
        *enclosed("layer = keras.layers.Bidirectional(", arguments, ")"),
    ]


def _call(case: Case, group: list[list[Scan]], is_top: bool, x: str, y: str) -> list[str]:
    def states(ending: str) -> str:
        names = [
            [_state_name(case, name + ending, scan) for name in state_names(case)]
            for layer in group
            for scan in layer
        ]
        # Each of several stacked cells has its states in a list of their own.
        return ", ".join(f"[{', '.join(own)}]" if group[1:] and own[1:] else ", ".join(own) for own in names)

    results = [
        *(_sequence_names(case) if is_top and y == "y" else [y]),
        *([states("_n") if y == "y" else "*_"] if _returns_state(case) else []),
    ]
    optional = {
        "mask=mask": case.masking != "none" and case.mask_from == "argument",
        f"initial_state=[{states('0')}]": case.initial_state != "none",
    }
    return enclosed(f"{', '.join(results)} = layer(", [x, *filter(optional.get, optional)], ")")
