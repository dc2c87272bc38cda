import homemade

import difftest


@difftest.backend(
    name="homemade",
    supports={"layout": ["time_major"], "layers": range(1, 4), "steps": range(1, 9)},
    options={"fused": [False, True]},
    padding="zeros",
    tolerance=1e-5,
    warm_up=lambda: None,
)
def convert(model: difftest.Model):
    case = model.case
    if case.hidden_size > 60:
        raise difftest.Unsupported("too wide")
    bidirectional = case.direction == "bidirectional"
    return homemade.convert(model.weights, case.layers, bidirectional, model.options["fused"])
