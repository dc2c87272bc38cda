"""An ONNX graph on ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.onnx_routes import DYNAMIC_AXES, ONNX_FEATURES, OPSETS, WITH_FLOAT16
from difftest.backends.surroundings import WITH_BRANCHES


@difftest.stage("ONNX Runtime")
def start_session(serialized: bytes, optimize: bool = True) -> Run:
    options = None
    if not optimize:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(serialized, options, providers=["CPUExecutionProvider"])
    return lambda **inputs: session.run(None, inputs)


# Its CPU kernels refuse layout=1 and float64.
@difftest.backend(
    name="onnx-to-onnxruntime",
    source="onnx",
    supports={**ONNX_FEATURES, **DYNAMIC_AXES, **WITH_BRANCHES, **WITH_FLOAT16, "layout": ["time_major"]},
    options={**OPSETS, "optimize": [True, False]},
    forkable=True,
    standalone=True,
)
def on_onnxruntime(model: Model) -> Run:
    return start_session(model.onnx.SerializeToString(), model.options["optimize"])
