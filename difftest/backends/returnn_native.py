"""RETURNN's `rec` layer with its native LSTM op."""

from typing import Any

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.returnn_session import (
    RETURNN_FEATURES,
    compile_native_lstm,
    reorder_gates,
    run_net_dict,
    summed_bias,
)


@difftest.backend(
    name="returnn",
    supports=RETURNN_FEATURES,
    padding="unspecified",
    warm_up=compile_native_lstm,
    forkable=True,
    standalone=True,
)
@difftest.stage("RETURNN")
def convert(model: Model) -> Run:
    case = model.case
    net_dict: dict[str, Any] = {}
    params: dict[str, Any] = {}
    sources = ["data:x"]
    for directions in model.layers:
        for suffix, backward in directions.items():
            direction = -1 if backward else 1
            rec = {"class": "rec", "unit": "nativelstm2", "n_out": case.hidden_size, "direction": direction}
            if case.initial_state != "none":
                rec["initial_state"] = {"h": f"data:h0_{len(params)}", "c": f"data:c0_{len(params)}"}
            net_dict["lstm" + suffix] = {**rec, "from": sources}
            params["lstm" + suffix] = {
                "W": reorder_gates(model.weights["weight_ih" + suffix], "gifo"),
                "W_re": reorder_gates(model.weights["weight_hh" + suffix], "gifo"),
                "b": reorder_gates(summed_bias(model, suffix), "gifo"),
            }
        sources = ["lstm" + suffix for suffix in directions]
    net_dict["output"] = {"class": "copy", "from": sources}
    return run_net_dict(model, net_dict, params, list(params))
