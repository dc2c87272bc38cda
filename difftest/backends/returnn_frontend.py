"""RETURNN's frontend `rf.LSTM`, on its PyTorch engine and on its TensorFlow layers."""

import os
from typing import Any

os.environ.setdefault("DISABLE_CUDA", "1")
os.environ.setdefault("RETURNN_FRONTEND_NATIVE_OPT", "0")  # an optional speed-up that has to be compiled

import numpy as np
import returnn.frontend as rf
import tensorflow as tf
import torch
from returnn.config import Config, global_config_ctx
from returnn.tensor import Dim, Tensor, batch_dim
from returnn.tf.frontend_layers.config_entry_points import get_net_dict
from returnn.tf.network import TFNetwork

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.returnn_session import RETURNN_FEATURES, compile_native_lstm, lengths_in


def frontend_lstms(model: Model, in_dim: Any, hidden_dim: Any) -> Any:
    case = model.case
    lstms = []
    for suffixes in model.layers:
        for suffix in suffixes:
            lstm = rf.LSTM(in_dim, hidden_dim, with_bias=case.bias)
            lstm.ff_weight.initial = model.weights["weight_ih" + suffix]
            lstm.rec_weight.initial = model.weights["weight_hh" + suffix]
            if case.bias:
                lstm.bias.initial = model.weights["bias_ih" + suffix] + model.weights["bias_hh" + suffix]
            lstms.append(lstm)
        in_dim = 2 * hidden_dim if case.direction == "bidirectional" else hidden_dim
    return rf.ModuleList(lstms)


def frontend_forward(model: Model, lstms: Any, data: dict[str, Any], batch: Any, time_dim: Any) -> None:
    case = model.case

    def apply(index: int, source: Any) -> Any:
        lstm = lstms[index]
        if case.initial_state == "none":
            state = lstm.default_initial_state(batch_dims=[batch])
        else:
            h, c = (rf.gather(data[name], indices=index, axis=data[name].dims[0]) for name in ("h0", "c0"))
            state = rf.LstmState(h=h, c=c)
        output, state = lstm(source, state=state, spatial_dim=time_dim)
        state.h.mark_as_output(f"h_{index}", shape=[batch, lstm.out_dim])
        state.c.mark_as_output(f"c_{index}", shape=[batch, lstm.out_dim])
        return output

    y = data["x"]
    for layer in range(case.layers):
        if case.direction == "forward":
            y = apply(layer, y)
        elif case.direction == "reverse":
            y = rf.reverse_sequence(apply(layer, rf.reverse_sequence(y, axis=time_dim)), axis=time_dim)
        else:
            backward = apply(2 * layer + 1, rf.reverse_sequence(y, axis=time_dim))
            backward = rf.reverse_sequence(backward, axis=time_dim)
            y, _ = rf.concat((apply(2 * layer, y), lstms[0].out_dim), (backward, lstms[0].out_dim))
            y.feature_dim = 2 * lstms[0].out_dim
    axes = [batch, time_dim] if case.layout == "batch_first" else [time_dim, batch]
    y.mark_as_output("y", shape=[*axes, y.feature_dim])


def input_dims(model: Model, batch: Any, time_dim: Any, in_dim: Any, hidden_dim: Any) -> dict[str, Any]:
    case = model.case
    dims = {"x": [batch, time_dim, in_dim] if case.layout == "batch_first" else [time_dim, batch, in_dim]}
    if case.initial_state != "none":
        dims["h0"] = dims["c0"] = [Dim(sum(map(len, model.layers)), name="lstms"), batch, hidden_dim]
    return dims


def stacked_outputs(model: Model, found: dict[str, Any]) -> list[Any]:
    case = model.case
    if case.returns == "sequence":
        return [found["y"]]
    indices = range(sum(map(len, model.layers)))
    states = [np.stack([found[f"{key}_{index}"] for index in indices]) for key in "hc"]
    return states if case.returns == "state" else [found["y"], *states]


def on_torch(model: Model, in_dim: Any, hidden_dim: Any) -> Run:
    rf.select_backend_torch()
    lstms = frontend_lstms(model, in_dim, hidden_dim)

    def run(**inputs: Any) -> Any:
        lengths = lengths_in(model, inputs)
        batch = Dim(len(lengths), name="batch")
        time_dim = Dim(
            rf.convert_to_tensor(torch.tensor(lengths, dtype=torch.int32), dims=[batch]), name="time"
        )
        data = {
            name: rf.convert_to_tensor(torch.tensor(inputs[name]), dims=dims)
            for name, dims in input_dims(model, batch, time_dim, in_dim, hidden_dim).items()
        }
        rf.init_forward_step_run_ctx()
        with torch.no_grad():
            frontend_forward(model, lstms, data, batch, time_dim)
        return stacked_outputs(model, rf.get_run_ctx().outputs.as_raw_tensor_dict())

    return run


def on_tf_layers(model: Model, in_dim: Any, hidden_dim: Any) -> Run:
    time_dim = Dim(Tensor("lengths", [batch_dim], dtype="int32"), name="time")
    dims_by_name = input_dims(model, batch_dim, time_dim, in_dim, hidden_dim)
    config = Config(
        {
            "task": "forward",
            "extern_data": {name: {"dim_tags": dims} for name, dims in dims_by_name.items()},
            "get_model": lambda **_: frontend_lstms(model, in_dim, hidden_dim),
            "forward_step": lambda **step: frontend_forward(
                model, step["model"], step["extern_data"].data, batch_dim, time_dim
            ),
        }
    )
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default(), global_config_ctx(config):
        net_dict, _ = get_net_dict(epoch=1, step=0)
        network = TFNetwork(config=config, train_flag=False)
        network.construct_from_dict(net_dict)
        network.initialize_params(session)
        fetches = {
            name: network.get_layer(name).output.copy_transpose(output.dims).placeholder
            for name, output in rf.get_run_ctx().outputs.data.items()
        }
    data = network.extern_data

    def run(**inputs: Any) -> Any:
        feed = {data[name].placeholder: inputs[name] for name in dims_by_name}
        lengths = lengths_in(model, inputs)
        feed[data.get_batch_info().dim] = len(lengths)
        feed[data["x"].get_sequence_lengths()] = lengths
        return stacked_outputs(model, session.run(fetches, feed))

    return run


@difftest.backend(
    name="returnn-frontend",
    supports={**RETURNN_FEATURES, "dtype": ["float32", "float64"]},
    options={"engine": ["torch", "tf_layers"]},
    declines={"dtype = float64 and options.engine = tf_layers": "RETURNN's native LSTM op is float32 only"},
    padding="unspecified",
    warm_up=compile_native_lstm,
    forkable=True,
    standalone=True,
)
@difftest.stage("RETURNN")
def convert(model: Model) -> Run:
    rf.set_default_float_dtype(model.case.dtype)
    in_dim = Dim(model.case.input_size, name="in", kind=Dim.Types.Feature)
    hidden_dim = Dim(model.case.hidden_size, name="hidden", kind=Dim.Types.Feature)
    if model.options["engine"] == "torch":
        return on_torch(model, in_dim, hidden_dim)
    return on_tf_layers(model, in_dim, hidden_dim)
