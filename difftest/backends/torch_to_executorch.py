"""torch.export into ExecuTorch, on its portable kernels or with the XNNPACK delegate."""

from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.surroundings import IN_A_GRAPH
from difftest.backends.torch_routes import EXPORTABLE, PACKED_INPUT, export_program, warm_up_export


@difftest.stage("ExecuTorch lowering")
def lower(program: Any, xnnpack: bool) -> Any:
    partitioners = [XnnpackPartitioner()] if xnnpack else []
    return to_edge_transform_and_lower(program, partitioner=partitioners).to_executorch().buffer


@difftest.backend(
    name="pytorch-to-executorch",
    supports={**EXPORTABLE, **IN_A_GRAPH},
    options={"xnnpack": [False, True]},
    declines=PACKED_INPUT,
    warm_up=warm_up_export,
    forkable=True,
    standalone=True,
)
@difftest.stage("ExecuTorch")
def on_executorch(model: Model) -> Run:
    program = export_program(model, bounded=True)  # it plans memory for the largest size
    method = Runtime.get().load_program(lower(program, model.options["xnnpack"])).load_method("forward")
    return lambda **inputs: method.execute(list(map(torch.from_numpy, inputs.values())))
