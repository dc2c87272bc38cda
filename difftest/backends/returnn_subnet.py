"""A RETURNN `rec` layer whose unit is a subnetwork, with `prev:` layers."""

import os
from typing import Any

os.environ.setdefault("DISABLE_CUDA", "1")

import numpy as np
import tensorflow as tf
from returnn.config import Config
from returnn.tf.network import TFNetwork
from returnn.tf.util.data import FeatureDim
from returnn.util.basic import BehaviorVersion

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.returnn_session import extern_data_options, feed_dict, reorder_gates, summed_bias

# The newest that releases from April 2022 on all know.
BEHAVIOR_VERSION = 12


def cell_layers(model: Model, suffix: str, sources: list[str], index: int) -> dict[str, Any]:
    """One LSTM step. Its states are the layers h<suffix> and c<suffix>."""
    case = model.case
    h, c = "h" + suffix, "c" + suffix
    if case.form == "loop":
        gates = "gates" + suffix
        layers: dict[str, Any] = {
            gates: {"class": "linear", "from": [*sources, f"prev:{h}"], "n_out": 4 * case.hidden_size},
            f"split{suffix}": {"class": "split", "from": gates, "axis": "F", "num_splits": 4},
            c: {
                "class": "eval",
                "from": [f"prev:{c}", *(f"split{suffix}/{gate}" for gate in range(3))],
                "eval": "tf.sigmoid(source(3)) * source(0) + tf.sigmoid(source(1)) * tf.tanh(source(2))",
            },
            h: {
                "class": "eval",
                "from": [c, f"split{suffix}/3"],
                "eval": "tf.tanh(source(0)) * tf.sigmoid(source(1))",
            },
        }
        for name in (h, c):
            layers[name].update(n_out=case.hidden_size, is_output_layer=True)
        if case.initial_state != "none":
            layers[h]["initial_output"] = f"base:data:h0_{index}"
            layers[c]["initial_output"] = f"base:data:c0_{index}"
        return layers
    cell: dict[str, Any] = {"class": "rnn_cell", "unit": "standardlstm", "unit_opts": {"forget_bias": 0.0}}
    if case.initial_state != "none":
        cell["initial_state"] = {"h": f"base:data:h0_{index}", "c": f"base:data:c0_{index}"}
    layers = {h: {**cell, "from": sources, "n_out": case.hidden_size, "is_output_layer": True}}
    if case.form == "decoder" or not model.options["optimize_move_layers_out"]:
        state = {"class": "get_last_hidden_state", "key": "c", "n_out": case.hidden_size}
        layers[c] = {**state, "from": h, "collocate_with": h, "is_output_layer": True}
    return layers


def rec_layer(model: Model, sources: list[str], unit: dict[str, Any], direction: int) -> dict[str, Any]:
    return {
        "class": "rec",
        "from": sources,
        "unit": unit,
        "direction": direction,
        "optimize_move_layers_out": model.options["optimize_move_layers_out"],
    }


def stack_net(model: Model) -> tuple[dict[str, Any], dict[str, str]]:
    """The net dict, and the name of the rec layer that holds each cell."""
    case = model.case
    unit: dict[str, Any] = {}
    source, homes = "data:source", {}
    for layer in range(case.layers):
        unit.update(cell_layers(model, f"_l{layer}", [source], layer))
        source, homes[f"_l{layer}"] = f"h_l{layer}", "output"
    unit["output"] = {"class": "copy", "from": source}
    return {"output": rec_layer(model, ["data:x"], unit, -1 if case.direction == "reverse" else 1)}, homes


def bidirectional_net(model: Model) -> tuple[dict[str, Any], dict[str, str]]:
    """The net dict, and the name of the rec layer that holds each cell."""
    net_dict: dict[str, Any] = {}
    homes: dict[str, str] = {}
    sources = ["data:x"]
    for directions in model.layers:
        for suffix, backward in directions.items():
            unit = cell_layers(model, suffix, ["data:source"], len(homes))
            unit["output"] = {"class": "copy", "from": "h" + suffix}
            net_dict["rec" + suffix] = rec_layer(model, sources, unit, -1 if backward else 1)
            homes[suffix] = "rec" + suffix
        sources = ["rec" + suffix for suffix in directions]
    net_dict["output"] = {"class": "copy", "from": sources}
    return net_dict, homes


