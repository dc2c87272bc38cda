"""From a tagger that OpenVINO gets wrong to something small: `difftest shrink`, and Polygraphy."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from benchmarks import polygraphy_check
from benchmarks.tagger import STEPS, save_tagger
from difftest import Case, Model
from difftest.modelfiles.onnx_cuts import showing
from difftest.modelfiles.onnx_file import tensors_in

MOST_SECONDS = 60
# The built-in backend, with each conversion counted as Polygraphy's are.
_COUNTING = """
from difftest.backends.onnx_to_openvino import on_openvino

def counted(model, convert=on_openvino.convert):
    with open("conversions.txt", "a") as log:
        log.write("conversion\\n")
    return convert(model)

on_openvino.convert = counted
"""


class Result(NamedTuple):
    seconds: float
    calls: int
    model: onnx.ModelProto
    steps: int


def _timed(command: list[str], folder: Path, status: int) -> float:
    began = time.monotonic()
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if process.returncode != status:
        raise RuntimeError(process.stdout + process.stderr)
    return time.monotonic() - began


def _with_difftest(folder: Path) -> Result:
    (folder / "counting.py").write_text(_COUNTING)
    arguments = [
        "tagger.onnx",
        "--inputs",
        "inputs.npz",
        "-b",
        "counting.py:on_openvino",
        "--json",
        "out.json",
    ]
    seconds = _timed([sys.executable, "-m", "difftest", "shrink", *arguments], folder, 1)
    (finding,) = json.loads((folder / "out.json").read_text())["findings"]
    case = Case.from_dict(finding["case"])
    print(f"difftest ends at {case}: {finding['diagnosis']}")
    calls = len((folder / "conversions.txt").read_text().split())
    return Result(seconds, calls, Model(case, source="onnx").onnx, case.steps)


def _with_polygraphy(folder: Path) -> Result:
    """It gets the true value of every tensor beforehand, which is not timed."""
    import onnxruntime
    from polygraphy.json import save_json

    whole, inputs = onnx.load(folder / "tagger.onnx"), dict(np.load(folder / "inputs.npz"))
    shown = showing(whole, (name for node in whole.graph.node for name in node.output if name))
    results = onnxruntime.InferenceSession(shown.SerializeToString()).run(None, inputs)
    values = inputs | {port.name: array for port, array in zip(shown.graph.output, results, strict=True)}
    np.savez(folder / "values.npz", **values)
    save_json([values], str(folder / "values.json"))
    command = [
        *(str(Path(sys.executable).with_name("polygraphy")), "debug", "reduce", "tagger.onnx"),
        *("-o", "reduced.onnx", "--load-inputs", "values.json", "--no-onnxruntime-shape-inference"),
        *("--fail-regex", "DIFFERENT", "--check", sys.executable, polygraphy_check.__file__),
    ]
    seconds = _timed(command, folder, 0)
    calls = len((folder / "checks.txt").read_text().split())
    return Result(seconds, calls, onnx.load(folder / "reduced.onnx"), STEPS)


def _numbers(model: onnx.ModelProto) -> np.ndarray:
    arrays = map(onnx.numpy_helper.to_array, tensors_in(model))
    return np.concatenate([array.ravel() for array in arrays if array.dtype == np.float32])


def main() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        save_tagger(folder := Path(scratch))
        whole = onnx.load(folder / "tagger.onnx")
        results = {"difftest": _with_difftest(folder), "Polygraphy": _with_polygraphy(folder)}
    trained = _numbers(whole)
    print(f"the tagger: {len(whole.graph.node)} nodes, {whole.ByteSize():,} bytes, {trained.size:,} weights")
    kept = {
        name: int(np.isin(_numbers(one.model), trained[trained != 0]).sum()) for name, one in results.items()
    }
    for name, (seconds, calls, model, steps) in results.items():
        print(
            f"{name}: {seconds:.0f} s, {calls} converter calls, {len(model.graph.node)} nodes, "
            f"{model.ByteSize():,} bytes, {steps} steps, {kept[name]:,} of its weights"
        )
    own, other = results.values()
    print(f"ratios: time {own.seconds / other.seconds:.2f}x, calls {own.calls / other.calls:.1f}x")
    return own.seconds < MOST_SECONDS and own.steps == 2 and not kept["difftest"]
