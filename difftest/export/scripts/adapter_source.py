"""An adapter's definitions and imports, without difftest's decorators. Its files are read, never imported."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from pathlib import Path

from difftest.backends.adapter import Model
from difftest.backends.catalogue import find_module

_USES_DIFFTEST = re.compile(rb"^(import|from) difftest\b", re.MULTILINE)
REFUSAL = "NotImplementedError"  # in place of `difftest.Unsupported`


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


class AdapterSource:
    def __init__(self) -> None:
        self.definitions: dict[str, ast.stmt] = {}  # a statement that defines nothing stands under its text
        self.imports: dict[str, str] = {}
        self.before_imports: list[str] = []
        self.from_difftest: dict[str, str] = {"difftest": "difftest"}  # each name's module
        self.warm_ups: dict[str, str] = {}  # by function
        self.stages: dict[str, str] = {}
        self._seen: set[Path] = set()

    def read(self, module: str) -> None:
        """`module` is a name, or a file's path."""
        file = module if module.endswith(".py") else getattr(find_module(module), "origin", None)
        if file and Path(file).is_file():
            self._read_file(Path(file))

    def needed_by(self, roots: Iterable[str]) -> ast.Module:
        waiting, needed = list(roots), set()
        while waiting:
            if (name := waiting.pop()) in self.definitions and name not in needed:
                needed.add(name)
                waiting += names_in(self.definitions[name])
        return ast.Module([node for name, node in self.definitions.items() if name in needed], [])

    def _read_file(self, file: Path) -> None:
        if file in self._seen:
            return
        self._seen.add(file)
        tree = ast.parse(file.read_bytes())
        body = tree.body[ast.get_docstring(tree) is not None :]
        imports = [node for node in body if isinstance(node, (ast.Import, ast.ImportFrom))]
        for node in body:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._read_import(node, file)
            elif imports and node.lineno < imports[-1].lineno:
                self.before_imports += {ast.unparse(node)} - {*self.before_imports}
            else:
                self._read_decorators(node)
                self.definitions[_defined_name(node)] = _WithoutDifftest().visit(node)

    def _read_decorators(self, node: ast.stmt) -> None:
        for part in (one for call in getattr(node, "decorator_list", ()) for one in ast.walk(call)):
            match part:
                case ast.keyword("warm_up", value):
                    self.warm_ups[_defined_name(node)] = ast.unparse(value)
                case ast.Call(ast.Attribute(ast.Name("difftest"), "stage"), [ast.Constant(str(name))]):
                    self.stages[_defined_name(node)] = name

    def _read_import(self, node: ast.Import | ast.ImportFrom, file: Path) -> None:
        origin = node.module or "" if isinstance(node, ast.ImportFrom) else ""
        names = {alias.asname or alias.name.partition(".")[0]: alias for alias in node.names}
        # A neighbour that uses difftest is a shared stage. One that does not is the converter itself.
        neighbour = file.with_name(f"{origin.rpartition('.')[2]}.py")
        meant = neighbour.match(origin.replace(".", "/") + ".py") and neighbour.is_file()
        if origin != Model.__module__ and meant and _USES_DIFFTEST.search(neighbour.read_bytes()):
            self._read_file(neighbour)
        elif origin == "difftest.network.layouts":
            self.read(origin)
        elif origin.partition(".")[0] == "difftest":
            self.from_difftest |= dict.fromkeys(names, origin)
        elif origin != "__future__":
            for name, alias in names.items():
                line = f"{f'from {origin} ' if origin else ''}import {ast.unparse(alias)}"
                lines = [*self.imports.get(name, "").splitlines(), line]
                self.imports[name] = "\n".join(dict.fromkeys(lines))


class _WithoutDifftest(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = [one for one in node.decorator_list if "difftest" not in names_in(one)]
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_refusal = ast.unparse(node) == "difftest.Unsupported"
        return ast.Name(REFUSAL, ast.Load()) if is_refusal else self.generic_visit(node)


def _defined_name(node: ast.stmt) -> str:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return node.name
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return target.id if isinstance(target, ast.Name) else ast.unparse(node)
