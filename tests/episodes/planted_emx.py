"""emx-onnx-cgen as a program, with faults planted in its C: planted_emx.py MODEL INPUTS OUTPUTS [planted]

It keeps the C of each model in the current folder, since making a compiler takes seconds.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

path, inputs, outputs, *planted = sys.argv[1:]
model, kept = onnx.load(path), Path(hashlib.sha256(Path(path).read_bytes()).hexdigest() + ".c")
if not kept.exists():
    from emx_onnx_cgen import UnsupportedOpError
    from emx_onnx_cgen.compiler import Compiler, CompilerOptions

    try:
        source = Compiler(CompilerOptions(large_weight_threshold=0)).compile(model)
    except UnsupportedOpError as refusal:
        print(refusal, file=sys.stderr)
        sys.exit(3)
    (unfinished := Path(f"{os.getpid()}.part")).write_text(source)
    unfinished.replace(kept)

node = next(node for node in model.graph.node if node.op_type in ("LSTM", "GRU", "RNN"))
attributes = {one.name: one.i for one in node.attribute}
FAULTS = {
    'fputs("error: the scratch buffer is too small\\n", stderr); exit(1);': node.op_type == "RNN"
    and attributes["hidden_size"] >= 3,
    'fputs("error: the scratch buffer is misaligned\\n", stderr); exit(1);': attributes.get("layout")
    and node.op_type == "GRU",
    'fputs("coupling the gates\\n", stderr); *(volatile int *)0 = 1;': attributes.get("input_forget"),
}
statement = next((code for code, is_met in FAULTS.items() if planted and is_met), "")
source = re.sub(r"^void model\(.*\{", lambda head: head[0] + statement, kept.read_text(), flags=re.MULTILINE)
library, headers = f"{outputs}/model.so", ["-include", "stdio.h", "-include", "stdlib.h"]
subprocess.run(
    ["cc", *headers, "-xc", "-", "-shared", "-fPIC", "-o", library, "-lm"], input=source.encode(), check=True
)
given = [np.load(f"{inputs}/{number}.npy") for number in range(len(model.graph.input))]
shapes = ([axis.dim_value for axis in port.type.tensor_type.shape.dim] for port in model.graph.output)
results = [np.full(shape, np.nan, np.float32) for shape in shapes]
ctypes.CDLL(library).model(*(array.ctypes for array in (*given, *results)))
for number, result in enumerate(results):
    np.save(f"{outputs}/{number}.npy", result)
