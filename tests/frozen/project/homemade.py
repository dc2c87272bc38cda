"""A user's converter, from PyTorch's weights to NumPy. It has three bugs, unless MENDED is set."""

import os

import numpy as np

BUGGY = not os.environ.get("MENDED")


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def folded_bias(weights, suffix):
    if BUGGY:
        return weights["bias_ih" + suffix] + weights["bias_hh" + suffix]
    return weights.get("bias_ih" + suffix, 0) + weights.get("bias_hh" + suffix, 0)


def convert(weights, layers, bidirectional, fused):
    sides = ["", "_reverse"][: 1 + bidirectional]
    suffixes = [[f"_l{layer}{side}" for side in sides] for layer in range(layers)]
    biases = {suffix: folded_bias(weights, suffix) for pair in suffixes for suffix in pair}

    def scan(x, lengths, suffix, h, c):
        y = np.zeros((len(x), *h.shape), x.dtype)
        for step in range(len(x))[:: -1 if suffix.endswith("_reverse") else 1]:
            gates = x[step] @ weights["weight_ih" + suffix].T + h @ weights["weight_hh" + suffix].T
            i, f, g, o = np.split(gates + biases[suffix], 4, axis=1)
            live = (step < lengths)[:, None]
            c = np.where(live, sigmoid(f) * c + sigmoid(i) * np.tanh(g), c)
            h = np.where(live, sigmoid(o) * np.tanh(c), h)
            y[step] = h * live
        return y, h, c

    def run(x, lengths=None, h0=None, c0=None):
        lengths = np.full(x.shape[1], len(x)) if lengths is None else lengths
        if h0 is None:
            h0 = c0 = np.zeros((len(biases), x.shape[1], weights["weight_hh_l0"].shape[1]), x.dtype)
        h_n, c_n = [], []
        for pair in suffixes:
            outputs = []
            for suffix in pair:
                y, h, c = scan(x, lengths, suffix, h0[len(h_n)], c0[len(c_n)])
                outputs.append(y)
                h_n.append(h)
                c_n.append(c)
            x = np.concatenate(outputs, axis=2)
        if BUGGY and fused and layers > 1:
            c_n[0] = c_n[0] * 0
        if BUGGY and bidirectional:
            h_n[0], h_n[1] = h_n[1], h_n[0]
        return x, np.stack(h_n), np.stack(c_n)

    return run
