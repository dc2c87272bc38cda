"""A script that holds the adapter's own functions as they are, with plain objects for `model` and `case`."""

from __future__ import annotations

import ast

from difftest.backends.catalogue import locate
from difftest.case.sources import KERAS, PYTORCH
from difftest.export.scripts import from_keras, from_onnx
from difftest.export.scripts.adapter_source import AdapterSource, names_in
from difftest.export.scripts.program import Brief, Program, bound_dict, copies, literal
from difftest.network.pytorch import module_source
from difftest.network.terms import positions
from difftest.network.text import enclosed, indented


def copied(spec: str, brief: Brief) -> Program | None:
    """None if the adapter cannot do without difftest."""
    module, _, function = locate(spec).rpartition(":")
    reader = AdapterSource()
    reader.read(module)
    if not isinstance(reader.definitions.get(function), ast.FunctionDef):
        return None
    warm_up = reader.warm_ups.get(function) if brief.verdict.kind in ("timeout", "flood") else None
    on_import = (name for name in reader.definitions if not name.isidentifier())
    code = reader.needed_by([function, *filter(None, [warm_up]), *on_import])
    if names_in(code) & reader.from_difftest.keys():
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
        [f"run = {function}(model)"],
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
