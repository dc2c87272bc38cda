"""TVM's Relax importer for torch.export, with and without decomposing the graph first."""

from typing import Any

import tvm
from tvm.relax.frontend.torch import from_exported_program

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.surroundings import IN_A_GRAPH
from difftest.backends.torch_routes import EXPORTABLE, PACKED_INPUT, export_program, warm_up_export


@difftest.stage("TVM Relax importer")
def import_relax(program: Any, **how: Any) -> Any:
    return from_exported_program(program, **how)


def compile_relax(model: Model, relax_module: Any) -> Run:
    target = tvm.target.Target("llvm")
    # Only the target's own pipeline folds constants and fuses operators.
    pipeline = tvm.relax.get_default_pipeline(target) if model.options["fuse_ops"] else "default"
    machine = tvm.relax.VirtualMachine(tvm.compile(relax_module, target, relax_pipeline=pipeline), tvm.cpu())
    return lambda **inputs: [y.numpy() for y in machine["main"](*map(tvm.runtime.tensor, inputs.values()))]


@difftest.backend(
    name="tvm",
    supports={**EXPORTABLE, **IN_A_GRAPH},
    options={"fuse_ops": [False, True]},
    declines=PACKED_INPUT,
    warm_up=warm_up_export,
    forkable=True,
    standalone=True,
)
@difftest.stage("TVM Relax")
def decomposed(model: Model) -> Run:
    return compile_relax(model, import_relax(export_program(model)))


# The importer refuses stacked layers, and the operators of a ReLU RNN and of a stepped cell.
@difftest.backend(
    name="tvm-direct",
    supports={
        **EXPORTABLE,
        "cell": ["lstm", "gru", "rnn_tanh"],
        "form": ["fused"],
        "layers": [1],
        "masking": ["none"],
    },
    options={"fuse_ops": [False, True]},
    warm_up=warm_up_export,
    forkable=True,
    standalone=True,
)
@difftest.stage("TVM Relax")
def direct(model: Model) -> Run:
    return compile_relax(model, import_relax(export_program(model), run_ep_decomposition=False))
