"""`Route`: what a built-in backend does with one case, as lines of a script."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from difftest.backends.catalogue import BUILT_IN, EXPORTER_LISTINGS
from difftest.backends.specs import split_via
from difftest.export.scripts.adapter_source import AdapterSource, names_in
from difftest.export.scripts.inlining import Inliner, StageEnded, known, variable
from difftest.export.scripts.known_values import KnownModel, Unknown
from difftest.export.scripts.layout import lines_of
from difftest.export.scripts.program import Brief, Program
from difftest.worker.second_opinion import CHECKER
from difftest.worker.validity import INVALID_GRAPH, check_graph

# What a script calls the parts of a `Model` that it builds.
_VARIABLES = {"module": "model", "onnx": "model", "keras": "model", "example_args": "example"}
_RESERVED = "model example feeds actual expected proto stored weights readings before"


@dataclass
class Route:
    conversion: list[str]  # from `model` and `example`. It ends with the stage that raises, if one does
    call: list[str]  # from `feeds` to `actual`
    reset: list[str] = field(default_factory=list)  # of the states between two calls
    definitions: list[str] = field(default_factory=list)  # which those need
    warm_up: list[str] = field(default_factory=list)
    imports: dict[str, str] = field(default_factory=dict)
    before_imports: list[str] = field(default_factory=list)

    def uses(self, name: str) -> bool:
        return name in names_in(ast.parse("\n".join([*self.conversion, *self.call])))

    def after(self, words: str, setup: list[str], later_inputs: list[list[str]]) -> Program:
        return Program(
            words,
            [*self.definitions, *setup],
            self.conversion,
            self.call,
            later_inputs=later_inputs,
            given="feeds.values()",
            imports=self.imports,
            before_imports=self.before_imports,
            warm_up=self.warm_up,
        )


def route_of(spec: str, brief: Brief, options: Mapping[str, Any]) -> Route | None:
    """None if it cannot be written without difftest."""
    backend, exporter = split_via(spec)
    source = AdapterSource()
    module, _, function = BUILT_IN[backend].adapter.partition(":")
    converting = f"run = {function}(model)"
    if exporter:
        first, _, declared = EXPORTER_LISTINGS[exporter].adapter.partition(":")
        source.read(first)
        export = ast.unparse(source.definitions[declared].value.args[0])  # type: ignore[attr-defined]
        converting = f"run = run_exported({function}, model, {export}(model))"
    source.read(check_graph.__module__)
    source.read(module)
    try:
        blocks = _inlined(source, converting, brief, options)
    except Unknown:
        return None
    warm_up = source.warm_ups.get(function) if brief.verdict.kind in ("timeout", "flood") else None
    statements = ast.Module([one for block in blocks for one in block], [])
    own = {one.name for one in ast.walk(statements) if isinstance(one, ast.FunctionDef)}
    definitions = source.needed_by([*(names_in(statements) - own), *filter(None, [warm_up])])
    if (names_in(definitions) | names_in(statements)) & source.from_difftest.keys():
        return None
    conversion, call, reset = map(lines_of, blocks)
    return Route(
        conversion,
        call,
        reset,
        lines_of(definitions.body),
        [f"{warm_up}()"] if warm_up else [],
        source.imports,
        [line for one in source.before_imports for line in lines_of(ast.parse(one).body)],
    )


def _inlined(
    source: AdapterSource, converting: str, brief: Brief, options: Mapping[str, Any]
) -> list[list[ast.stmt]]:
    """The conversion, the call and the reset."""
    model, fault = brief.model, brief.verdict.fault
    is_invalid = bool(fault and fault.exception == INVALID_GRAPH)
    last_stage = CHECKER if is_invalid else brief.ends_in_conversion and brief.verdict.failed_in
    given = KnownModel(
        brief.case, options, model.layers, model.dynamic_axes, brief.weights, brief.example, _VARIABLES
    )
    variables: dict[str, ast.expr] = {"model": known(given), "feeds": variable("feeds")}
    inliner = Inliner(source, brief.array, _RESERVED.split(), last_stage or "")
    conversion, call, reset = blocks = [list[ast.stmt]() for _ in range(3)]
    with contextlib.suppress(StageEnded):
        inliner.run(converting, variables, conversion)
        if not (brief.ends_in_conversion and conversion):
            inliner.run("actual = run(**feeds)", variables, call)
        if brief.case.stateful_with == "reset":
            inliner.run("run.reset()", variables, reset)
    inliner.without_unused(*blocks)
    return blocks
