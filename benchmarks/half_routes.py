"""PyTorch's own layers in half precision, for -b: right, and with a planted fault behind the rounding."""

from typing import Any

import torch

import difftest
from difftest.backends.adapter import Backend, Model, Run
from difftest.backends.surroundings import IN_A_GRAPH

SUPPORTS: dict[str, Any] = {
    "cell": ["lstm", "gru", "rnn_tanh", "rnn_relu"],
    "direction": ["forward", "reverse", "bidirectional"],
    "projection": [False, True],
    **IN_A_GRAPH,
}


def in_half(precision: str, declared: bool = True, swaps_gates: bool = False) -> Backend:
    dtype = getattr(torch, precision)

    @difftest.backend(name=precision, supports={**SUPPORTS, "precision": precision if declared else "full"})
    def convert(model: Model) -> Run:
        module = model.module.to(dtype)
        for name, weight in module.named_parameters():
            if swaps_gates and model.case.cell == "lstm" and ("_ih_" in name or "_hh_" in name):
                i, f, g, o = weight.chunk(4)
                weight.copy_(torch.cat([f, i, g, o]))

        def run(**inputs: Any) -> Any:
            tensors = map(torch.from_numpy, inputs.values())
            return module(*(one.to(dtype) if one.is_floating_point() else one for one in tensors))

        return run

    return convert


float16, bfloat16 = in_half("float16"), in_half("bfloat16")
swapped_float16, swapped_bfloat16 = (in_half(name, swaps_gates=True) for name in ("float16", "bfloat16"))
undeclared_float16, undeclared_bfloat16 = (in_half(name, declared=False) for name in ("float16", "bfloat16"))
