"""The formats that a case is built in, and what each can express beyond every axis's standard values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from difftest.case.axes import AXES
from difftest.case.kinds import ANY, Choice

PYTORCH, ONNX, KERAS = "pytorch", "onnx", "keras"
Values = Mapping[str, tuple[Any, ...] | None]


class Source(NamedTuple):
    title: str
    standard: Values  # what a backend gets unless its `supports` names the axis
    on_request: Values


def _whole(names: str) -> Values:
    return dict.fromkeys(names.split(), ANY)


WRITTEN_OUT = ("scan", "onnx_loop", "unrolled")  # the forms of an ONNX graph without a recurrent operator
_RETURNS = ("all", "sequence", "state")
_SURROUNDINGS = _whole("front head wiring precision from_batch_one")
_DEPLOYMENT = {**_whole("dtype dynamic_steps dynamic_batch"), **_SURROUNDINGS}
_LAYERS = {
    "cell": ("lstm", "gru", "rnn_tanh", "rnn_relu"),
    **_whole("direction activation_direction gru_reset"),
}
SOURCES = {
    PYTORCH: Source(
        "PyTorch",
        {},
        {
            **_whole("cell direction layout masking projection padding_value"),
            "form": tuple(form for form in AXES["form"].values if form not in WRITTEN_OUT),
            "returns": _RETURNS,
            "idle_setting": ("none", "dropout"),
            **_DEPLOYMENT,
        },
    ),
    ONNX: Source(
        "ONNX",
        {
            **_LAYERS,
            **_whole("clip activations activation_place peepholes coupled_gates"),
            **_whole("given_states final_states blank_names weights_as zero_lengths"),
            **_whole("written_defaults states_as lengths_as weights_from"),
            "returns": _RETURNS,
            "activation_parameters": ("usual", "varied"),
        },
        {**_DEPLOYMENT, **_whole("activation_parameters omits_hidden_size"), "form": ("fused", *WRITTEN_OUT)},
    ),
    KERAS: Source(
        "Keras",
        {
            **_LAYERS,
            **_whole("masking returns merge mask_from zero_output_for_mask stateful stacked_cells reloaded"),
            "activations": tuple(
                name for name in AXES["activations"].values if name not in ("thresholded_relu", "scaled_tanh")
            ),
            "activation_place": ("state", "gates", "all"),
        },
        {**_DEPLOYMENT, "wiring": ("plain", "residual", "shared"), **_whole("stateful_with idle_setting")},
    ),
}
BEYOND_PYTORCH = frozenset(
    name
    for name, axis in AXES.items()
    if isinstance(axis, Choice) and axis.standard is not ANY and name not in SOURCES[PYTORCH].on_request
)
# Most backends never vary these, and should not pay for them.
DORMANT = BEYOND_PYTORCH | _SURROUNDINGS.keys() | {"padding_value", "idle_setting"}
