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
OPTION_TERMS: dict[str, dict[Any, str]] = {
    "scripted": {True: "scripted {}", False: "traced {}"},
    "source": {"module": "traced {}", "exported": "exported {}", "scripted": "scripted {}"},
    "state_list": {True: "a list of states"},
    "engine": {"torch": "the PyTorch backend", "tf_layers": "the TF layers backend"},
    "onnxsim": {False: "not_use_onnxsim"},
    "xnnpack": {True: "XNNPACK", False: "no XNNPACK"},
    "unroll": {True: "unroll=True", False: "unroll=False"},
    "predict": {True: "predict()"},
}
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
# For a title, which has no room for clauses. `{}` stands for the layer. Any other value gets its clause.
TERMS: dict[str, dict[Any, str]] = {
    "direction": {"forward": "forward {}", "reverse": "reverse {}", "bidirectional": "bidirectional {}"},
    "bias": {True: "a bias", False: "no bias"},
    "layout": {"time_major": "time-major {}", "batch_first": "batch-first {}", "unbatched": "unbatched {}"},
    "initial_state": {"none": "no initial state", "zeros": "an initial state", "random": "an initial state"},
    "returns": {
        "sequence": "only {y} used",
        "state": "only final states used",
        "last": "only the last output",
    },
    "dtype": {"float64": "float64 {}", "float16": "float16 {}"},
    "clip": {0.5: "clip", 1.25: "clip"},
    "activation_direction": dict.fromkeys(("forward", "backward"), "activations per direction"),
    "activation_parameters": {"omitted": "default alpha"},
    "peepholes": {True: "peepholes"},
    "coupled_gates": {True: "input_forget"},
    "given_states": {"h": "only initial_h", "c": "only initial_c"},
    "final_states": {"h": "Y_c left out", "c": "Y_h left out"},
    "blank_names": {True: "empty names"},
    "weights_as": {"inputs": "weights as inputs"},
    "mask_from": {"masking_layer": "a Masking layer", "embedding": "mask_zero"},
    "zero_output_for_mask": {True: "zero_output_for_mask"},
    "idle_setting": {name: name for name in ("dropout", "recurrent_dropout", "zero_output_for_mask")},
    "stateful": {True: "stateful {}"},
    "stateful_with": {"given_state": "a given state", "unknown_batch": "batch None", "reset": "reset_state"},
    "stacked_cells": {True: "wrapped cells"},
    "front": {"embedding": "an embedding", "convolution": "a convolution"},
    "head": {"per_step": "a head", "last_step": "a head on y[-1]", "final_states": "a head on {h_n}"},
    "wiring": {"residual": "residual {}", "shared": "shared {}"},
    "precision": {"int8": "int8 {}"},
    "written_defaults": {"activations": "explicit default activations", "all": "explicit defaults"},
    "omits_hidden_size": {True: "no hidden_size"},
    "padding_value": {-1: "padding_value"},
    "masking": {"none": "no padding", "lengths": "{lengths}", "mask": "a mask"},
    "padded": {True: "padding"},
    "projection": {True: "proj_size"},
    "dynamic_steps": {True: "dynamic length"},
    "dynamic_batch": {True: "dynamic batch"},
}
DIALECT_TERMS: dict[str, dict[str, dict[Any, str]]] = {
    "onnx": {
        "layout": {"time_major": "layout=0", "batch_first": "layout=1"},
        "gru_reset": {"after": "linear_before_reset=1", "before": "linear_before_reset=0"},
        "returns": {"sequence": "only the output Y", "state": "Y left out"},
    },
    "pytorch": {"masking": {"lengths": "packed input"}, "returns": {"sequence": "its states unused"}},
    "keras": {
        "gru_reset": {"after": "reset_after", "before": "reset_after=False"},
        "masking": {"lengths": "a mask"},
        "padded": {True: "masked {}"},
        "returns": {"sequence": "its states unused"},
    },
}
# What sets a route apart within its project, and so is in no trigger.
ROUTE_SETTINGS = {
    ("tvm-direct", "TVM"): "run_ep_decomposition=False",
    ("keras-unrolled", "Keras"): "unroll=True",
    ("returnn", "RETURNN"): "unit=nativelstm2",
    ("returnn-gru", "RETURNN"): "unit=gru",
    ("returnn-subnet", "RETURNN"): "a subnetwork as unit",
}
EXPORTER_CLAUSES = {
    "dynamo": "the graph comes from torch.onnx.export",
    "torchscript": "the graph comes from torch.onnx.export(dynamo=False)",
    "tf2onnx": "the graph comes from tf2onnx",
}
EXPORTER_TERMS = {
    "dynamo": "dynamo-exported",
    "torchscript": "TorchScript-exported",
    "tf2onnx": "tf2onnx-exported",
}
