"""Both of PyTorch's ONNX exporters, run by ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

import difftest
from difftest.adapter import Model, Run
from difftest.backends.onnx_export import EXPORT_OPTIONS, export_onnx
from difftest.backends.torch_routes import EVERYTHING


def start_session(serialized: bytes) -> Run:
    session = onnxruntime.InferenceSession(serialized, providers=["CPUExecutionProvider"])
    return lambda **inputs: session.run(None, inputs)


@difftest.backend(name="onnxruntime", supports=EVERYTHING, options=EXPORT_OPTIONS)
def convert(model: Model) -> Run:
    case = model.case
    if case.dtype == "float64" and case.form == "fused" and case.masking != "mask":
        raise difftest.Unsupported("ONNX Runtime refuses float64 in its recurrent operators")
    return start_session(export_onnx(model))
