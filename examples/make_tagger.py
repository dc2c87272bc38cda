"""Write tagger.onnx, a small model with random weights, to try `difftest compare` on."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

model = parser.parse_model("""
<ir_version: 8, opset_import: ["": 17]>
tagger (int64[steps, batch] words, int32[batch] lengths) => (float[steps, 1, batch, 5] scores) {
    embedded = Gather(table, words)
    encoded = LSTM<hidden_size = 32>(embedded, W, R, B, lengths)
    scores = MatMul(encoded, head)
}
""")
shapes = {"table": (100, 16), "W": (1, 128, 16), "R": (1, 128, 32), "B": (1, 256), "head": (32, 5)}
random = np.random.default_rng(0)
for name, shape in shapes.items():
    model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.3, shape).astype("f4"), name))
model.graph.node[1].name = "encoder"
onnx.save(model, "tagger.onnx")
