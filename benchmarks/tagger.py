"""A two-layer BLSTM tagger of 1.7 MB, with lengths and a free batch axis, exported as its owner would."""

from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

WORDS, STEPS = 1000, 40


class Tagger(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(WORDS, 64)
        self.lstm = torch.nn.LSTM(64, 96, num_layers=2, bidirectional=True, batch_first=True)
        self.tags = torch.nn.Linear(192, 17)

    def forward(self, words: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        packed = pack_padded_sequence(self.embedding(words), lengths, batch_first=True)
        return self.tags(pad_packed_sequence(self.lstm(packed)[0], batch_first=True, total_length=STEPS)[0])


def tagger() -> tuple[Tagger, tuple[torch.Tensor, torch.Tensor]]:
    torch.manual_seed(0)
    return Tagger().eval(), (torch.randint(WORDS, (4, STEPS)), torch.tensor([STEPS, 31, 17, 5]))


def save_tagger(folder: Path) -> None:
    """As `tagger.onnx` and `inputs.npz`."""
    module, example = tagger()
    names = ["words", "lengths"]
    torch.onnx.export(
        module,
        example,
        folder / "tagger.onnx",
        dynamo=False,
        input_names=names,
        output_names=["tags"],
        dynamic_axes={name: {0: "batch"} for name in (*names, "tags")},
    )
    np.savez(folder / "inputs.npz", words=example[0].numpy(), lengths=example[1].numpy())
