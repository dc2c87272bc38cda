"""Keras behind a converter with one planted fault."""

import keras

import difftest


def changed(model, kind, change):
    for layer in model.keras.layers:
        if isinstance(layer, kind):
            layer.set_weights(change(layer.get_weights()))
    return lambda **inputs: model.keras(list(inputs.values()))


@difftest.backend(source="keras", forkable=True)
def flips_the_kernel(model):
    return changed(model, keras.layers.Conv1D, lambda weights: [weights[0][::-1], *weights[1:]])


@difftest.backend(source="keras", forkable=True)
def halves_the_recurrence(model):
    return changed(model, keras.layers.LSTM, lambda weights: [weights[0], weights[1] / 2, *weights[2:]])
