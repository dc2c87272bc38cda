# Exits 1 while the bug is there, 0 once it is fixed, and 2 if it cannot be set up or fails otherwise.
import os, sys, traceback

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
try:
    import torch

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
    inputs = (torch.randn(1, 1), torch.randn(1, 1), torch.randn(1, 1))
    program = torch.onnx.export(model, inputs, dynamo=True, opset_version=17)
    program.initialize_inference_session()
except Exception:
    traceback.print_exc()
    sys.exit(1 if "num_outputs for operator Split" in traceback.format_exc() else 2)
