"""Polygraphy's `--check`: does OpenVINO differ from ONNX Runtime on the graph that it has just written?"""

import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def main() -> None:
    import numpy as np
    import onnxruntime
    import openvino

    with Path("checks.txt").open("a") as log:
        log.write("check\n")
    session, values = onnxruntime.InferenceSession("polygraphy_debug.onnx"), np.load("values.npz")
    feeds = {port.name: values[port.name] for port in session.get_inputs()}
    compiled = openvino.compile_model("polygraphy_debug.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    used = {name for port in compiled.inputs for name in port.names}
    actual = compiled({name: feeds[name] for name in feeds if name in used}).to_tuple()
    for own, expected in zip(actual, session.run(None, feeds), strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-4, err_msg="DIFFERENT")


if __name__ == "__main__":
    main()
