"""RETURNN's `rec` layer with its GRU unit, which applies the reset gate before the recurrent product."""

from typing import Any

import numpy as np

import difftest
from difftest.backends.adapter import Model, Run
from difftest.backends.returnn_session import RETURNN_FEATURES, rec_layers, run_net_dict, summed_bias


def gru_params(model: Model, suffix: str) -> dict[str, Any]:
    kernel = np.concatenate([model.weights["weight_ih" + suffix], model.weights["weight_hh" + suffix]], 1).T
    bias, gates = summed_bias(model, suffix), 2 * model.case.hidden_size
    return {
        "gru_cell/gates/kernel": kernel[:, :gates],
        "gru_cell/gates/bias": bias[:gates],
        "gru_cell/candidate/kernel": kernel[:, gates:],
        "gru_cell/candidate/bias": bias[gates:],
    }


@difftest.backend(
    name="returnn-gru",
    supports={**RETURNN_FEATURES, "cell": ["gru"], "gru_reset": ["before"]},
    padding="unspecified",
    forkable=True,
    standalone=True,
)
@difftest.stage("RETURNN")
def on_gru(model: Model) -> Run:
    return run_net_dict(model, *rec_layers(model, "gru", gru_params))
