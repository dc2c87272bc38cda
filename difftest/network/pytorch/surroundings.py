"""Source of a module that holds the layer's own module, and the graph around it."""

from dataclasses import replace

from difftest.case import Case, direction_count
from difftest.network.data import surrounding_weights
from difftest.network.description import HEAD_UNITS, KERNEL, TOKENS, Network, dimensions
from difftest.network.text import module_class, return_tuple, torch_dtype

CORE = "Core"


def core_of(case: Case) -> Case:
    """The layer alone, returning what the graph needs of it."""
    returns = "all" if case.head == "final_states" else case.returns
    return replace(case, front="none", head="none", wiring="plain", returns=returns)


def surrounding_source(case: Case, drawn: bool, has_layer: bool = True) -> str:
    """Without the layer, a linear one stands in its place. The case must then have only `x` and `y`."""
    size, dtype = case.input_size, torch_dtype(case.dtype)
    init = {
        "embedding": [f"self.front = torch.nn.Embedding({TOKENS}, {size}{dtype})"],
        "convolution": [
            f"self.front = torch.nn.Conv1d({size}, {size}, {KERNEL}, padding={KERNEL // 2}{dtype})"
        ],
    }.get(case.front, [])
    if case.head != "none":
        init.append(f"self.head = torch.nn.Linear({Network(case).head_width}, {HEAD_UNITS}{dtype})")
    if not drawn and (names := surrounding_weights(case)):
        init.append("weights = dict(weights)")
        init += [
            f'self.{name.replace("_", ".")}.data = torch.tensor(weights.pop("{name}"))' for name in names
        ]
    given = "" if drawn else "weights"
    core = f"{CORE}({given})" if has_layer else f"torch.nn.Linear({size}, {case.hidden_size}{dtype})"
    wiring = _wiring(case) if has_layer else ["y = self.core(x)"]
    forward = [*_front(case), *wiring, *_head(case), return_tuple(case.output_names)]
    return module_class("Net", given, [*init, f"self.core = {core}"], case.input_names, forward)


def _front(case: Case) -> list[str]:
    if case.front != "convolution":
        return ["x = self.front(x)"] if case.front == "embedding" else []
    if case.layout == "batch_first":
        return ["x = self.front(x.transpose(1, 2)).transpose(1, 2)"]
    return ["x = self.front(x.permute(1, 2, 0)).permute(2, 0, 1)"]


def _wiring(case: Case) -> list[str]:
    names, others = core_of(case).output_names, "".join(f", {name}" for name in case.input_names[1:])
    targets = ", ".join(names) if names[1:] else "(y,)"
    call = f"{targets} = self.core(x{others})"
    if case.wiring == "branch":
        return [
            "if bool(x.abs().max() >= 0):",
            f"    {call}",
            "else:",
            f"    {targets} = self.core(-x{others})",
        ]
    added = {
        "residual": "torch.cat([x, x], 2)" if direction_count(case) == 2 else "x",
        "shared": f"self.core(x * 0.5{others})[0]",
    }.get(case.wiring)
    return [call, f"y = y + {added}"] if added else [call]


def _head(case: Case) -> list[str]:
    """Two of them read a shape, which shows where a converter has recorded a wrong one."""
    time = dimensions(case, "y").index("steps")
    return {
        "per_step": ["y = self.head(y.reshape(y.size(0) * y.size(1), -1)).reshape(y.size(0), y.size(1), -1)"],
        "last_step": [f"y = self.head(y[{':, ' * time}-1]).unsqueeze({time})"],
        "final_states": [
            f"top = h_n[-{direction_count(case)}:].transpose(0, 1).reshape(h_n.size(1), -1)",
            f"y = self.head(top).unsqueeze({time})",
        ],
    }.get(case.head, [])
