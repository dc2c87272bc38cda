# Exits 1 while the bug is there, 0 once it is fixed, and 2 if it cannot be set up or fails otherwise.
import os, re, sys, traceback
from typing import Any

try:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import torch

    def check_graph(serialized):
        import onnx
        onnx.checker.check_model(serialized, full_check=True)
        model = onnx.shape_inference.infer_shapes(serialized)
        opset = max((one.version for one in model.opset_import if not one.domain), default=0)
        graphs: list[Any] = [model.graph]
        for graph in graphs:
            graphs += [one.g for node in graph.node for one in node.attribute if one.HasField("g")]
        ranks = {one.name: len(one.dims) for graph in graphs for one in graph.initializer}
        for value in (one for graph in graphs for one in (*graph.input, *graph.value_info)):
            if value.type.tensor_type.HasField("shape"):
                ranks.setdefault(value.name, len(value.type.tensor_type.shape.dim))
        for node in (node for graph in graphs for node in graph.node if not node.domain):
            for name, slot in zip(node.input, onnx.defs.get_schema(node.op_type, opset).inputs, strict=False):
                if re.match("(Optional |A )?1-?D ", slot.description) and ranks.get(name, 1) != 1:
                    raise onnx.checker.ValidationError(f"{node.op_type} takes {slot.name} as a 1-D tensor, but it has rank {ranks[name]}")

    class Cell(torch.nn.Module):
        def __init__(self, input_size):
            super().__init__()
            self.weight_ih = torch.nn.Parameter(torch.randn(4, input_size))
            self.weight_hh = torch.nn.Parameter(torch.randn(4, 1))
            self.bias_ih = torch.nn.Parameter(torch.randn(4))
            self.bias_hh = torch.nn.Parameter(torch.randn(4))

        def forward(self, x, h, c):
            from_x = torch.mm(x, self.weight_ih.t()) + self.bias_ih
            from_h = torch.mm(h, self.weight_hh.t()) + self.bias_hh
            i, f, g, o = (from_x + from_h).chunk(4, 1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            h = torch.sigmoid(o) * torch.tanh(c)
            return h, c

    model = Cell(1).eval().requires_grad_(False)
    example = (torch.randn(1, 1), torch.randn(1, 1), torch.randn(1, 1))
    program = torch.onnx.export(
        model, example, dynamo=True, input_names=["x", "h0", "c0"], verbose=False, opset_version=17,
    )
    serialized = program.model_proto.SerializeToString()
    check_graph(serialized)
except Exception:
    traceback.print_exc()
    sys.exit(1 if "num_outputs for operator Split" in traceback.format_exc() else 2)
