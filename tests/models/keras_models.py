"""`python -m tests.models.keras_models FOLDER` saves these. Keras picks its framework at import."""

import sys

import keras
from keras import layers


def tagger():
    return keras.Sequential(
        [
            keras.Input((6,), dtype="int32", name="words"),
            layers.Embedding(50, 4, mask_zero=True),
            layers.Bidirectional(layers.LSTM(5, return_sequences=True), name="both_ways"),
            layers.GRU(3, reset_after=False, activation="softsign", name="summary"),
            layers.Dense(2, name="head"),
        ]
    )


def streaming():
    shapes = {"x": (2, 4, 3), "h": (2, 5), "c": (2, 5)}
    x, h, c = (keras.Input(batch_shape=shape, name=name) for name, shape in shapes.items())
    frames = layers.Conv1D(4, 3, padding="same", name="front")(x)
    return keras.Model(
        [x, h, c], layers.LSTM(5, return_state=True, name="memory")(frames, initial_state=[h, c])
    )


def with_a_lambda():
    return keras.Sequential([keras.Input((4, 3)), layers.Lambda(lambda x: x * 2), layers.LSTM(2)])


def masked():
    both_ways = layers.Bidirectional(layers.LSTM(4, return_sequences=True))
    return keras.Sequential([keras.Input(batch_shape=(3, 6, 2), name="x"), layers.Masking(), both_ways])


def free_batch():
    x, bias = keras.Input((6, 2), name="x"), keras.Input((6, 4), name="bias")
    return keras.Model({"x": x, "bias": bias}, layers.LSTM(4, return_sequences=True)(x) + bias)


def distributed():
    return keras.Sequential([keras.Input((4, 5, 2)), layers.TimeDistributed(layers.LSTM(3))])


def around_a_compiled_one():
    def own_loss(wanted, got):
        return keras.ops.abs(wanted - got)

    inner = keras.Sequential([keras.Input((5, 2)), layers.LSTM(3)])
    inner.compile("sgd", own_loss)
    return keras.Sequential([keras.Input((5, 2)), inner, layers.Dense(2)])


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for make in (tagger, streaming, with_a_lambda, masked, free_batch, distributed, around_a_compiled_one):
        make().save(f"{sys.argv[1]}/{make.__name__}.keras")
