import ctypes
import tempfile

import numpy as np
from emx_onnx_cgen import UnsupportedOpError
from emx_onnx_cgen.compiler import Compiler, CompilerOptions

import difftest

compiler = Compiler(CompilerOptions(large_weight_threshold=0))  # slow to make, so a worker keeps it


@difftest.backend(source="onnx", supports={"omits_hidden_size": [False, True]}, forkable=True)
def emx(model):
    try:
        source = compiler.compile(model.onnx)
    except UnsupportedOpError as refusal:
        raise difftest.Unsupported(refusal) from None
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        difftest.run_program(["cc", "-xc", "-", "-shared", "-fPIC", "-o", library.name, "-lm"], input=source)
        compiled = ctypes.CDLL(library.name).model
    compiled.restype = None  # it fills in its last arguments
    shapes = ([axis.dim_value for axis in one.type.tensor_type.shape.dim] for one in model.onnx.graph.output)
    outputs = [np.full(shape, np.nan, np.float32) for shape in shapes]
    return lambda **inputs: compiled(*(array.ctypes for array in (*inputs.values(), *outputs))) or outputs
