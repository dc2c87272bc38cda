"""Write docs/features.md from what each built-in backend declares."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from difftest import backends
from difftest.backends.adapter import Declaration
from difftest.backends.catalogue import BUILT_IN
from difftest.campaign.session import Session
from difftest.case.axes import AXES, SIZE_NAMES
from difftest.case.conditions import one_of
from difftest.case.kinds import Choice, show
from difftest.case.remaining import has_cases
from difftest.case.sources import BEYOND_PYTORCH
from difftest.case.space import Space, expressible
from difftest.export.scripts.adapter_source import names_in
from difftest.settings import Settings

PAGE = Path(__file__).parent.parent / "docs/features.md"
_TABLES = {
    "Networks": ("cell", "form", "direction", "layers", "projection", "bias"),
    "Inputs and outputs": (
        "layout",
        "masking",
        "short_rows",
        "initial_state",
        "returns",
        "dtype",
        "dynamic_steps",
        "dynamic_batch",
        "padding_value",
        "idle_setting",
    ),
    "The graph around the layer": ("front", "head", "wiring", "from_batch_one", "precision"),
}
_FOREIGN = [name for name in AXES if name in BEYOND_PYTORCH]
_INTRODUCTION = """\
# Backends by feature

<!-- Written by `./dev pages` from the backends' declarations. -->

What difftest [generates](cases.md) for each built-in backend. A feature of the layer is left out only if the
converter documents it as unsupported or cleanly refuses it. A feature that it gets wrong stays in:
those are the [known bugs](../reports/README.md).
For a boolean axis, *yes* means that both values are tested. *All* means all that the source can express.
Each backend also gets the [standard values](cases.md#axes-of-onnx-and-keras) of its source's own axes,
but for those that the last table names.
The [graph around the layer](deployment.md#the-graph-around-the-layer)
is untested where its table says so. All get the same [calls, sizes and data](deployment.md)."""


def _cell(declaration: Declaration, name: str) -> str:
    axis, values = AXES[name], declaration.space.values(name)
    if name in SIZE_NAMES:
        limited = any(condition.axis == name for condition in declaration.space.conditions)
        return ", ".join(map(show, values)) if limited else "any"
    assert isinstance(axis, Choice)
    values = [value for value in values if has_cases(declaration.space.narrowed([one_of(name, [value])]))]
    if isinstance(axis.default, bool):
        return "yes" if len(values) > 1 else "no"
    return (
        "all"
        if values == expressible(declaration.source).values(name) and values[1:]
        else ", ".join(map(show, values))
    )


def _refusals(declaration: Declaration) -> Iterator[str]:
    """The declared reasons, and those with which the adapter, or anything that it calls, declines a case."""
    yield from (refusal.reason for refusal in declaration.refusals if refusal.reason)
    own_module, _, adapter = BUILT_IN[declaration.name].adapter.rpartition(".")[2].partition(":")
    # Its own file last, since every file may call its adapter `convert`.
    files = sorted(Path(backends.__file__).parent.glob("*.py"), key=lambda path: path.stem == own_module)
    functions = {
        node.name: node
        for path in files
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.FunctionDef)
    }
    waiting = [adapter]
    while waiting:
        if function := functions.pop(waiting.pop(0), None):
            waiting += sorted(names_in(function))
            for node in ast.walk(function):
                if isinstance(node, ast.Call) and ast.unparse(node.func) == "difftest.Unsupported":
                    reason = node.args[0]
                    fixed = isinstance(reason, ast.Constant)
                    yield ast.literal_eval(reason) if fixed else "an operator that it reports as unsupported"


def _departures(declaration: Declaration) -> str:
    standard, own = Space.supporting({}, source=declaration.source), declaration.space
    names = (name for name in _FOREIGN if own.values(name) != standard.values(name))
    return "; ".join(f"`{name}`: {', '.join(map(show, own.values(name)))}" for name in names)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def rows(declaration: Declaration) -> list[str]:
    """One backend's row in each table of the page."""
    name = f"`{declaration.name}`"
    options = "; ".join(
        f"`{option}`: {', '.join(map(show, values))}" for option, values in declaration.space.options.items()
    )
    return [
        *(_row(name, *(_cell(declaration, axis) for axis in axes)) for axes in _TABLES.values()),
        _row(name, options, declaration.padding, "; ".join(dict.fromkeys(_refusals(declaration)))),
        _row(name, declaration.source, _departures(declaration)),
    ]


def _declaration(backend: str) -> Declaration:
    with Session(Settings(), print).started(backend) as runner:
        return runner.declaration


def main() -> None:
    headings = {title: [f"`{axis}`" for axis in axes] for title, axes in _TABLES.items()}
    headings["Options and declined combinations"] = ["options", "padding", "declines a case because"]
    headings["Sources"] = ["source", "where it differs from the source's standard values"]
    tables = zip(*(rows(_declaration(backend)) for backend in BUILT_IN), strict=True)
    parts = [_INTRODUCTION]
    for (title, columns), lines in zip(headings.items(), tables, strict=True):
        head = [_row("backend", *columns), _row(*["---"] * (1 + len(columns)))]
        parts += [f"## {title}", "\n".join([*head, *lines])]
    PAGE.write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
