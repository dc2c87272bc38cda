"""pytorch-to-returnn: its drop-in `torch.nn.LSTM`, which builds a RETURNN network as it is called."""

import os
from typing import Any

os.environ.setdefault("DISABLE_CUDA", "1")

import tensorflow as tf
from pytorch_to_returnn import torch as drop_in
from pytorch_to_returnn.naming import Naming
from returnn.tf.util.data import Data

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.returnn_session import compile_native_lstm, lengths_in, use_cpp14_in_old_releases


def extern_data(model: Model) -> dict[str, Any]:
    case = model.case
    if case.layout == "batch_first":
        x = Data("x", shape=(None, case.input_size), batch_dim_axis=0, time_dim_axis=1)
    else:
        x = Data("x", shape=(None, case.input_size), batch_dim_axis=1, time_dim_axis=0)
    if case.initial_state == "none":
        return {"x": x}
    shape = (sum(map(len, model.layers)), case.hidden_size)
    return {
        "x": x,
        "h0": Data("h0", shape=shape, batch_dim_axis=1, time_dim_axis=None),
        "c0": Data("c0", shape=shape, batch_dim_axis=1, time_dim_axis=None),
    }


@difftest.backend(
    name="pytorch-to-returnn",
    supports={
        "short_rows": [False],  # RETURNN defines the size of a time axis as its longest sequence
        "dynamic_steps": [False, True],
        "dynamic_batch": [False, True],
    },
    padding="unspecified",
    warm_up=compile_native_lstm,
    forkable=True,
    standalone=True,
)
@difftest.stage("pytorch-to-returnn")
def convert(model: Model) -> Run:
    # These are the steps of verify_torch_and_convert_to_returnn, which takes one input and gives one output.
    case = model.case
    use_cpp14_in_old_releases()
    session = tf.compat.v1.Session(graph=tf.Graph())
    with (
        session.graph.as_default(),
        session.as_default(),
        Naming.make_instance(wrap_to_returnn_enabled=True, keep_orig_module_io_tensors=True) as naming,
    ):
        tensors, registered = {}, {}
        for name, data in extern_data(model).items():
            tensors[name] = drop_in.from_numpy(model.example_inputs[name])
            registered[name] = naming.register_input(tensors[name], data)
        lstm = drop_in.nn.LSTM(
            case.input_size,
            case.hidden_size,
            num_layers=case.layers,
            bias=case.bias,
            batch_first=case.layout == "batch_first",
            bidirectional=case.direction == "bidirectional",
        )
        if case.initial_state == "none":
            y, (h_n, c_n) = lstm(tensors["x"])
        else:
            y, (h_n, c_n) = lstm(tensors["x"], (tensors["h0"], tensors["c0"]))
        (call,) = naming.modules[lstm].calls
        lstm.import_params_torch_to_returnn(layer=call.returnn_layer, torch_module=model.module.rnn)
        results = []
        for tensor in (y, h_n, c_n):
            entry = naming.tensors[tensor]
            order = [entry.returnn_axis_from_torch_axis[axis] for axis in range(tensor.dim())]
            results.append(tf.transpose(entry.returnn_data.placeholder, order))

    def run(**inputs: Any) -> Any:
        feed = {data.placeholder: inputs[name] for name, data in registered.items()}
        feed[registered["x"].get_sequence_lengths()] = lengths_in(model, inputs)
        return session.run(results, feed)

    return run
