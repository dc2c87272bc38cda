"""A traced PyTorch module through pnnx, on ncnn."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
import pnnx

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.surroundings import IN_A_GRAPH
from difftest.backends.torch_routes import EVERYTHING, UNROLLED_STEPS, to_torchscript


def examples_of(model: Model) -> dict[str, dict[str, Any]]:
    """By pnnx's option, its files. It takes as dynamic the axes in which a second example differs."""
    first = {f"{name}.npy": array for name, array in model.example_inputs.items()}
    second = {}
    for name, array in model.example_inputs.items():
        for axis in model.dynamic_axes.get(name, ()):
            array = np.concatenate([array, array], axis)
        second[f"{name}2.npy"] = array
    return {"input": first, "input2": second} if model.dynamic_axes else {"input": first}


@difftest.stage("pnnx")
def run_pnnx(model: Model, traced: Any, folder: str) -> None:
    """`pnnx.export` runs this program too, but drops its exit status and takes no example of a mask."""
    traced.save(f"{folder}/model.pt")
    examples = examples_of(model)
    for name, array in (pair for files in examples.values() for pair in files.items()):
        np.save(f"{folder}/{name}", array)
    command = [
        pnnx.EXEC_PATH,
        "model.pt",
        "fp16=0",
        *(f"{key}={','.join(own)}" for key, own in examples.items()),
    ]
    done = subprocess.run(command, cwd=folder, stderr=subprocess.PIPE, text=True, errors="replace")
    print(done.stderr)
    if done.returncode:
        what = re.search(r"what\(\): +(.*)", done.stderr)
        raise ChildProcessError(what[1] if what else f"pnnx ended with status {done.returncode}")
    if refusal := re.search(r".*(not supported|unsupported).*", done.stderr):
        raise difftest.Unsupported(f"pnnx says: {refusal[0]}")


@difftest.backend(
    name="pytorch-to-ncnn",
    supports={**EVERYTHING, **IN_A_GRAPH, "dtype": ["float32"]},
    declines={
        **UNROLLED_STEPS,
        "cell = rnn_relu and form = fused": None,
        "masking = mask": None,
        "form != fused": None,
    },
    forkable=True,
    standalone=True,
)
@difftest.stage("ncnn")
def on_ncnn(model: Model) -> Run:
    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    with tempfile.TemporaryDirectory() as folder:
        run_pnnx(model, to_torchscript(model), folder)
        if net.load_param(f"{folder}/model.ncnn.param") or net.load_model(f"{folder}/model.ncnn.bin"):
            if left := re.search(r"(?m)^\w+(\.|::)\S+", Path(folder, "model.ncnn.param").read_text()):
                raise difftest.Unsupported(f"ncnn has no layer for {left[0]}")
            raise RuntimeError("ncnn cannot load what pnnx wrote")
        # Only the example script that pnnx writes says which axis ncnn takes as the batch.
        usage = Path(folder, "model_ncnn.py").read_text()
    axes = {name: int(axis) for name, axis in re.findall(r"(\w+)\.numpy\((?:\), )?batch_index=(\d+)", usage)}

    def run(**inputs: Any) -> list[Any]:
        outputs = []
        with net.create_extractor() as extractor:
            for index, array in enumerate(inputs.values()):
                given = array.astype("int32") if array.dtype == "int64" else array
                extractor.input(f"in{index}", ncnn.Mat(given, batch_index=axes[f"in{index}"]).clone())
            for name in (name for name in axes if name.startswith("out")):
                status, output = extractor.extract(name)
                if status:
                    raise RuntimeError(f"ncnn's extract returned {status}")
                outputs.append(output.numpy(batch_index=axes[name]).copy())
        return outputs

    return run
