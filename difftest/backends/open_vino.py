"""OpenVINO's `convert_model`, from a PyTorch module and from ONNX."""

import torch

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.exported import run_exported
from difftest.backends.onnx_export import (
    EXPORT_DEFAULTS,
    EXPORT_OPTIONS,
    EXPORT_REFUSALS,
    FIXED_BATCH_OF_ONE,
    export_onnx,
)
from difftest.backends.onnx_to_openvino import compile_openvino, on_openvino, run_by_name
from difftest.backends.surroundings import FROM_BATCH_ONE, IN_A_GRAPH
from difftest.backends.torch_routes import (
    EVERYTHING,
    HAS_TORCHSCRIPT,
    PACKED_INPUT,
    UNROLLED_STEPS,
    export_program,
    only_if,
    warm_up_export,
)

# float64 is not among the documented precisions of the CPU plugin.
OPENVINO_FEATURES = {**EVERYTHING, **IN_A_GRAPH, "dtype": ["float32"]}


@difftest.backend(
    name="openvino",
    # OpenVINO converts a module by tracing it. The default stays, since stored cases leave it out.
    supports={**OPENVINO_FEATURES, **({} if HAS_TORCHSCRIPT else {"options.source": ["exported"]})},
    options={"source": ["module", "exported", "scripted"]},
    declines={
        "options.source = exported and dynamic_steps": "torch.export refuses a dynamic number of steps",
        "options.source = scripted and form != loop_append": (
            "OpenVINO refuses a scripted torch.nn.LSTM, and adding lists"
        ),
        **only_if("options.source = module", UNROLLED_STEPS),
        **only_if("options.source = exported", PACKED_INPUT),
    },
    warm_up=warm_up_export,
    forkable=True,
    standalone=True,
)
def from_torch(model: Model) -> Run:
    if model.options["source"] == "exported":
        return run_by_name(compile_openvino(export_program(model)))
    if model.options["source"] == "scripted":
        compiled = compile_openvino(torch.jit.script(model.module), example_input=model.example_args)
    else:
        compiled = compile_openvino(model.module, example_input=model.example_args)
    return lambda **inputs: compiled(list(inputs.values())).to_tuple()


@difftest.backend(
    name="openvino-onnx",
    supports={**OPENVINO_FEATURES, **FROM_BATCH_ONE},
    options=EXPORT_OPTIONS,
    library_defaults=EXPORT_DEFAULTS,
    declines={**EXPORT_REFUSALS, **FIXED_BATCH_OF_ONE},
    forkable=True,
    standalone=True,
)
def from_onnx(model: Model) -> Run:
    return run_exported(on_openvino, model, export_onnx(model))
