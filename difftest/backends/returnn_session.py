"""What RETURNN's TensorFlow routes share: its set-up, its weight layout and running a net dict."""

import contextlib
import fcntl
import hashlib
import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("DISABLE_CUDA", "1")

import numpy as np
import tensorflow as tf
from returnn.config import Config
from returnn.tf.network import TFNetwork
from returnn.tf.util.basic import OpCodeCompiler

from difftest.backends.adapter import Model, Run
from difftest.network.layouts import in_gate_order

RETURNN_FEATURES = {
    "direction": ["forward", "reverse", "bidirectional"],
    "returns": ["all", "sequence", "state"],
    "short_rows": [False],  # RETURNN defines the size of a time axis as its longest sequence
    "dynamic_steps": [False, True],
    "dynamic_batch": [False, True],
}


def use_cpp14_in_old_releases() -> None:
    """Releases before 2022 always compile ops as C++11, and the headers of TensorFlow 2.7 need C++14."""
    if not hasattr(OpCodeCompiler, "_extra_common_opts"):
        OpCodeCompiler._transform_compiler_opts = lambda self, options: [*options, "-std=c++14"]


def compile_native_lstm() -> None:
    """Compile the op, one worker at a time.

    RETURNN's own lock is a file that outlives a killed process and then blocks others for an hour.
    """
    from returnn import native_op
    from returnn.tf.native_op import OpMaker, make_op
    from returnn.util.basic import get_cache_dir

    use_cpp14_in_old_releases()
    support = Path(native_op.__file__).with_suffix(".cpp")
    if b"HAVE_CUSTOM_BLAS" not in support.read_bytes():
        # Older releases link a BLAS that the process has loaded. NumPy's wheels export none; PyTorch's do.
        with contextlib.suppress(ImportError):
            importlib.import_module("torch")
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
        OpMaker.support_native_op_cpp_filename = str(_stored_by_content(support, cache))
        make_op(native_op.NativeLstm2)
        unfinished.unlink()


def _stored_by_content(source: Path, cache: Path) -> Path:
    """RETURNN keys its cache by this file's path, so each step of a bisection would compile anew."""
    code = source.read_bytes()
    copy = cache / f"{source.stem}-{hashlib.sha256(code).hexdigest()[:12]}{source.suffix}"
    if not copy.exists() or copy.read_bytes() != code:
        copy.write_bytes(code)
    return copy


def reorder_gates(array: Any, order: str) -> Any:
    """From PyTorch's (i, f, g, o) along the first axis to `order` along the last."""
    return in_gate_order(array, "ifgo", order).T


def summed_bias(model: Model, suffix: str) -> Any:
    if not model.case.bias:
        return np.zeros(len(model.weights["weight_ih" + suffix]), "float32")
    return model.weights["bias_ih" + suffix] + model.weights["bias_hh" + suffix]


def state_keys(model: Model) -> str:
    return "hc" if model.case.cell == "lstm" else "h"


def extern_data_options(model: Model) -> dict[str, Any]:
    """`x`, and for each layer and direction its initial states, such as `h0_<index>`."""
    case = model.case
    if case.layout == "batch_first":
        options: dict[str, Any] = {"x": {"dim": case.input_size}}
    else:
        options = {"x": {"dim": case.input_size, "time_dim_axis": 0, "batch_dim_axis": 1}}
    if case.initial_state != "none":
        for index in range(sum(map(len, model.layers))):
            options |= {f"{key}0_{index}": {"shape": (case.hidden_size,)} for key in state_keys(model)}
    return options


def lengths_in(model: Model, arrays: dict[str, Any]) -> Any:
    """Those of one call's rows, whether or not it is given any."""
    time = int(model.case.layout == "batch_first")
    return arrays.get("lengths", np.full(arrays["x"].shape[1 - time], arrays["x"].shape[time]))


def feed_dict(model: Model, extern_data: Any, arrays: dict[str, Any]) -> dict[Any, Any]:
    case, lengths = model.case, lengths_in(model, arrays)
    feed = {
        extern_data.get_batch_info().dim: len(lengths),
        extern_data.data["x"].placeholder: arrays["x"],
        extern_data.data["x"].get_sequence_lengths(): lengths,
    }
    if case.initial_state != "none":
        for key in state_keys(model):
            for index, state in enumerate(arrays[f"{key}0"]):
                feed[extern_data.data[f"{key}0_{index}"].placeholder] = state
    return feed


def rec_layers(
    model: Model, unit: str, params_of: Callable[[Model, str], dict[str, Any]]
) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """The arguments of `run_net_dict`, for one `rec` layer per layer and direction."""
    case = model.case
    net_dict: dict[str, Any] = {}
    params: dict[str, Any] = {}
    sources = ["data:x"]
    for directions in model.layers:
        for suffix, backward in directions.items():
            rec = {
                "class": "rec",
                "unit": unit,
                "n_out": case.hidden_size,
                "direction": -1 if backward else 1,
            }
            if case.initial_state != "none":
                states = {key: f"data:{key}0_{len(params)}" for key in state_keys(model)}
                rec["initial_state"] = states if "c" in states else states["h"]
            net_dict[case.cell + suffix] = {**rec, "from": sources}
            params[case.cell + suffix] = params_of(model, suffix)
        sources = [case.cell + suffix for suffix in directions]
    net_dict["output"] = {"class": "copy", "from": sources}
    return net_dict, params, list(params)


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
            for key in ("h", "c") if case.cell == "lstm" else (None,):
                fetches.append(
                    tf.stack([network.get_layer(name).get_last_hidden_state(key) for name in cells])
                )
    return lambda **inputs: session.run(fetches, feed_dict(model, network.extern_data, inputs))
