"""A PyTorch module through LiteRT Torch, on LiteRT."""

from typing import Any

import litert_torch

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.surroundings import IN_A_GRAPH
from difftest.backends.torch_routes import (
    EXPORTABLE,
    PACKED_INPUT,
    dynamic_shapes,
    export_program,
    warm_up_export,
)


# As documented, it makes 32 bits of every float64 and int64, in the inputs too.
@difftest.backend(
    name="pytorch-to-litert",
    supports={**EXPORTABLE, **IN_A_GRAPH, "dtype": ["float32"]},
    declines=PACKED_INPUT,
    warm_up=warm_up_export,
    forkable=True,
    standalone=True,
)
@difftest.stage("LiteRT Torch")
def on_litert(model: Model) -> Run:
    export_program(model)  # the converter exports too, but a failure there would pass for its own
    shapes = tuple(dynamic_shapes(model)) if model.dynamic_axes else None
    converted = litert_torch.convert(model.module, model.example_args, dynamic_shapes=shapes)

    def run(**inputs: Any) -> Any:
        outputs = converted(*(x.astype("int32") if x.dtype == "int64" else x for x in inputs.values()))
        return outputs if model.case.output_names[1:] else [outputs]

    return run
