"""TorchScript for a `forward` that takes its initial states as a list of (h, c) tuples.

It belongs to a module that holds the case's `Net` as `self.net`.
"""

from difftest.case import Case
from difftest.network.description import Network
from difftest.network.pytorch.stepped import prologue, step_lines, step_output, time_loop
from difftest.network.text import indented


def unpacking_source(case: Case) -> str:
    """Unpacks the list at once, and returns what `Net` returns."""
    tags = [scan.suffix for scan in Network(case).scans]
    stacks = (f"torch.stack([{', '.join(state + tag for tag in tags)}])" for state in "hc")
    lines = [f"h{tag}, c{tag} = states[{index}]" for index, tag in enumerate(tags)]
    return _forward(case, [*lines, f"return self.net({', '.join([*case.input_names[:-2], *stacks])})"])


def carrying_source(case: Case) -> str:
    """Carries each tuple through its loop, as PyTorch's custom LSTMs do. Returns `y` and the final tuples.

    The states have a batch axis in every layout.
    """
    network, lines = Network(case), prologue(case)
    for layer in network.layers:
        for tag, backward, _, row, _ in layer:
            output = step_output(case, "h")
            step = [
                f"h, c = state{tag}",
                *step_lines(case, f"self.net.{tag[1:]}.cell", "x[t]"),
                f"state{tag} = (h, c)",
                f"y{tag} = [{output}] + y{tag}" if backward else f"y{tag} += [{output}]",
            ]
            lines += [
                f"state{tag} = states[{row}]",
                f"y{tag} = torch.jit.annotate(List[Tensor], [])",
                *time_loop(backward),
                *indented(step),
            ]
        sequences = [f"torch.stack(y{scan.suffix})" for scan in layer]
        lines.append(
            f"x = torch.cat([{', '.join(sequences)}], 2)" if sequences[1:] else f"x = {sequences[0]}"
        )
    y = {"time_major": "x", "batch_first": "x.transpose(0, 1)", "unbatched": "x.squeeze(1)"}[case.layout]
    return _forward(
        case, [*lines, f"return {y}, ({''.join(f'state{scan.suffix}, ' for scan in network.scans)})"]
    )


def _forward(case: Case, lines: list[str]) -> str:
    head = f"def forward(self, {', '.join(case.input_names[:-2])}, states: List[Tuple[Tensor, Tensor]]):"
    return "\n".join([head, *indented(lines)]) + "\n"
