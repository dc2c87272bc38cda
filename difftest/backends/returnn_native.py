"""RETURNN's `rec` layer with its native LSTM op."""

from typing import Any

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.returnn_session import (
    RETURNN_FEATURES,
    compile_native_lstm,
    rec_layers,
    reorder_gates,
    run_net_dict,
    summed_bias,
)


def lstm_params(model: Model, suffix: str) -> dict[str, Any]:
    return {
        "W": reorder_gates(model.weights["weight_ih" + suffix], "gifo"),
        "W_re": reorder_gates(model.weights["weight_hh" + suffix], "gifo"),
        "b": reorder_gates(summed_bias(model, suffix), "gifo"),
    }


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
    return run_net_dict(model, *rec_layers(model, "nativelstm2", lstm_params))
