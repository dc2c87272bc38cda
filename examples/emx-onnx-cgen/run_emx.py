"""Turn an ONNX model into C, compile it and run it. The arguments are {model} {inputs} {outputs}."""

import ctypes
import subprocess
import sys

import numpy as np
import onnx
from emx_onnx_cgen import UnsupportedOpError
from emx_onnx_cgen.compiler import Compiler, CompilerOptions

model, inputs, outputs = onnx.load(sys.argv[1]), *sys.argv[2:]
try:
    source = Compiler(CompilerOptions(large_weight_threshold=0)).compile(model).encode()
except UnsupportedOpError as refusal:
    print(refusal, file=sys.stderr)
    sys.exit(3)
library = f"{outputs}/model.so"
subprocess.run(["cc", "-xc", "-", "-shared", "-fPIC", "-o", library, "-lm"], input=source, check=True)
given = [np.load(f"{inputs}/{number}.npy") for number in range(len(model.graph.input))]
shapes = ([axis.dim_value for axis in port.type.tensor_type.shape.dim] for port in model.graph.output)
results = [np.full(shape, np.nan, np.float32) for shape in shapes]
ctypes.CDLL(library).model(*(array.ctypes for array in (*given, *results)))
for number, result in enumerate(results):
    np.save(f"{outputs}/{number}.npy", result)
