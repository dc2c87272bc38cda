"""The cost of `compare` and `shrink` on a model of 50 MB, over that on one of 5 MB."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import psutil
from onnx import helper, numpy_helper

from benchmarks import model_faults
from difftest.case.hashed import Array

MEGABYTES = (5, 50)
MOST_RATIO, LONGEST_SILENCE = 10, 15
_FAULTS = (
    "one_weight_in_the_layer",
    "one_weight_in_the_head",
    "a_whole_tensor_of_the_layer",
    "the_whole_head",
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of all its processes together
    silence: float  # the longest time without a line of progress
    kept: str


def _trained(random: np.random.Generator, *shape: int) -> Array:
    weights = (random.normal(size=shape) / math.sqrt(shape[-1])).astype(np.float32)
    weights.flat[weights.size * 5 // 6 + 7] = model_faults.TRAINED
    bits = weights.ravel().view(np.uint16)
    bits[-2] = int(bits[:-2].sum()) % 2**16
    return weights


def _save_model(path: Path, megabytes: int) -> None:
    """An LSTM has two thirds of the weights, and a head the rest."""
    units, random = round(math.sqrt(megabytes * 1e6 / 4 / 12)), np.random.default_rng(0)
    shapes = {"W": (1, 4 * units, units), "R": (1, 4 * units, units), "head": (units, 4 * units)}
    graph = helper.make_graph(
        [
            helper.make_node("LSTM", ["x", "W", "R"], ["memory"], hidden_size=units),
            helper.make_node("MatMul", ["memory", "head"], ["y"]),
        ],
        "tagger",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["steps", "batch", units])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["steps", 1, "batch", 4 * units])],
        [numpy_helper.from_array(_trained(random, *shape), name) for name, shape in shapes.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def _memory(process: psutil.Popen) -> float:
    """A page that forks share is counted once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for one in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += one.memory_full_info().pss
    return total / 1e6


def _cost(command: str, model: Path, backend: str, status: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder, open(log := Path(folder, "log"), "w") as output:
        process = psutil.Popen(
            [sys.executable, "-m", "difftest", command, str(model), "-b", backend, "--json", "out.json"],
            cwd=folder,
            env={**os.environ, "DIFFTEST_PRIVATE_DIR": folder},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        began, peak, first_seen = time.monotonic(), 0.0, dict[int, float]()
        while process.poll() is None:
            peak = max(peak, _memory(process))
            first_seen.setdefault(log.stat().st_size, time.monotonic())
            time.sleep(0.1)
        seconds = time.monotonic() - began
        if process.returncode != status:
            raise RuntimeError(log.read_text())
        findings = json.loads(Path(folder, "out.json").read_text()).get("findings", [])
    kept = "".join(re.sub(" of your.*", "", one["piece"]["private"]) for one in findings)
    return Cost(seconds, peak, np.diff([*first_seen.values(), began + seconds]).max(), kept)


def main() -> bool:
    planted = [f"{model_faults.__file__}:{name}" for name in _FAULTS]
    runs = [("compare", "onnx-to-openvino", 0), ("compare", planted[0], 1)]
    met = True
    with tempfile.TemporaryDirectory() as folder:
        models = [Path(folder, f"{size}.onnx") for size in MEGABYTES]
        for model, size in zip(models, MEGABYTES, strict=True):
            _save_model(model, size)
        for command, backend, status in (*runs, *(("shrink", one, 1) for one in planted)):
            small, large = (_cost(command, model, backend, status) for model in models)
            ratios = large.seconds / small.seconds, large.megabytes / small.megabytes
            print(
                f"{command} on {backend.rpartition(':')[2]}: "
                f"time {ratios[0]:.1f}x ({small.seconds:.0f} to {large.seconds:.0f} s), "
                f"memory {ratios[1]:.1f}x ({small.megabytes:.0f} to {large.megabytes:.0f} MB), "
                f"longest silence {large.silence:.0f} s" + f", numbers kept {large.kept}" * bool(large.kept),
                flush=True,
            )
            met &= max(ratios) <= MOST_RATIO and large.silence <= LONGEST_SILENCE
    return met
