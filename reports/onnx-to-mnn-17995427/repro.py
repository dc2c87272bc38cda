# Exits 1 while the bug is there, 0 once it is fixed, and 2 if it cannot be set up or fails otherwise.
import os, sys, tempfile, traceback
from pathlib import Path

try:
    sys.modules["MNN.tools.utils.log"] = None
    import MNN
    import _tools
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    def to_variable(array):
        kind, dtype = (MNN.expr.float, "float32") if array.dtype.kind == "f" else (MNN.expr.int, "int32")
        return MNN.expr.const(array.astype(dtype), list(array.shape), MNN.expr.NCHW, kind)

    node = helper.make_node("GRU", ["X", "W", "R"], ["", "Y_h"], hidden_size=1, linear_before_reset=1)
    weights = {"W": np.ones((1, 3, 1), "float32"), "R": np.ones((1, 3, 1), "float32")}
    inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [2, 1, 1])]
    outputs = [helper.make_tensor_value_info("Y_h", TensorProto.FLOAT, [1, 1, 1])]
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph([node], "graph", inputs, outputs, constants)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 14)])
    feeds = {"X": np.ones((2, 1, 1), "float32")}
    outputs = [port.name for port in model.graph.output]
    with tempfile.TemporaryDirectory() as folder:
        path = folder + "/model.onnx"
        Path(path).write_bytes(model.SerializeToString())
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", path + ".mnn"])
        if not os.path.exists(path + ".mnn"):
            raise RuntimeError("mnnconvert wrote no model")
        net = MNN.nn.load_module_from_file(path + ".mnn", ["X"], outputs)
    actual = [one.read().copy() for one in net.forward(list(map(to_variable, feeds.values())))]
    np.testing.assert_allclose(actual[0], np.float32([[[0.3467531]]]), atol=1e-05)
except Exception:
    traceback.print_exc()
    sys.exit(1 if "Not equal to tolerance" in traceback.format_exc() else 2)
