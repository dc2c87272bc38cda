"""Source of a module around `torch.nn.LSTM`, `GRU` or `RNN`."""

from difftest.case import Case, state_names
from difftest.network.description import dimensions
from difftest.network.text import module_class, return_tuple

_CLASSES = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "RNN", "rnn_relu": "RNN"}


def fused_source(case: Case, drawn: bool, name: str) -> str:
    init = [
        f"self.rnn = {constructor(case)}",
        "self.rnn.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})",
    ]
    return module_class(
        name,
        "" if drawn else "weights",
        init[:1] if drawn else init,
        case.input_names,
        _forward(case, drawn),
    )


def constructor(case: Case) -> str:
    optional = {
        f"num_layers={case.layers}": case.layers > 1,
        'nonlinearity="relu"': case.cell == "rnn_relu",
        "bias=False": not case.bias,
        "batch_first=True": case.layout == "batch_first",
        "bidirectional=True": case.direction == "bidirectional",
        f"proj_size={case.proj_size}": case.projection,
        "dropout=0.5": case.idle_setting == "dropout",
        f"dtype=torch.{case.dtype}": case.dtype != "float32",
    }
    arguments = [f"input_size={case.input_size}", f"hidden_size={case.hidden_size}"]
    arguments += [argument for argument, needed in optional.items() if needed]
    return f"torch.nn.{_CLASSES[case.cell]}({', '.join(arguments)})"


def _forward(case: Case, drawn: bool) -> list[str]:
    has_c = "c" in state_names(case)
    initial = "" if case.initial_state == "none" else ", (h0, c0)" if has_c else ", h0"
    final = "(h_n, c_n)" if has_c else "h_n"
    time = dimensions(case, "x").index("steps")
    if case.lengths:
        layout = ", batch_first=True" if time else ""
        padding = f"{layout}, padding_value={case.padding_value:.1f}" if case.padding_value else layout
        lines = [
            f"packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths{layout}, enforce_sorted=False)",
            f"packed_y, {final} = self.rnn(packed{initial})",
            f"y, _ = torch.nn.utils.rnn.pad_packed_sequence(packed_y{padding}, total_length=x.size({time}))",
        ]
    else:
        lines = [f"y, {final} = self.rnn(x{initial})"]
    if case.direction == "reverse" and case.lengths:
        lines = [
            "# Reverse the live steps of each row, and leave its padding in place.",
            f"step = torch.arange(x.size({time})).unsqueeze({1 - time})",
            f"end = lengths.unsqueeze({time})",
            "order = torch.where(step < end, end - 1 - step, step).unsqueeze(2)",
            f"x = x.gather({time}, order.expand_as(x))",
            *lines,
            f"y = y.gather({time}, order.expand_as(y))",
        ]
    elif case.direction == "reverse":
        lines = [f"x = x.flip({time})", *lines, f"y = y.flip({time})"]
    if drawn and case.returns == "state":
        lines = [line for line in lines if not line.startswith(("y =", "y, _ ="))]
    return [*lines, return_tuple(case.output_names)]
