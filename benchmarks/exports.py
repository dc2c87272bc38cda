"""`compare ORIGINAL EXPORTED` on right exports, on healthy int8 files, and on spoiled ones."""

import collections
import json
import logging
import random
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.cures import difftest
from benchmarks.int8_faults import spoiled_onnx, spoiled_tflite

PYTORCH_MODELS, KERAS_MODELS = 16, 6
FAULTS = {"scale doubled": 2.0, "scale 1.25x": 1.25, "gates swapped": None}
RUNTIME = "-b", "onnx-to-onnxruntime"
# Trained weights are larger than fresh ones, have outliers, and keep forget gates open.
MODULE = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.front = torch.nn.Embedding(100, {features}) if {tokens} else torch.nn.LayerNorm({features})
        self.lstm = torch.nn.LSTM({features}, {units}, {layers}, bidirectional={both}, batch_first=True)
        self.head = torch.nn.Linear({units} * (1 + {both}), {classes})

    def forward(self, x):
        y = self.lstm(self.front(x))[0]
        y = self.head(y[:, -1] if {last} else y)
        return y.softmax(-1) if {softmax} else y

def made():
    torch.manual_seed({seed})
    net = Net()
    for name, weight in net.lstm.named_parameters():
        if "weight" in name:
            weight.data *= {gain} * torch.exp(0.4 * torch.randn(weight.shape))
        else:
            weight.data[{units} : 2 * {units}] += {forget}
    return net.eval(), torch.randint(100, (2, 25)) if {tokens} else torch.randn(2, 25, {features})
"""

Job = tuple[str, tuple[str, ...]]  # its kind, and the arguments of `compare`


def drawn(seed: int) -> dict:
    choose = random.Random(seed).choice
    flags = {name: choose([False, True]) for name in ("tokens", "both", "last", "softmax")}
    sizes = {
        "features": choose([16, 40]),
        "units": choose([32, 64, 128]),
        "layers": choose([1, 2]),
        "classes": choose([4, 30]),
    }
    return {**flags, **sizes, "seed": seed, "gain": choose([1, 2, 3]), "forget": choose([0, 0.5, 1.5])}


def from_pytorch(folder: Path, seed: int) -> Iterator[Job]:
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic

    (folder / f"m{seed}.py").write_text(source := MODULE.format(**drawn(seed)))
    exec(source, names := {})
    net, x = names["made"]()
    exported, quantised = folder / f"m{seed}.onnx", folder / f"m{seed}-int8.onnx"
    axes = {"x": {0: "batch", 1: "steps"}}
    torch.onnx.export(net, (x,), exported, input_names=["x"], dynamic_axes=axes, dynamo=False)
    yield "ONNX, right", (f"m{seed}.py:made", exported.name, *RUNTIME, "-b", "onnx-to-openvino")
    kind = QuantType.QUInt8 if seed % 4 == 3 else QuantType.QInt8
    quantize_dynamic(
        exported, quantised, per_channel=seed % 2 == 0, reduce_range=seed % 4 < 3, weight_type=kind
    )
    yield "ONNX int8, healthy", (exported.name, quantised.name, *RUNTIME)
    for number, (fault, scale) in enumerate(FAULTS.items()):
        (spoiled := folder / f"m{seed}-{number}.onnx").write_bytes(
            spoiled_onnx(quantised.read_bytes(), scale)
        )
        yield f"ONNX int8, {fault}", (exported.name, spoiled.name, *RUNTIME)


def from_keras(folder: Path, seed: int) -> Iterator[Job]:
    import keras
    import tensorflow as tf

    own = drawn(seed)
    keras.utils.set_random_seed(seed)
    y = x = keras.Input(batch_shape=(1, 40, own["features"]), name="x")
    for depth in reversed(range(own["layers"])):
        y = keras.layers.LSTM(own["units"], return_sequences=bool(depth) or not own["last"])(y)
    model = keras.Model(x, keras.layers.Dense(own["classes"], "softmax" if own["softmax"] else None)(y))
    model.set_weights([one * own["gain"] ** 0.5 for one in model.get_weights()])
    model.save(folder / (original := f"k{seed}.keras"))
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    files = {"TFLite, right": converter.convert()}
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    files["TFLite int8, healthy"] = healthy = converter.convert()
    files |= {
        f"TFLite int8, {name}": spoiled_tflite(healthy, own["units"], scale) for name, scale in FAULTS.items()
    }
    for number, (kind, content) in enumerate(files.items()):
        (folder / f"k{seed}-{number}.tflite").write_bytes(content)
        yield kind, (original, f"k{seed}-{number}.tflite")


def outcome_of(folder: Path, job: Job) -> str:
    kind, arguments = job
    process = difftest(folder, "compare", *arguments, "--json", result := f"{arguments[1]}.json")
    if not (folder / result).exists():
        raise RuntimeError(process.stderr)
    worst = max(
        json.loads((folder / result).read_text())["verdicts"], key=lambda one: one["status"] != "passed"
    )
    outcome = worst["cause"] or worst["status"]
    losses = (f"{one['share']:.1%} of {one['rounding']:.1%}" for one in worst["losses"])
    print(f"{arguments[1]:16} {kind:28} {outcome:18} {', '.join(losses)}", flush=True)
    return outcome


def main(first_seed: int = 100) -> bool:
    """The margins of `judging/loss.py` were chosen on the seeds from 0."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        folder = Path(temporary)
        jobs = [job for seed in range(PYTORCH_MODELS) for job in from_pytorch(folder, first_seed + seed)]
        jobs += [job for seed in range(KERAS_MODELS) for job in from_keras(folder, first_seed + seed)]
        for (kind, _), outcome in zip(jobs, pool.map(lambda job: outcome_of(folder, job), jobs), strict=True):
            counts[kind][outcome] += 1
    for kind, own in counts.items():
        print(f"{kind:28} {dict(own)}")
    alarms = sum(own["bug"] for kind, own in counts.items() if kind.endswith(("right", "healthy")))
    misses = sum(own["passed"] for kind, own in counts.items() if kind.endswith(("doubled", "swapped")))
    return not (alarms or misses)
