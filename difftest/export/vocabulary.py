"""The plain words for each output, size and built-in option, by whose users read them."""

from typing import Any

from difftest.network.onnx_graph import OUTPUTS

NAMES = {
    "pytorch": {
        "y": "the output sequence",
        "h_n": "h_n",
        "c_n": "c_n",
        "lengths": "the sequence lengths",
        "layers": "the number of layers",
        "steps": "the sequence length",
        "batch": "the batch size",
        "weight_scale": "the scale of the weights",
    },
    "onnx": {**OUTPUTS, "lengths": "sequence_lens"},
    "keras": {
        "h_n": "the final state h",
        "c_n": "the final state c",
        "lengths": "the mask",
        "hidden_size": "units",
    },
    "returnn": {"h_n": "the final state h", "c_n": "the final state c", "hidden_size": "n_out"},
}
# The options of the built-in routes. A user's own option of the same name may mean anything.
OPTION_CLAUSES: dict[str, dict[Any, str]] = {
    "scripted": {True: "the model is scripted", False: "the model is traced"},
    "source": {
        "module": "the model is given as a module",
        "exported": "the model comes from torch.export",
        "scripted": "the model is scripted",
    },
    "state_list": {
        True: "the states are passed as a list of tuples",
        False: "the states are passed as tensors",
    },
    "engine": {"torch": "the backend is PyTorch", "tf_layers": "the backend is TF layers"},
    "dynamo": {True: "it is exported with dynamo=True", False: "it is exported with dynamo=False"},
    "fuse_ops": {True: "operators are fused", False: "operators are not fused"},
    "xnnpack": {True: "it is delegated to XNNPACK", False: "it runs on the portable kernels"},
    "onnxsim": {True: "onnxsim simplifies it first", False: "not_use_onnxsim is set"},
    "allow_rnn": {True: "allow_rnn is set", False: "allow_rnn is not set"},
    "graph": {True: "it runs in tf.function", False: "it runs eagerly"},
    "signature": {True: "it is traced with an input_signature", False: "it has no input_signature"},
    "unroll": {True: "unroll is True", False: "unroll is False"},
    "per_channel": {True: "per_channel is set", False: "per_channel is not set"},
    "predict": {True: "it runs in model.predict", False: "the model is called directly"},
}
# What sets a route apart within its project, and so is in no trigger.
ROUTE_CLAUSES = {
    ("tvm-direct", "TVM"): "run_ep_decomposition is False",
    ("keras-unrolled", "Keras"): "unroll is True",
    ("returnn", "RETURNN"): "the unit is nativelstm2",
    ("returnn-gru", "RETURNN"): "the unit is gru",
    ("returnn-subnet", "RETURNN"): "the rec layer's unit is a subnetwork",
}
EXPORTER_CLAUSES = {
    "dynamo": "the graph comes from torch.onnx.export",
    "torchscript": "the graph comes from torch.onnx.export(dynamo=False)",
    "tf2onnx": "the graph comes from tf2onnx",
}
