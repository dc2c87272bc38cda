"""A small converter: it turns the weights of a PyTorch LSTM into a NumPy function.

It has one bug, left in for difftest to find. `reverse_rows` is the cure, and is not yet used.
"""

import numpy as np


def convert(weights):
    """`weights` has the names of `torch.nn.LSTM.state_dict()`. The result takes time-major input."""
    layers = sum(name.startswith("weight_ih") and not name.endswith("_reverse") for name in weights)
    directions = ("", "_reverse") if "weight_ih_l0_reverse" in weights else ("",)

    def run(x, lengths=None):
        steps, batch, _ = x.shape
        lengths = np.full(batch, steps) if lengths is None else lengths
        finals = []
        for layer in range(layers):
            outputs = []
            for direction in directions:
                flip = (lambda rows: rows[::-1]) if direction else (lambda rows: rows)
                y, h, c = scan(flip(x), lengths, weights, f"l{layer}{direction}")
                outputs.append(flip(y))
                finals.append((h, c))
            x = np.concatenate(outputs, axis=-1)
        return x, np.stack([h for h, _ in finals]), np.stack([c for _, c in finals])

    return run


def reverse_rows(rows, lengths):
    """Reverse each row's live steps, and leave its padding at the end."""
    steps = np.arange(len(rows))[:, None]
    return rows[np.where(steps < lengths, lengths - 1 - steps, steps), np.arange(len(lengths))]


def scan(x, lengths, weights, suffix):
    w_ih, w_hh = weights[f"weight_ih_{suffix}"], weights[f"weight_hh_{suffix}"]
    bias = weights.get(f"bias_ih_{suffix}", 0) + weights.get(f"bias_hh_{suffix}", 0)
    y = np.zeros((*x.shape[:2], w_hh.shape[1]), x.dtype)
    h = c = y[0].copy()
    for step in range(len(x)):
        i, f, g, o = np.split(x[step] @ w_ih.T + h @ w_hh.T + bias, 4, axis=-1)
        live = (step < lengths)[:, None]
        c = np.where(live, sigmoid(f) * c + sigmoid(i) * np.tanh(g), c)
        h = np.where(live, sigmoid(o) * np.tanh(c), h)
        y[step] = np.where(live, h, 0)
    return y, h, c


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2
