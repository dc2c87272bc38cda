"""A case as a functional Keras model: the first step of the Keras and TFLite routes."""

import os
from typing import Any

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import tensorflow as tf

import difftest
from difftest.backends.adapter import Model
from difftest.network.layouts import keras_weights

# Keras has no projection, no layer-norm cell and no unbatched input.
KERAS_FEATURES: dict[str, Any] = {
    "cell": ["lstm", "gru", "rnn_tanh", "rnn_relu"],
    "direction": ["forward", "reverse", "bidirectional"],
    "masking": ["none", "lengths", "mask"],
    "returns": ["all", "sequence", "state"],
    "dtype": ["float32", "float64"],
    "dynamic_steps": [False, True],
    "dynamic_batch": [False, True],
}


def recurrent_layer(model: Model, index: int, unroll: bool) -> Any:
    case = model.case
    if case.cell == "lstm":
        layer_class = keras.layers.LSTM
    elif case.cell == "gru":
        layer_class = keras.layers.GRU
    else:
        layer_class = keras.layers.SimpleRNN
    rnn = layer_class(
        case.hidden_size,
        activation="relu" if case.cell == "rnn_relu" else "tanh",
        use_bias=case.bias,
        return_sequences=case.returns != "state" or index < case.layers - 1,
        return_state=case.returns != "sequence",
        go_backwards=case.direction == "reverse",
        zero_output_for_mask=True,
        unroll=unroll,
        dtype=case.dtype,
    )
    return keras.layers.Bidirectional(rnn, dtype=case.dtype) if case.direction == "bidirectional" else rnn


@difftest.stage("Keras")
def keras_network(model: Model, unroll: bool) -> Any:
    case = model.case
    given = {}
    for name, array in model.example_inputs.items():
        shape = list(array.shape)
        for axis in model.dynamic_axes.get(name, ()):
            shape[axis] = None
        given[name] = keras.Input(batch_shape=shape, dtype=array.dtype.name, name=name)
    y = keras.ops.transpose(given["x"], (1, 0, 2)) if case.layout == "time_major" else given["x"]
    if case.masking == "lengths":
        to_mask = keras.layers.Lambda(lambda pair: tf.sequence_mask(pair[0], keras.ops.shape(pair[1])[1]))
        mask = to_mask([given["lengths"], y])
    else:
        mask = given["mask"] if case.masking == "mask" else None
    states = []
    for index, suffixes in enumerate(model.layers):
        rnn = recurrent_layer(model, index, unroll)
        if case.initial_state == "none":
            results = rnn(y, mask=mask)
        else:
            rows = (2 * index, 2 * index + 1) if case.direction == "bidirectional" else (index,)
            initial = [
                given[name][row]
                for row in rows
                for name in (("h0", "c0") if case.cell == "lstm" else ("h0",))
            ]
            results = rnn(y, mask=mask, initial_state=initial)
        rnn.set_weights(
            [array for suffix in suffixes for array in keras_weights(case, model.weights, suffix)]
        )
        if case.returns == "sequence":
            y = results
        else:
            y = results[0]
            states += results[1:]
        if case.direction == "reverse":
            y = keras.ops.flip(y, 1)  # go_backwards returns the steps in the order they were taken
    if case.layout == "time_major" and case.returns != "state":
        y = keras.ops.transpose(y, (1, 0, 2))
    outputs = [] if case.returns == "state" else [y]
    if case.returns != "sequence":
        if case.cell == "lstm":
            outputs += [keras.ops.stack(states[0::2]), keras.ops.stack(states[1::2])]
        else:
            outputs.append(keras.ops.stack(states))
    return keras.Model(list(given.values()), outputs)