def decoder_net(model: Model) -> tuple[dict[str, Any], dict[str, str]]:
    """The net dict, and the name of the rec layer that holds each cell."""
    case = model.case
    net_dict: dict[str, Any] = {}
    unit: dict[str, Any] = {}
    output_dim = FeatureDim("output", case.hidden_size)
    source, source_dim, homes = "prev:output", output_dim, {}
    for layer in range(case.layers):
        suffix = f"_l{layer}"
        shape = [source_dim, FeatureDim("projected" + suffix, case.hidden_size)]
        net_dict["p" + suffix] = {
            "class": "constant",
            "value": model.weights["weight_p" + suffix],
            "shape": shape,
        }
        unit["projected" + suffix] = {
            "class": "dot",
            "from": [source, "base:p" + suffix],
            "reduce": source_dim,
        }
        unit.update(cell_layers(model, suffix, ["projected" + suffix], layer))
        source, source_dim = "z" + suffix, FeatureDim("z" + suffix, case.hidden_size)
        unit[source] = {"class": "reinterpret_data", "from": "h" + suffix, "set_dim_tags": {"F": source_dim}}
        homes[suffix] = "output"
    unit["output"] = {
        "class": "linear",
        "from": [source, "data:source"],
        "with_bias": False,
        "out_dim": output_dim,
    }
    net_dict["output"] = rec_layer(model, ["data:x"], unit, 1)
    return net_dict, homes


def final_state(model: Model, rec: Any, state: str, suffix: str) -> Any:
    case = model.case
    if case.form == "fused" and model.options["optimize_move_layers_out"]:
        # Moved out of the loop, the cell runs over the whole sequence by itself.
        return rec.get_sub_layer("h" + suffix).get_last_hidden_state(state)
    frames = rec.get_sub_layer(state + suffix).output.copy_as_batch_major()
    if case.direction == "reverse" or suffix.endswith("_reverse"):
        return frames.placeholder[:, 0]
    return tf.gather(frames.placeholder, frames.get_sequence_lengths() - 1, batch_dims=1)


@difftest.backend(
    name="returnn-subnet",
    supports={
        "form": ["fused", "loop", "decoder"],
        "direction": ["forward", "reverse", "bidirectional"],
        "short_rows": [False],  # RETURNN defines the size of a time axis as its longest sequence
        "dynamic_steps": [False, True],
        "dynamic_batch": [False, True],
    },
    options={"optimize_move_layers_out": [True, False]},
    padding="unspecified",
    forkable=True,
    standalone=True,
)
@difftest.stage("RETURNN")
def convert(model: Model) -> Run:
    case = model.case
    BehaviorVersion.set(BEHAVIOR_VERSION)
    if case.form == "decoder":
        net_dict, homes = decoder_net(model)
    elif case.direction == "bidirectional":
        net_dict, homes = bidirectional_net(model)
    else:
        net_dict, homes = stack_net(model)
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        network = TFNetwork(config=Config({"extern_data": extern_data_options(model)}), train_flag=False)
        network.construct_from_dict(net_dict)
        for suffix, home in homes.items():
            kernel = np.concatenate(
                [model.weights["weight_ih" + suffix], model.weights["weight_hh" + suffix]], 1
            )
            for name, variable in network.get_layer(home).params.items():
                if name.split("/")[0] in ("h" + suffix, "gates" + suffix):
                    value = kernel if len(variable.shape) == 2 else summed_bias(model, suffix)
                    variable.load(reorder_gates(value, "igfo"), session)
        if case.form == "decoder":
            network.get_layer("output").params["output/W"].load(model.weights["weight_r"], session)
        output = network.get_layer("output").output
        if case.layout == "batch_first":
            fetches = [output.get_placeholder_as_batch_major()]
        else:
            fetches = [output.get_placeholder_as_time_major()]
        for state in "hc":
            fetches.append(
                tf.stack(
                    [
                        final_state(model, network.get_layer(home), state, suffix)
                        for suffix, home in homes.items()
                    ]
                )
            )
    return lambda **inputs: session.run(fetches, feed_dict(model, network.extern_data, inputs))
