"""Source of a module that steps a cell in a Python loop."""

from difftest.case import Case, state_names
from difftest.network.data import weights
from difftest.network.description import Network, Scan
from difftest.network.text import indented, module_class, return_tuple, torch_dtype

_EMPTY_LIST = "outputs = torch.jit.annotate(list[torch.Tensor], [])"


class _Given:
    """How the modules come by their weights."""

    of_net, of_cell = "weights", "weights, suffix"

    def __init__(self, case: Case) -> None:
        self._case = case

    def in_cell(self) -> list[str]:
        return [
            "for name, value in weights.items():",
            "    if name.endswith(suffix):",
            "        setattr(self, name[: -len(suffix)], torch.nn.Parameter(torch.tensor(value)))",
        ]

    def in_net(self, names: list[str]) -> list[str]:
        taken = (f'self.{name} = torch.nn.Parameter(torch.tensor(weights.pop("{name}")))' for name in names)
        return ["weights = dict(weights)", *taken]

    def for_cell(self, scan: Scan) -> str:
        return f'weights, "{scan.suffix}"'


class _Drawn(_Given):
    of_net, of_cell = "", "input_size"

    def in_cell(self) -> list[str]:
        names = (name for name in weights(self._case) if name.endswith("_l0") and name != "weight_p_l0")
        return [self._parameter(name.removesuffix("_l0"), name) for name in names]

    def in_net(self, names: list[str]) -> list[str]:
        return [self._parameter(name, name) for name in names]

    def for_cell(self, scan: Scan) -> str:
        return str(scan.input_size)

    def _parameter(self, attribute: str, name: str) -> str:
        arguments = [*map(str, weights(self._case)[name].shape)]
        arguments[1:] = ["input_size"] if attribute == "weight_ih" else arguments[1:]
        dtype = torch_dtype(self._case.dtype)
        return f"self.{attribute} = torch.nn.Parameter(torch.randn({', '.join(arguments)}{dtype}))"


def stepped_source(case: Case, drawn: bool, name: str) -> str:
    network, source = Network(case), (_Drawn if drawn else _Given)(case)
    layers = [] if network.decodes else [_layer(case, scan.backward, source) for scan in network.layers[0]]
    return "\n".join([_cell(case, source), *layers, _net(case, network, source, name)])


def cell_source(case: Case) -> str:
    """Source that defines `Cell(input_size)` alone, with weights drawn at random."""
    return _cell(case, _Drawn(case))


def _cell(case: Case, source: _Given) -> str:
    states = state_names(case)
    lines = [f"from_x = {_affine(case, 'x', 'ih')}", f"from_h = {_affine(case, 'h', 'hh')}"]
    if case.cell == "gru":
        lines += [
            "x_r, x_z, x_n = from_x.chunk(3, 1)",
            "h_r, h_z, h_n = from_h.chunk(3, 1)",
            "z = torch.sigmoid(x_z + h_z)",
            "h = (1 - z) * torch.tanh(x_n + torch.sigmoid(x_r + h_r) * h_n) + z * h",
        ]
    elif "c" in states:
        lines += [
            "i, f, g, o = (from_x + from_h).chunk(4, 1)",
            "c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)",
            *([f"c = {_norm(case, 'c', 'c', case.hidden_size)}"] if case.cell == "lstm_layernorm" else []),
            "h = torch.sigmoid(o) * torch.tanh(c)",
            *(["h = torch.mm(h, self.weight_hr.t())"] if case.projection else []),
        ]
    else:
        lines.append(f"h = torch.{case.cell.removeprefix('rnn_')}(from_x + from_h)")
    return module_class(
        "Cell", source.of_cell, source.in_cell(), ["x", *states], [*lines, f"return {', '.join(states)}"]
    )


def _affine(case: Case, operand: str, name: str) -> str:
    product = f"torch.mm({operand}, self.weight_{name}.t())"
    if case.cell == "lstm_layernorm":
        return _norm(case, product, name, 4 * case.hidden_size)
    return f"{product} + self.bias_{name}" if case.bias else product


def _norm(case: Case, operand: str, name: str, size: int) -> str:
    shift = f", self.ln_bias_{name}" if case.bias else ""
    return f"torch.nn.functional.layer_norm({operand}, [{size}], self.ln_weight_{name}{shift})"


def step_lines(case: Case, cell: str, operand: str, tag: str = "") -> list[str]:
    """Advance the states named h<tag> and c<tag>; a masked step keeps them."""
    states = [name + tag for name in state_names(case)]
    call = f"{cell}({operand}, {', '.join(states)})"
    if case.masking == "none":
        return [f"{', '.join(states)} = {call}"]
    return [
        f"{', '.join(f'new_{state}' for state in states)} = {call}",
        *(f"{state} = torch.where(live[t], new_{state}, {state})" for state in states),
    ]


def step_output(case: Case, name: str) -> str:
    return name if case.masking == "none" else f"torch.where(live[t], {name}, torch.zeros_like({name}))"


