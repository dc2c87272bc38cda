"""A script that holds the adapter's own functions as they are, with plain objects for `model` and `case`."""

from __future__ import annotations

import ast
import re
from pathlib import Path

from difftest.backends.adapter import Model
from difftest.backends.catalogue import find_module, locate
from difftest.case.sources import KERAS, PYTORCH
from difftest.export.scripts import from_keras, from_onnx
from difftest.export.scripts.program import Brief, Program, bound_dict, copies, literal
from difftest.network.pytorch import module_source
from difftest.network.terms import positions
from difftest.network.text import enclosed, indented

_USES_DIFFTEST = re.compile(rb"^(import|from) difftest\b", re.MULTILINE)


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def copied(spec: str, brief: Brief) -> Program | None:
    """None if the adapter cannot do without difftest. Its files are read, and never imported."""
    module, _, function = locate(spec).rpartition(":")
    file = module if module.endswith(".py") else getattr(find_module(module), "origin", None)
    reader = _Reader()
    if file and Path(file).is_file():
        reader.read(Path(file))
    if not isinstance(reader.definitions.get(function), ast.FunctionDef):
        return None
    warm_up = reader.warm_ups.get(function) if brief.verdict.kind in ("timeout", "flood") else None
    code = reader.needed_by([function, *filter(None, [warm_up])])
    if names_in(code) & reader.unavailable:
        return None
    case, source = brief.case, brief.declaration.source
    if source != PYTORCH and brief.judged_positions("y") is not None:
        return None
    count = len(positions(source, case))
    outputs = [f"actual[{index}]" for index in range(count)]
    first, *later = (bound_dict("inputs", one) for one in brief.feeds(source, copies(outputs)))
    setup = [*ast.unparse(code).splitlines(), "", *_stand_ins(brief, code), *first]
    call = ["actual = run(**inputs)"]
    if count == 1:
        call.append("actual = actual if isinstance(actual, (list, tuple)) else [actual]")
    program = Program(
        source,
        setup,
        {"": [f"run = {function}(model)"]},
        call,
        later_inputs=later,
        given="inputs.values()",
        imports=reader.imports,
        before_imports=reader.before_imports,
        warm_up=[f"{warm_up}()"] if warm_up else [],
    )
    return brief.expecting(program, source, outputs)


def _stand_ins(brief: Brief, code: ast.Module) -> list[str]:
    """With just the attributes that the code names."""
    case, model = brief.case, brief.model
    used = sorted({node.attr for node in ast.walk(code) if isinstance(node, ast.Attribute)})
    values = {name: getattr(case, name) for name in used if hasattr(case, name)}
    fields = [f"{name}={literal(value)}" for name, value in values.items() if not callable(value)]
    lines = enclosed("case = SimpleNamespace(", fields, ")")
    parts = {name: literal(getattr(model, name)) for name in ("options", "layers", "dynamic_axes")}
    parts |= {"case": "case", "weights": "weights", "example_inputs": "example"}
    parts["example_args"] = "tuple(map(torch.tensor, example.values()))"
    parts["module"] = "Net(weights).eval().requires_grad_(False)"
    if (source := brief.declaration.source) != PYTORCH:
        parts[source] = "build_model()"
        built = (
            from_keras.model_lines(brief) if source == KERAS else from_onnx.model_lines(brief, brief.graph)
        )
        lines += ["", "def build_model():", *indented([*built, "return model"]), ""]
        used = [name for name in used if name != "module"]
    if "module" in used:
        lines += ["", *module_source(case).splitlines(), ""]
    if {"module", "weights"} & {*used}:
        lines += brief.arrays("weights", brief.weights)
    if {"example_inputs", "example_args"} & {*used}:
        lines += brief.arrays("example", model.example_inputs)
    return lines + enclosed(
        "model = SimpleNamespace(", [f"{name}={parts[name]}" for name in used if name in parts], ")"
    )


class _WithoutDifftest(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = [one for one in node.decorator_list if "difftest" not in names_in(one)]
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        refusal = ast.unparse(node) == "difftest.Unsupported"
        return ast.Name("NotImplementedError", ast.Load()) if refusal else self.generic_visit(node)


class _Reader:
    def __init__(self) -> None:
        self.definitions: dict[str, ast.stmt] = {}  # a statement that defines nothing stands under its text
        self.imports: dict[str, str] = {}
        self.before_imports: list[str] = []
        self.unavailable = {"difftest"}
        self.warm_ups: dict[str, str] = {}
        self._seen: set[Path] = set()

    def read(self, file: Path) -> None:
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
                for keyword in (
                    one for call in getattr(node, "decorator_list", ()) for one in ast.walk(call)
                ):
                    if isinstance(keyword, ast.keyword) and keyword.arg == "warm_up":
                        self.warm_ups[_defined_name(node)] = ast.unparse(keyword.value)
                self.definitions[_defined_name(node)] = _WithoutDifftest().visit(node)

    def needed_by(self, roots: list[str]) -> ast.Module:
        waiting, needed = [*roots, *(name for name in self.definitions if not name.isidentifier())], set()
        while waiting:
            if (name := waiting.pop()) in self.definitions and name not in needed:
                needed.add(name)
                waiting += names_in(self.definitions[name])
        return ast.Module([node for name, node in self.definitions.items() if name in needed], [])

    def _read_import(self, node: ast.Import | ast.ImportFrom, file: Path) -> None:
        origin = node.module or "" if isinstance(node, ast.ImportFrom) else ""
        names = {alias.asname or alias.name.partition(".")[0]: alias for alias in node.names}
        # A neighbour that uses difftest is a shared stage. One that does not is the converter itself.
        neighbour = file.with_name(f"{origin.rpartition('.')[2]}.py")
        meant = neighbour.match(origin.replace(".", "/") + ".py") and neighbour.is_file()
        if origin != Model.__module__ and meant and _USES_DIFFTEST.search(neighbour.read_bytes()):
            self.read(neighbour)
        elif origin == "difftest.network.layouts" and (found := find_module(origin)):
            self.read(Path(str(found.origin)))
        elif origin.partition(".")[0] == "difftest":
            self.unavailable |= set(names)
        elif origin != "__future__":
            for name, alias in names.items():
                line = f"{f'from {origin} ' if origin else ''}import {ast.unparse(alias)}"
                self.imports[name] = "\n".join(
                    dict.fromkeys([*self.imports.get(name, "").splitlines(), line])
                )


def _defined_name(node: ast.stmt) -> str:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return node.name
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return target.id if isinstance(target, ast.Name) else ast.unparse(node)
