"""torch.compile, with Inductor on the CPU."""

import os
import tempfile
from typing import Any
from unittest import mock

os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # workers already fill the cores

import torch

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.surroundings import FROM_BATCH_ONE, WITH_BRANCHES
from difftest.backends.torch_routes import EVERYTHING


def warm_up_inductor() -> None:
    """Inductor probes the processor and compiles its headers once. Nothing recurrent."""
    torch.compile(torch.nn.Tanh())(torch.zeros(2))


@difftest.backend(
    name="torch-compile",
    supports={**EVERYTHING, **WITH_BRANCHES, **FROM_BATCH_ONE},
    # Unless this is set, PyTorch leaves torch.nn.LSTM, GRU and RNN to eager mode.
    options={"allow_rnn": [False, True]},
    warm_up=warm_up_inductor,
    forkable=True,
    standalone=True,
)
@difftest.stage("torch.compile")
def on_inductor(model: Model) -> Run:
    torch.compiler.reset()  # after a few variants of one function, it would fall back on eager mode
    torch._dynamo.config.allow_rnn = model.options["allow_rnn"]
    compiled = torch.compile(model.module, dynamic=True if model.dynamic_axes else None)
    cache = tempfile.TemporaryDirectory()

    def call(*arguments: Any) -> Any:
        # In a shared cache, a worker that is stopped leaves half a library, which fails a later case.
        with mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=cache.name):
            return compiled(*arguments)

    call(*model.example_args)
    return lambda **inputs: call(*map(torch.from_numpy, inputs.values()))
