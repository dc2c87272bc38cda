"""Laying out generated source."""

from collections.abc import Sequence


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def module_class(
    name: str, parameters: str, init: Sequence[str], arguments: Sequence[str], forward: Sequence[str]
) -> str:
    body = [
        f"def __init__(self{parameters and f', {parameters}'}):",
        *indented(["super().__init__()", *init]),
        "",
        f"def forward(self, {', '.join(arguments)}):",
        *indented(forward),
    ]
    return "\n".join([f"class {name}(torch.nn.Module):", *indented(body)]) + "\n"


def return_tuple(values: Sequence[str]) -> str:
    return f"return ({values[0]},)" if len(values) == 1 else f"return {', '.join(values)}"
