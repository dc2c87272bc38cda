# Exits 1 while the bug is there, 0 once it is fixed, and 2 if it cannot be set up or fails otherwise.
import sys, tempfile, traceback
from pathlib import Path

sys.modules["MNN.tools.utils.log"] = None
try:
    import MNN
    import _tools
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    node = helper.make_node("GRU", ["X", "W", "R"], ["", "Y_h"], hidden_size=1, linear_before_reset=1)
    weights = {"W": np.ones((1, 3, 1), "float32"), "R": np.ones((1, 3, 1), "float32")}
    inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 1, 1])]
    outputs = [helper.make_tensor_value_info("Y_h", TensorProto.FLOAT, [1, 1, 1])]
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph([node], "graph", inputs, outputs, constants)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 14)])
    feeds = {"X": np.ones((1, 1, 1), "float32")}
    with tempfile.TemporaryDirectory() as folder:
        Path(path := folder + "/model.onnx").write_bytes(model.SerializeToString())
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", path + ".mnn"])
        names = [[port.name for port in ports] for ports in (model.graph.input, model.graph.output)]
        net = MNN.nn.load_module_from_file(path + ".mnn", *names)
    given = [MNN.expr.const(a, list(a.shape), MNN.expr.NCHW) for a in feeds.values()]
    (Y_h,) = [one.read().copy() for one in net.forward(given)]
    np.testing.assert_allclose(Y_h, np.float32([[[0.20482421]]]), atol=1e-05)
except Exception:
    traceback.print_exc()
    sys.exit(1 if "Not equal to tolerance" in traceback.format_exc() else 2)
