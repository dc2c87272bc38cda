"""PyTorch models, each from a function that returns it with its example inputs."""

import torch


class Classifier(torch.nn.Module):
    def __init__(self, reads):
        super().__init__()
        self.lstm, self.head, self.reads = torch.nn.LSTM(8, 16), torch.nn.Linear(16, 3), reads

    def forward(self, x):
        y, (_, c_n) = self.lstm(x)
        return self.head(c_n[0] if self.reads == "c_n" else y)


def classifier():
    return Classifier("c_n"), (torch.randn(5, 2, 8),)


def per_step():
    return Classifier("y"), torch.zeros(5, 2, 8)


class Streaming(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.front = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Softsign())
        self.gru = torch.nn.GRU(6, 7, num_layers=2, batch_first=True)
        self.cell = torch.nn.LSTMCell(7, 3)

    def forward(self, x, state, scale=1.0):
        y, h_n = self.gru(self.front(x) * scale, state[0])
        cell_state = None
        for frame in y.unbind(1):
            cell_state = self.cell(frame, cell_state)
        return {"scores": cell_state[0], "state": (h_n,)}


def streaming():
    module, unseeded = Streaming(), torch.Generator()
    unseeded.seed()
    torch.nn.init.normal_(module.front[0].weight, generator=unseeded)
    return module, {"x": torch.randn(2, 3, 4), "state": (torch.randn(2, 2, 7),), "scale": 2.0}


class Masked(Classifier):
    def forward(self, x):
        return super().forward(x).masked_fill(torch.tensor([True, False, False]), -1e9)


def masked():
    return Masked("y"), torch.randn(5, 2, 8)


def quantised():
    module, example = masked()
    return torch.ao.quantization.quantize_dynamic(module, {torch.nn.LSTM}), example


class Looping(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.read, self.recall = torch.nn.Linear(4, 5), torch.nn.Linear(5, 5)

    def forward(self, x):
        state = torch.zeros(5)
        for frame in x:
            state = (self.read(frame) + self.recall(state)).tanh()
        return state


def looping():
    return Looping(), torch.randn(10, 2, 4)


class Noisy(Classifier):
    def forward(self, x):
        return super().forward(x + torch.randn_like(x))


def noisy():
    return Noisy("y"), torch.randn(5, 2, 8)


def no_inputs():
    return Streaming()


def broken():
    raise FileNotFoundError("checkpoint.pt")


def tanh_for_softsign(model):
    """An adapter with a planted fault."""
    for module in model.module.modules():
        if isinstance(module, torch.nn.Softsign):
            module.forward = torch.tanh
    return lambda **inputs: model.module(*map(torch.from_numpy, inputs.values()))


def without_weights(model):
    """Another."""
    for weight in model.module.parameters():
        torch.nn.init.zeros_(weight)
    return lambda **inputs: model.module(*map(torch.from_numpy, inputs.values()))


class OwnLoop(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = torch.nn.RNNCell(4, 8)

    def forward(self, x, lengths=None):
        h = x.new_zeros(x.shape[1], 8)
        for step in range(len(x) if lengths is None else max(lengths.tolist())):
            h = self.cell(x[step], h)
        return h


def own_loop():
    torch.manual_seed(0)
    return OwnLoop(), (torch.randn(10, 2, 4),)


def own_lengths():
    torch.manual_seed(0)
    return OwnLoop(), (torch.randn(10, 1, 4), torch.tensor([10]))


class Packed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.gru = torch.nn.Embedding(50, 6), torch.nn.GRU(6, 8, bidirectional=True)

    def forward(self, words, lengths):
        packed = torch.nn.utils.rnn.pack_padded_sequence(self.embedding(words), lengths, True, False)
        return torch.nn.utils.rnn.pad_packed_sequence(self.gru(packed)[0], batch_first=True)[0]


def packed():
    torch.manual_seed(0)
    return Packed(), (torch.randint(50, (3, 9)), torch.tensor([9, 5, 2]))
