"""The plain words for each output, axis value and built-in option, by whose users read them."""

from typing import Any

from difftest.case.axes import AXES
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
CLAUSES: dict[str, dict[Any, str]] = {
    "form": {
        "fused": "the layer is the built-in one, and no hand-written loop",
        "loop": "the model steps a cell in a loop and adds lists of its outputs",
        "loop_append": "the model steps a cell in a loop and appends its outputs to a list",
        "decoder": "the model feeds each step's output back as the next step's input",
    },
    "direction": {
        "forward": "the layer runs forward",
        "reverse": "the layer runs backward",
        "bidirectional": "the layer runs in both directions",
    },
    "bias": {True: "the layer has a bias", False: "the layer has no bias"},
    "layout": {
        "time_major": "the input is time-major",
        "batch_first": "the input is batch-first",
        "unbatched": "the input is unbatched",
    },
    "initial_state": {
        "none": "the initial state is left out",
        "zeros": "the initial state is given as zeros",
        "random": "the initial state is given and not zero",
    },
    "returns": {
        "all": "the model returns the sequence and the final states",
        "sequence": "the model returns only the sequence",
        "state": "the model returns only the final states",
        "last": "the model returns only the last output",
    },
    "dtype": {"float32": "the dtype is float32", "float64": "the dtype is float64"},
    "masking": {
        "none": "the input has no lengths or mask",
        "lengths": "the input has lengths",
        "mask": "the input has a mask",
    },
    "clip": {
        bound: f"clip is set to {bound}" if bound else "clip is not set" for bound in AXES["clip"].values
    },
    "activations": {"default": "the activations are the default ones"},
    "activation_place": {
        "state": "the activation replaces each tanh",
        "gates": "the activation replaces the gates' sigmoid",
        "all": "the activation replaces every function of the cell",
        "candidate": "the activation replaces g alone",
        "output": "the activation replaces h alone",
    },
    "activation_direction": {
        "both": "the directions have the same activations",
        "forward": "the activation is set only for the forward direction",
        "backward": "the activation is set only for the backward direction",
    },
    "activation_parameters": {
        "usual": "alpha and beta have their usual values",
        "varied": "alpha and beta have a value of their own for each activation",
        "omitted": "activation_alpha and activation_beta are left out",
    },
    "peepholes": {True: "the peepholes P are given", False: "there are no peepholes"},
    "coupled_gates": {True: "input_forget is 1", False: "input_forget is 0"},
    "gru_reset": {
        "after": "the reset gate comes after the recurrent product",
        "before": "the reset gate comes before the recurrent product",
    },
    "given_states": {
        "both": "initial_h and initial_c are both given or both left out",
        "h": "initial_h is given without initial_c",
        "c": "initial_c is given without initial_h",
    },
    "final_states": {
        "both": "neither Y_h nor Y_c is left out alone",
        "h": "Y_c is left out",
        "c": "Y_h is left out",
    },
    "blank_names": {
        True: "the last optional inputs and outputs have empty names",
        False: "the last optional inputs and outputs are simply omitted",
    },
    "weights_as": {
        "initializers": "the weights are initializers",
        "inputs": "the weights are inputs of the graph",
    },
    "merge": {mode: f"merge_mode is {mode.replace('none', 'None')}" for mode in AXES["merge"].values},
    "mask_from": {
        "argument": "the mask is passed as an argument",
        "masking_layer": "the mask comes from a Masking layer",
        "embedding": "the mask comes from an Embedding with mask_zero",
    },
    "zero_output_for_mask": {on: f"the layer has zero_output_for_mask={on}" for on in (True, False)},
    "stateful": {True: "the layer is stateful", False: "the layer is not stateful"},
    "stacked_cells": {
        True: "the cells are wrapped in keras.layers.RNN",
        False: "the cells are not wrapped in keras.layers.RNN",
    },
    "reloaded": {True: "the model was saved and loaded", False: "the model was not reloaded"},
    "frames": {
        "plain": "the input has ordinary values",
        "silent": "the input has frames of zeros",
        "repeated": "the input has repeated frames",
        "one_hot": "the input has one-hot frames",
        "tiny": "the input has tiny values",
        "loud": "the input has large values",
    },
    "weight_spread": {
        "even": "the weights are all of similar size",
        "trained": "the weights are spread as trained ones are",
    },
    "later_calls": {
        "alike": "the calls have the same lengths and shapes",
        "varied": "the calls differ in lengths or shapes",
        "streamed": "the calls each take the states that the one before returned",
    },
    "front": {
        "none": "the layer reads the model's input",
        "embedding": "the layer follows an embedding",
        "convolution": "the layer follows a convolution",
    },
    "head": {
        "none": "no linear layer follows",
        "per_step": "a linear layer reads every step",
        "last_step": "a linear layer reads the last step",
        "final_states": "a linear layer reads the final states",
    },
    "wiring": {
        "plain": "the layer is simply called once",
        "residual": "the layer has a residual connection",
        "shared": "the layer is applied to two inputs",
        "branch": "the layer stands in a branch",
    },
    "precision": {
        "full": "the model computes in full precision",
        "float16": "the model computes in float16",
        "bfloat16": "the model computes in bfloat16",
    },
    "from_batch_one": {
        True: "the model is converted with batch size 1 and run with more",
        False: "the model is converted with a batch size above 1",
    },
    "zero_lengths": {True: "a sequence has length 0", False: "no sequence has length 0"},
    "short_rows": {True: "every sequence in the batch is padded", False: "some sequence fills all steps"},
    "projection": {True: "proj_size is set", False: "proj_size is not set"},
    "dynamic_steps": {True: "the time axis is dynamic", False: "the time axis is static"},
    "dynamic_batch": {True: "the batch axis is dynamic", False: "the batch axis is static"},
    "padded": {True: "a sequence is padded", False: "no sequence is padded"},
    "ragged": {True: "the sequences differ in length", False: "the sequences are of one length"},
    "unsorted": {True: "the batch is not sorted by length", False: "the batch is sorted by length"},
    "gaps": {True: "a step follows a masked one", False: "no step follows a masked one"},
    "empty_rows": {True: "a sequence is wholly masked", False: "no sequence is wholly masked"},
}
# Values that have a name together.
JOINT_CLAUSES: dict[tuple[str, ...], str] = {
    ("form", "loop", "loop_append"): "the model steps a cell in a loop and stacks its outputs",
    ("masking", "lengths", "mask"): "the input has lengths or a mask",
    ("initial_state", "zeros", "random"): "the initial state is given",
    ("returns", "all", "sequence"): "the model returns the sequence",
    ("returns", "all", "state"): "the model returns the final states",
    ("layout", "time_major", "batch_first"): "the input has a batch axis",
    ("masking", "none", "lengths"): "the input has no mask other than lengths",
    ("clip", *AXES["clip"].values[1:]): "clip is set",
    ("activation_direction", "forward", "backward"): "the directions have different activations",
    ("given_states", "both", "c"): "initial_h is not given without initial_c",
    ("given_states", "both", "h"): "initial_c is not given without initial_h",
    ("final_states", "both", "c"): "Y_c is not left out",
    ("final_states", "both", "h"): "Y_h is not left out",
    ("mask_from", "masking_layer", "embedding"): "the mask comes from an earlier layer",
}
OWN_CLAUSES: dict[str, dict[tuple[str, Any], str]] = {
    "onnx": {
        ("form", "fused"): "the graph uses a recurrent operator",
        ("masking", "lengths"): "sequence_lens is given",
        ("layout", "time_major"): "layout is 0",
        ("layout", "batch_first"): "layout is 1",
        ("gru_reset", "after"): "linear_before_reset is 1",
        ("gru_reset", "before"): "linear_before_reset is 0",
    },
    "keras": {
        ("masking", "lengths"): "the input has a mask",
        ("padded", True): "a step is masked",
        ("gru_reset", "after"): "reset_after is True",
        ("gru_reset", "before"): "reset_after is False",
    },
    "returnn": {("direction", "reverse"): "the layer runs with direction=-1"},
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
