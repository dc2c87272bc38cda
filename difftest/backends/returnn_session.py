"""What RETURNN's TensorFlow routes share: its set-up, its weight layout and running a net dict."""

import fcntl
import os
from pathlib import Path
from typing import Any

os.environ.setdefault("DISABLE_CUDA", "1")

import numpy as np
import tensorflow as tf
from returnn.config import Config
from returnn.tf.network import TFNetwork

from difftest.adapter import Model, Run
from difftest.case import direction_count


def compile_native_lstm() -> None:
    """Compile the op, one worker at a time.

    RETURNN's own lock is a file that outlives a killed process and then blocks others for an hour.
    """
    from returnn.native_op import NativeLstm2
    from returnn.tf.native_op import make_op
    from returnn.util.basic import get_cache_dir

    cache = Path(get_cache_dir())
    cache.mkdir(parents=True, exist_ok=True)
    unfinished = cache / "difftest.compiling"
    with open(cache / "difftest.lock", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        # Without this sign of a killed worker, a lock file may belong to the user's own training run.
        if unfinished.exists():
            for stale in cache.glob("returnn_tf_cache/ops/*NativeLstm2/*/lock_file"):
                stale.unlink(missing_ok=True)
        unfinished.touch()
        make_op(NativeLstm2)
        unfinished.unlink()


def reorder_gates(array: Any, order: str) -> Any:
    """From PyTorch's (i, f, g, o) along the first axis to `order` along the last."""
    gates = dict(zip("ifgo", np.split(array, 4), strict=True))
    return np.concatenate([gates[gate] for gate in order]).T


def summed_bias(model: Model, suffix: str) -> Any:
    if not model.case.bias:
        return np.zeros(4 * model.case.hidden_size, "float32")
    return model.weights["bias_ih" + suffix] + model.weights["bias_hh" + suffix]


def extern_data_options(model: Model) -> dict[str, Any]:
    """`x`, and for each layer and direction its initial states `h0_<index>` and `c0_<index>`."""
    case = model.case
    if case.layout == "batch_first":
        options: dict[str, Any] = {"x": {"dim": case.input_size}}
    else:
        options = {"x": {"dim": case.input_size, "time_dim_axis": 0, "batch_dim_axis": 1}}
    if case.initial_state != "none":
        for index in range(case.layers * direction_count(case)):
            options[f"h0_{index}"] = {"shape": (case.hidden_size,)}
            options[f"c0_{index}"] = {"shape": (case.hidden_size,)}
    return options


def feed_dict(model: Model, extern_data: Any, arrays: dict[str, Any]) -> dict[Any, Any]:
    case = model.case
    feed = {
        extern_data.get_batch_info().dim: case.batch,
        extern_data.data["x"].placeholder: arrays["x"],
        extern_data.data["x"].get_sequence_lengths(): arrays["lengths"]
        if case.lengths
        else np.full(case.batch, case.steps),
    }
    if case.initial_state != "none":
        for name in ("h0", "c0"):
            for index, state in enumerate(arrays[name]):
                feed[extern_data.data[f"{name}_{index}"].placeholder] = state
    return feed


def run_net_dict(model: Model, net_dict: dict[str, Any], params: dict[str, Any], cells: list[str]) -> Run:
    """Build the network, whose sequence is the layer "output" and whose states are those of `cells`."""
    case = model.case
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        network = TFNetwork(config=Config({"extern_data": extern_data_options(model)}), train_flag=False)
        network.construct_from_dict(net_dict)
        for name, values in params.items():
            network.get_layer(name).set_param_values_by_dict(values, session=session)
        fetches = []
        if case.returns != "state":
            if case.layout == "batch_first":
                fetches.append(network.get_layer("output").output.get_placeholder_as_batch_major())
            else:
                fetches.append(network.get_layer("output").output.get_placeholder_as_time_major())
        if case.returns != "sequence":
            for key in ("h", "c"):
                fetches.append(
                    tf.stack([network.get_layer(name).get_last_hidden_state(key) for name in cells])
                )
    return lambda **inputs: session.run(fetches, feed_dict(model, network.extern_data, inputs))
