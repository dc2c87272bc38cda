"""An ONNX graph on OpenVINO's CPU plugin."""

# ruff: noqa: E402

import io
import re
import sys
from typing import Any

# OpenVINO reports usage on import unless this package is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_routes import DYNAMIC_AXES, EVERY_REWRITE, OPSETS, WITH_FLOAT16
from difftest.backends.surroundings import WITH_BRANCHES


@difftest.stage("openvino.convert_model")
def convert_openvino(source: Any, **how: Any) -> Any:
    try:
        return openvino.convert_model(source, **how)
    except openvino.frontend.OpConversionFailure as report:
        # The summary lists operations without a rule, which is a refusal, and those whose rule failed.
        missing = re.search("^-- (No conversion rule found for operations: .*)", str(report), re.MULTILINE)
        if not missing or "\n-- Conversion is failed for: " in str(report):
            raise
        raise difftest.Unsupported(missing[1]) from report


@difftest.stage("OpenVINO")
def compile_openvino(source: Any, **how: Any) -> Any:
    converted = convert_openvino(source, **how)
    # Some processors would otherwise compute in bfloat16.
    return openvino.Core().compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def run_by_name(compiled: Any) -> Run:
    # An input that no output depends on is left out of the converted model.
    used = [name for port in compiled.inputs for name in port.names]
    return lambda **inputs: compiled({name: inputs[name] for name in inputs if name in used}).to_tuple()


# Its recurrent operations document these activations, and refuse the others.
@difftest.backend(
    name="onnx-to-openvino",
    source="onnx",
    supports={
        **DYNAMIC_AXES,
        **WITH_BRANCHES,
        **EVERY_REWRITE,
        **WITH_FLOAT16,
        "activations": ["default", "relu", "sigmoid", "tanh"],
    },
    options=OPSETS,
    forkable=True,
    standalone=True,
)
def on_openvino(model: Model) -> Run:
    return run_by_name(compile_openvino(io.BytesIO(model.onnx.SerializeToString())))