def time_loop(backward: bool) -> list[str]:
    # The range counts up in both directions, since not every importer of TorchScript takes a descending one.
    if backward:
        return ["for done in range(x.size(0)):", "    t = x.size(0) - 1 - done"]
    return ["for t in range(x.size(0)):"]


def _layer(case: Case, backward: bool, source: _Given) -> str:
    states, output = state_names(case), step_output(case, "h")
    result = "torch.stack(outputs)"
    if case.form == "loop_append":
        collect = f"outputs.append({output})"
        result += ".flip(0)" if backward else ""
    else:
        collect = f"outputs = [{output}] + outputs" if backward else f"outputs += [{output}]"
    lines = [
        _EMPTY_LIST,
        *time_loop(backward),
        *indented([*step_lines(case, "self.cell", "x[t]"), collect]),
        f"return {result}, {', '.join(states)}",
    ]
    arguments = ["x", *([] if case.masking == "none" else ["live"]), *states]
    name = "BackwardLayer" if backward else "Layer"
    return module_class(name, source.of_cell, [f"self.cell = Cell({source.of_cell})"], arguments, lines)


def _zeros(case: Case, size: int) -> str:
    return f"torch.zeros(x.size(1), {size}{torch_dtype(case.dtype)})"


def _initial(case: Case, state: str, index: int) -> str:
    if case.initial_state == "none":
        return f"zero_{state}"
    return f"{state}0[{index}]" + (".unsqueeze(0)" if case.layout == "unbatched" else "")


def prologue(case: Case) -> list[str]:
    """Makes `x` time-major, and defines `live` if the case is masked."""
    lines = {"batch_first": ["x = x.transpose(0, 1)"], "unbatched": ["x = x.unsqueeze(1)"]}.get(
        case.layout, []
    )
    if case.masking == "mask":
        lines.append("live = mask.t().unsqueeze(2)")
    elif case.masking == "lengths":
        lines.append("live = (torch.arange(x.size(0)).unsqueeze(1) < lengths).unsqueeze(2)")
    return lines


def _net(case: Case, network: Network, source: _Given, class_name: str) -> str:
    lines = prologue(case)
    if case.initial_state == "none":
        lines += [f"zero_{state} = {_zeros(case, size)}" for state, size in network.state_sizes.items()]
    tags = [scan.suffix for scan in network.scans]
    init, body = (_decoder if network.decodes else _stack)(case, network, source)
    results = {
        f"{name}_n": f"torch.stack([{', '.join(name + tag for tag in tags)}])" for name in state_names(case)
    }
    results["y"] = "y.transpose(0, 1)" if case.layout == "batch_first" else "y"
    squeeze = ".squeeze(1)" if case.layout == "unbatched" else ""
    lines += [*body, return_tuple([results[name] + squeeze for name in case.output_names])]
    return module_class(class_name, source.of_net, init, case.input_names, lines)


def _stack(case: Case, network: Network, source: _Given) -> tuple[list[str], list[str]]:
    init, lines = [], []
    live = [] if case.masking == "none" else ["live"]
    for pair in network.layers:
        for scan in pair:
            tag, backward, layer, row, _ = scan
            init.append(f"self.{tag[1:]} = {'Backward' if backward else ''}Layer({source.for_cell(scan)})")
            initial = [_initial(case, state, row) for state in state_names(case)]
            targets = ["y" + (tag if len(pair) > 1 else ""), *(state + tag for state in state_names(case))]
            arguments = ["y" if layer else "x", *live, *initial]
            lines.append(f"{', '.join(targets)} = self.{tag[1:]}({', '.join(arguments)})")
        if len(pair) > 1:
            lines.append(f"y = torch.cat([y{pair[0].suffix}, y{pair[1].suffix}], 2)")
    return init, lines


def _decoder(case: Case, network: Network, source: _Given) -> tuple[list[str], list[str]]:
    tags = [scan.suffix for scan in network.scans]
    init = source.in_net([*(f"weight_p{tag}" for tag in tags), "weight_r"])
    init += [f"self.{scan.suffix[1:]} = Cell({source.for_cell(scan)})" for scan in network.scans]
    step, z = [], "o"
    for tag in tags:
        step += step_lines(case, f"self.{tag[1:]}", f"torch.mm({z}, self.weight_p{tag})", tag)
        z = "h" + tag
    readout = f"torch.mm(torch.cat([{z}, x[t]], 1), self.weight_r)"
    step.append(f"o = {readout}" if case.masking == "none" else f"o = torch.where(live[t], {readout}, o)")
    lines = [
        *(
            f"{name}{tag} = {_initial(case, name, index)}"
            for index, tag in enumerate(tags)
            for name in state_names(case)
        ),
        f"o = {_zeros(case, case.hidden_size)}",
        _EMPTY_LIST,
        "for t in range(x.size(0)):",
        *indented([*step, f"outputs += [{step_output(case, 'o')}]"]),
        "y = torch.stack(outputs)",
    ]
    return init, lines
