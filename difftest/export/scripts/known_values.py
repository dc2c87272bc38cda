"""The parts of a built-in adapter that follow from the case alone, and so become plain values in a script."""

from __future__ import annotations

import ast
import builtins
import copy
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.export.scripts.adapter_source import AdapterSource, names_in

_PURE_BUILTINS = "all any bool dict enumerate int len list map max min range reversed str sum tuple zip"
_SCALARS = (bool, int, float, str, type(None))


class Unknown(Exception):
    """It has no value until the script runs, or none that can be written out."""


@dataclass(frozen=True)
class KnownModel:
    """A `Model`, without what only a converter's library can build. The script has `variables` for those."""

    case: Case
    options: Mapping[str, Any]
    layers: list[dict[str, bool]]
    dynamic_axes: Mapping[str, Mapping[int, str]]
    weights: Arrays
    example_inputs: Arrays
    variables: Mapping[str, str] = field(default_factory=dict)


def free_names(node: ast.AST) -> set[str]:
    bound = {one.arg for one in ast.walk(node) if isinstance(one, ast.arg)}
    return names_in(node) - bound - stored_names(node)


def stored_names(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)}


class Evaluator:
    """It knows NumPy, difftest's own builders, and those of the adapter's definitions that use no more."""

    def __init__(self, source: AdapterSource) -> None:
        self._pure = {name: getattr(builtins, name) for name in _PURE_BUILTINS.split()} | {"np": np}
        for name, module in source.from_difftest.items():
            if module.startswith("difftest.network"):
                self._pure[name] = getattr(importlib.import_module(module), name)
        self._pure["Any"] = Any
        waiting = {name: node for name, node in source.definitions.items() if name.isidentifier()}
        while ready := [name for name, node in waiting.items() if free_names(node) <= self._pure.keys()]:
            tree = ast.Module([copy.deepcopy(waiting.pop(name)) for name in ready], [])
            exec(compile(ast.fix_missing_locations(tree), "adapter", "exec"), self._pure)

    def value(self, node: ast.expr, variables: Mapping[str, ast.expr]) -> Any:
        """A variable is known if it stands for a `Constant`. Raises Unknown."""
        names = dict(self._pure)
        for name in free_names(node):
            if isinstance(known := variables.get(name), ast.Constant):
                names[name] = known.value
            elif known or name not in names:
                raise Unknown(name)
        if isinstance(node, (ast.Starred, ast.NamedExpr)):
            raise Unknown
        try:
            return eval(compile(ast.fix_missing_locations(ast.Expression(node)), "adapter", "eval"), names)
        except AttributeError as error:  # such as `model.onnx`
            raise Unknown from error


def can_be_written(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(can_be_written, value.items()))
    if isinstance(value, (list, tuple)):
        return all(map(can_be_written, value))
    return isinstance(value, (*_SCALARS, range, np.ndarray))


def written(value: Any, array: Callable[[Array], str]) -> ast.expr:
    """Raises Unknown."""
    if isinstance(value, str) and value.count("\n") > 1:
        lines = value.split("\n")
        return ast.parse(f'"\\n".join({lines!r})', mode="eval").body
    if isinstance(value, _SCALARS):
        return ast.Constant(value)
    if isinstance(value, dict):
        return ast.Dict(
            [written(one, array) for one in value], [written(one, array) for one in value.values()]
        )
    if isinstance(value, (list, tuple)):
        return (ast.List if isinstance(value, list) else ast.Tuple)([written(one, array) for one in value])
    if isinstance(value, (range, np.ndarray)):
        return ast.parse(repr(value) if isinstance(value, range) else array(value), mode="eval").body
    raise Unknown(type(value).__name__)
