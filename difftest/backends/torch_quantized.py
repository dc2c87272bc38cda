"""PyTorch's dynamic quantisation, in eager mode."""

from typing import Any

import torch
from torch.ao.quantization import quantize_dynamic

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.pytorch import on_numpy
from difftest.backends.surroundings import WITH_BRANCHES
from difftest.backends.torch_routes import EVERYTHING


@difftest.stage("torch.ao.quantization")
def quantize_module(model: Model) -> Any:
    return quantize_dynamic(model.module, dtype=torch.qint8)


# It replaces torch.nn.LSTM and GRU, and leaves torch.nn.RNN and a hand-written cell alone.
@difftest.backend(
    name="torch-int8",
    supports={
        **EVERYTHING,
        **WITH_BRANCHES,
        "precision": ["int8"],
        "cell": ["lstm", "gru"],
        "form": ["fused"],
        "masking": ["none", "lengths"],
    },
    declines={"not bias": "the quantised layers refuse bias=False"},
    forkable=True,
    standalone=True,
)
def on_quantized(model: Model) -> Run:
    quantized = quantize_module(model)
    if any(isinstance(module, torch.nn.RNNBase) for module in quantized.modules()):
        raise difftest.Unsupported("quantize_dynamic leaves these recurrent weights in float32")
    return on_numpy(quantized)
