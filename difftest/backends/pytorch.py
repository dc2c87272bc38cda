"""PyTorch's own routes: eager mode, TorchScript and torch.export."""

import io
from typing import Any

import torch

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.surroundings import FROM_BATCH_ONE, IN_A_GRAPH, WITH_BRANCHES
from difftest.backends.torch_routes import (
    EVERYTHING,
    EXPORTABLE,
    HAS_TORCHSCRIPT,
    PACKED_INPUT,
    UNROLLED_STEPS,
    export_program,
    only_if,
    to_torchscript,
    warm_up_export,
)


def on_numpy(function: Any) -> Run:
    return lambda **inputs: function(*map(torch.from_numpy, inputs.values()))


@difftest.backend(
    name="torch",
    supports={**EVERYTHING, **WITH_BRANCHES, **FROM_BATCH_ONE, "dtype": ["float32", "float64", "float16"]},
    forkable=True,
    standalone=True,
)
def eager(model: Model) -> Run:
    return on_numpy(model.module)


def require_torchscript() -> None:
    if not HAS_TORCHSCRIPT:
        raise ImportError(f'PyTorch {torch.__version__} has no TorchScript. Run: pip install "torch<2.16"')


@difftest.backend(
    name="torchscript",
    supports={**EVERYTHING, **WITH_BRANCHES, **FROM_BATCH_ONE},
    options={"scripted": [False, True]},
    declines=only_if("not options.scripted", UNROLLED_STEPS),
    warm_up=require_torchscript,
    forkable=True,
    standalone=True,
)
def torchscript(model: Model) -> Run:
    saved = io.BytesIO()
    torch.jit.save(to_torchscript(model), saved)
    saved.seek(0)
    return on_numpy(torch.jit.load(saved))


@difftest.backend(
    name="torch-export",
    supports={**EXPORTABLE, **IN_A_GRAPH},
    declines=PACKED_INPUT,
    warm_up=warm_up_export,
    forkable=True,
    standalone=True,
)
def export(model: Model) -> Run:
    return on_numpy(export_program(model).module())
