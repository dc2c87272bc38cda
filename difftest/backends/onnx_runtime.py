"""Both of PyTorch's ONNX exporters, run by ONNX Runtime."""

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.exported import run_exported
from difftest.backends.onnx_export import (
    DYNAMO_REFUSALS,
    EXPORT_DEFAULTS,
    EXPORT_OPTIONS,
    EXPORT_REFUSALS,
    FIXED_BATCH_OF_ONE,
    export_onnx,
    export_with_dynamo,
    translation,
    warm_up_dynamo,
)
from difftest.backends.onnx_to_onnxruntime import on_onnxruntime
from difftest.backends.surroundings import FROM_BATCH_ONE, IN_A_GRAPH, WITH_BRANCHES
from difftest.backends.torch_routes import EVERYTHING

# The exporter drops a convolution that no output depends on, so the runtime is asked.
_CONVOLUTION = {"dtype = float64 and front = convolution": None}
_FUSED_FLOAT64 = "dtype = float64 and form = fused and masking != mask"
_NO_FLOAT64 = "ONNX Runtime refuses float64 in its recurrent operators"


def start_or_decline(model: Model, graph: bytes) -> Run:
    try:
        return run_exported(on_onnxruntime, model, graph, optimize=True)
    except Exception as error:
        if model.case.dtype == "float64" and "Could not find an implementation for Conv" in str(error):
            raise difftest.Unsupported("ONNX Runtime refuses a convolution in float64") from error
        raise


@difftest.backend(
    name="onnxruntime",
    supports={**EVERYTHING, **WITH_BRANCHES, **FROM_BATCH_ONE},
    options=EXPORT_OPTIONS,
    library_defaults=EXPORT_DEFAULTS,
    declines={
        **_CONVOLUTION,
        f"{_FUSED_FLOAT64} and not options.dynamo": _NO_FLOAT64,
        f"{_FUSED_FLOAT64} and options.dynamo and cell in [lstm, gru]": _NO_FLOAT64,
        **EXPORT_REFUSALS,
        **FIXED_BATCH_OF_ONE,
        "options.dynamo and wiring = branch": "torch.export refuses a branch that depends on the data",
    },
    forkable=True,
    standalone=True,
)
def convert(model: Model) -> Run:
    return start_or_decline(model, export_onnx(model))


@difftest.backend(
    name="onnxruntime-dynamo",
    supports={**EVERYTHING, **IN_A_GRAPH},
    options={"optimize": [True, False]},
    declines={**DYNAMO_REFUSALS, **_CONVOLUTION, f"{_FUSED_FLOAT64} and cell in [lstm, gru]": _NO_FLOAT64},
    warm_up=warm_up_dynamo,
    forkable=True,
    standalone=True,
)
def convert_dynamo(model: Model) -> Run:
    program = export_with_dynamo(model, optimize=model.options["optimize"])
    return start_or_decline(model, translation(program))
