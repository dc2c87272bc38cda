"""Laying out generated source."""

from collections.abc import Sequence

WIDTH = 105


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def enclosed(start: str, items: list[str], end: str) -> list[str]:
    """On one line if they fit."""
    joined = ", ".join(items)
    if len(start + joined + end) <= WIDTH:
        return [start + joined + end]
    inner = [joined] if len(joined) + 4 <= WIDTH and start.endswith("(") and items[1:] else items
    return [start, *(f"    {item}," for item in inner), end.lstrip(",")]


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


def torch_dtype(dtype: str) -> str:
    """As one more argument, unless it is the default."""
    return "" if dtype == "float32" else f", dtype=torch.{dtype}"


def return_tuple(values: Sequence[str]) -> str:
    return f"return ({values[0]},)" if len(values) == 1 else f"return {', '.join(values)}"
