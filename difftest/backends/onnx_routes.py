"""What the routes that start from ONNX share. None of them imports PyTorch."""

import contextlib
import tempfile
from collections.abc import Iterator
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


@contextlib.contextmanager
def onnx_file(model: Model) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model.onnx.SerializeToString())
        yield str(path)
