"""What the routes that start from ONNX share. None of them imports PyTorch."""

from pathlib import Path
from typing import Any

from difftest.backends.adapter import Model

# Beyond the standard values of the ONNX source.
EVERY_REWRITE: dict[str, Any] = {
    "form": ["fused", "scan", "onnx_loop", "unrolled"],
    "omits_hidden_size": [False, True],
}
ONNX_FEATURES: dict[str, Any] = {"activation_parameters": ["usual", "varied", "omitted"], **EVERY_REWRITE}
WITH_FLOAT16: dict[str, Any] = {"dtype": ["float32", "float16"]}
DYNAMIC_AXES: dict[str, Any] = {"dynamic_steps": [False, True], "dynamic_batch": [False, True]}
OPSETS: dict[str, Any] = {"opset": [14, 22]}  # the two latest versions of the recurrent operators


def saved_graph(model: Model, folder: str) -> str:
    path = folder + "/model.onnx"
    Path(path).write_bytes(model.onnx.SerializeToString())
    return path
