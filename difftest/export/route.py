"""A backend as stand-alone source for one case, read from its files without importing them."""

from __future__ import annotations

import ast
import importlib.util
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from difftest.backends.adapter import Model
from difftest.backends.catalogue import find_module, locate
from difftest.case import Case
from difftest.errors import DifftestError
from difftest.export.specialize import STATIC_NAMES, specialize

_USES_DIFFTEST = re.compile(rb"^(import|from) difftest\b", re.MULTILINE)


class NotStandalone(DifftestError):
    """The source breaks a rule of stand-alone scripts."""


@dataclass
class Route:
    prelude: list[str] = field(default_factory=list)  # statements that must precede the imports
    imports: dict[str, str] = field(default_factory=dict)  # by the name that each binds
    code: str = ""
    function: str = ""
    warm_up: str | None = None


def route_source(spec: str, case: Case, option_defaults: dict[str, Any], with_warm_up: bool) -> Route:
    module, _, function = locate(spec).rpartition(":")
    file = module if module.endswith(".py") else getattr(find_module(module), "origin", None)
    reader = _Reader()
    if file:
        reader.read(Path(file))
    if not reader.definitions.get(function, "").startswith("def "):
        raise NotStandalone(f"{spec} is no function at the top level of a file that can be found from here.")
    route = reader.route
    route.function = function
    route.warm_up = reader.warm_ups.get(function) if with_warm_up else None
    scope = {**reader.helpers, "model": Model(case, option_defaults), "case": case}
    pieces = {name: specialize(source, scope) for name, source in reader.definitions.items()}
    pieces = _without_empty_functions(pieces)
    needed = _reachable(pieces, [function, *filter(None, [route.warm_up]), *reader.effects])
    route.code = "\n\n".join(source for name, source in pieces.items() if name in needed)
    if left := names_in(route.code) & {*STATIC_NAMES, "difftest", *reader.helpers}:
        raise NotStandalone(f"The source of {spec} uses {', '.join(left)} in a way that a script cannot.")
    return route


def names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _reachable(pieces: dict[str, str], roots: list[str]) -> set[str]:
    needed: set[str] = set()
    while roots:
        if (name := roots.pop()) in pieces and name not in needed:
            needed.add(name)
            roots += names_in(pieces[name])
    return needed


def _without_empty_functions(pieces: dict[str, str]) -> dict[str, str]:
    """Drop the calls of functions that have nothing left to do for this case."""
    for name in pieces:
        (node,) = ast.parse(pieces[name]).body
        if isinstance(node, ast.FunctionDef) and all(
            isinstance(statement, ast.Pass) or ast.unparse(statement).startswith(("'", '"'))
            for statement in node.body
        ):
            call = re.compile(rf"^( +){name}\(\)$", re.MULTILINE)
            if any(map(call.search, pieces.values())):
                return _without_empty_functions(
                    {key: specialize(call.sub(r"\1pass", source), {}) for key, source in pieces.items()}
                )
    return pieces


class _Reader:
    def __init__(self) -> None:
        self.route = Route()
        self.definitions: dict[str, str] = {}
        self.effects: list[str] = []  # the keys of top-level statements that define nothing
        self.helpers: dict[str, Any] = {}
        self.warm_ups: dict[str, str] = {}
        self._seen: set[Path] = set()

    def read(self, file: Path) -> None:
        if file in self._seen:
            return
        self._seen.add(file)
        source = importlib.util.decode_source(file.read_bytes())
        lines, tree = source.splitlines(keepends=True), ast.parse(source)
        body = tree.body[ast.get_docstring(tree) is not None :]
        last_import = max(node.lineno for node in body if isinstance(node, (ast.Import, ast.ImportFrom)))
        for node in body:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._read_import(node, file)
                continue
            first = node.lineno
            decorators = getattr(node, "decorator_list", [])
            if decorators and not self._is_adapter(node):
                first = decorators[0].lineno
            while not decorators and lines[first - 2].startswith("#"):
                first -= 1
            text = "".join(lines[first - 1 : node.end_lineno])
            if node.lineno < last_import:
                text = re.sub(r" *# type: ignore.*", "", text.rstrip())
                self.route.prelude += [] if text in self.route.prelude else [text]
            elif name := _defined_name(node):
                self.definitions[name] = text
            else:
                self.definitions[text] = text
                self.effects.append(text)

    def _is_adapter(self, node: Any) -> bool:
        decorator = node.decorator_list[0]
        if not ast.unparse(decorator).startswith("difftest.backend"):
            return False
        for keyword in getattr(decorator, "keywords", ()):
            if keyword.arg == "warm_up":
                self.warm_ups[node.name] = ast.unparse(keyword.value)
        return True

    def _read_import(self, node: ast.Import | ast.ImportFrom, file: Path) -> None:
        origin = node.module or "" if isinstance(node, ast.ImportFrom) else ""
        # A neighbour that uses difftest is a shared stage. One that does not is the converter itself.
        neighbour = file.with_name(f"{origin.rpartition('.')[2]}.py")
        meant = origin != Model.__module__ and neighbour.match(origin.replace(".", "/") + ".py")
        is_stage = meant and neighbour.is_file() and _USES_DIFFTEST.search(neighbour.read_bytes())
        for alias in node.names:
            bound = alias.asname or alias.name
            if is_stage:
                self.read(neighbour)
            elif origin.startswith("difftest"):
                self.helpers[bound] = getattr(importlib.import_module(origin), alias.name)
            elif origin != "__future__" and alias.name != "difftest":
                self.route.imports[bound] = (
                    f"{f'from {origin} ' if origin else ''}import {ast.unparse(alias)}"
                )


def _defined_name(node: ast.stmt) -> str | None:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return node.name
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return target.id if isinstance(target, ast.Name) else None
