"""The measurements behind docs/benchmarks.md. Run them with `tox -e bench`."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some use ONNX Runtime outside a worker
