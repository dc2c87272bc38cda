"""The scripts that may show a finding without difftest, the shortest and plainest first."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from difftest.backends.adapter import Declaration
from difftest.backends.catalogue import BUILT_IN, listing_of
from difftest.backends.specs import split_via
from difftest.backends.stages import KERAS_MODEL
from difftest.case import Case, changed_fields
from difftest.case.axes import SIZE_NAMES
from difftest.case.hashed import Arrays
from difftest.case.sources import KERAS, ONNX, PYTORCH
from difftest.export.scripts import from_keras, from_onnx, from_pytorch
from difftest.export.scripts.copied import copied
from difftest.export.scripts.program import Brief, Program, Writer
from difftest.export.scripts.route import Route, route_of
from difftest.export.scripts.wrapping import Script, checks, wrapped
from difftest.findings.blame import owner_at_fault
from difftest.findings.finding import Finding
from difftest.runtime.target import Limits

Setting = Callable[[Route, Brief], Program | None]  # puts the model and its inputs before a route
_SETTINGS: dict[str, Setting] = {
    PYTORCH: from_pytorch.around_module,
    ONNX: from_onnx.whole_graph,
    KERAS: from_keras.around_model,
}
_LINEAR: dict[str, Setting] = {
    PYTORCH: partial(from_pytorch.around_module, has_layer=False),
    KERAS: partial(from_keras.around_model, has_layer=False),
}
# Only a bug that needs nothing else may do without the recurrent layer.
_BESIDE_THE_LAYER = {
    *SIZE_NAMES,
    "traced_at",
    "dtype",
    "layout",
    "front",
    "head",
    "activations",
    "activation_place",
    "options",
    "seed",
} - {"layers"}
# By stage: the backend that shows its fault with its own project's tools, without the rest of the route.
_SHORTCUTS = {
    "TorchScript": "torchscript",
    "torch.export": "torch-export",
    "torch.onnx.export": "onnxruntime",
    "torch.onnx.export(dynamo=True)": "onnxruntime-dynamo",
    "ONNX Script": "onnxruntime-dynamo",
    KERAS_MODEL: "keras",
    "Keras ONNX export": "keras-to-onnx",
}
# By the stage that is blamed though the graph is right.
_RUNTIMES = {
    "onnx.reference": "onnx-to-reference",
    "ONNX Runtime": "onnx-to-onnxruntime",
    "openvino.convert_model": "onnx-to-openvino",
    "OpenVINO": "onnx-to-openvino",
}
# What those backends read, and the finding's own may not have.
_PLAIN_OPTIONS = {"scripted": False, "opset": 20, "dynamo": False, "optimize": True}
_DIRECTLY = {"graph": False, "signature": False, "predict": False}
# By source: a case that may show the bug in fewer lines.
_BRIEFER: dict[str, Callable[[Case], Case | None]] = {
    PYTORCH: from_pytorch.as_one_step,
    ONNX: lambda case: dataclasses.replace(case, bias=False),
}
_GRAPH_STAGES = {"torch.onnx.export", "ONNX Script"}


class Candidate(NamedTuple):
    script: Script
    control: Script | None  # the same for the nearest passing case. If that fails, the script cries wolf


def candidates(
    finding: Finding, spec: str, declaration: Declaration, limits: Limits, graph: Callable[[], bytes | None]
) -> Iterator[Candidate]:
    """`graph` gives the ONNX graph that the route makes of the finding's case."""
    write = partial(script_by, finding=finding, declaration=declaration, limits=limits)
    passing, seen = finding.nearest_passing, set()
    for writer, exact, variation in _ways(finding, spec, declaration, graph):
        case = variation(finding.case)
        if case and (script := write(writer, exact, case=case)) and script.source not in seen:
            seen.add(script.source)
            # Its own numbers were judged already, and an error has its signature.
            other = None if exact or finding.verdict.fault or not passing else variation(passing) or passing
            yield Candidate(script, write(writer, exact, case=other) if other else None)


def inlined(
    spec: str, brief: Brief, setting: Setting | None = None, options: Mapping[str, object] = {}
) -> Program | None:
    """The script of a built-in route. `options` replace the case's."""
    route = route_of(spec, brief, {**_PLAIN_OPTIONS, **brief.options, **options})
    return (setting or _SETTINGS[brief.declaration.source])(route, brief) if route else None


def one_node(runtime: str, brief: Brief) -> Program | None:
    node = from_onnx.as_one_node(brief)
    return inlined(runtime, node) if node else None


def _as_if_linear(case: Case) -> Case | None:
    is_plain = changed_fields(case).keys() <= _BESIDE_THE_LAYER and case.head != "final_states"
    return dataclasses.replace(case, returns="sequence") if is_plain else None


def _route_writer(spec: str) -> Writer | None:
    return partial(inlined, spec) if split_via(spec)[0] in BUILT_IN else None


def _shortcut(stage: str, finding: Finding) -> Writer | None:
    if not (backend := _SHORTCUTS.get(stage)):
        return None
    if stage == KERAS_MODEL:
        is_on_its_own_engine = finding.adapter in ("keras-jax", "keras-torch")
        return partial(inlined, finding.adapter if is_on_its_own_engine else backend, options=_DIRECTLY)
    if {**finding.options, **finding.case.options}.get("dynamo"):  # with an opset of its choice
        backend = "onnxruntime"
    return partial(inlined, backend)


def surest(finding: Finding, declaration: Declaration, limits: Limits) -> Script | None:
    """For a listed backend, where no script can be tried: the whole route, with the case's own numbers."""
    if not (declaration.standalone and listing_of(finding.adapter)):
        return None  # a store may come from elsewhere, so no file that it names is read
    return next(with_exact_numbers(finding, finding.adapter, declaration, limits), None)


def with_exact_numbers(
    finding: Finding, spec: str, declaration: Declaration, limits: Limits, case: Case | None = None
) -> Iterator[Script]:
    """Of the whole route."""
    writers = [_route_writer(spec), partial(copied, spec) if declaration.standalone else None]
    return filter(None, (script_by(one, True, finding, declaration, limits, case) for one in writers if one))


def runtime_at_fault(finding: Finding) -> str | None:
    """The backend of that runtime, for an ONNX graph that is not itself to blame."""
    blame = finding.blame
    return _RUNTIMES.get(blame.stage) if blame and _GRAPH_STAGES & {*finding.verdict.route} else None


class _Way(NamedTuple):
    writer: Writer
    exact: bool
    variation: Callable[[Case], Case | None] = lambda case: case  # which may show the bug more briefly


def _ways(
    finding: Finding, spec: str, declaration: Declaration, graph: Callable[[], bytes | None]
) -> Iterator[_Way]:
    blame, route = finding.blame, _route_writer(spec)
    # Who names the exporter wants to see that it writes such a graph.
    if route and (runtime := runtime_at_fault(finding)) and not split_via(spec)[1]:
        yield from (_Way(partial(one_node, runtime), exact) for exact in (False, True))
        if not finding.sequence and (made := graph()):
            yield _Way(
                partial(inlined, runtime, setting=partial(from_onnx.attached, made), options=_PLAIN_OPTIONS),
                True,
            )
    elsewhere = blame and owner_at_fault(finding) and (blame.wrong_model or not route)
    for writer in filter(None, (_shortcut(blame.stage, finding) if blame and elsewhere else None, route)):
        if (linear := _LINEAR.get(declaration.source)) and not finding.signature.variant:
            yield _Way(partial(writer, setting=linear), False, _as_if_linear)  # type: ignore[call-arg]
        if variation := _BRIEFER.get(declaration.source):
            yield _Way(writer, False, variation)
        yield from (_Way(writer, exact) for exact in (False, True))
    if declaration.standalone:
        yield _Way(partial(copied, spec), True)


def script_by(
    writer: Writer,
    exact: bool,
    finding: Finding,
    declaration: Declaration,
    limits: Limits,
    case: Case | None = None,
) -> Script | None:
    """With a `case`, that stands in for the finding's own."""
    stored: Arrays = {}
    case, verdict = case or finding.case, finding.verdict
    verdict = dataclasses.replace(
        verdict, mismatches=tuple(one for one in verdict.mismatches if one.output in (*case.output_names, ""))
    )
    whole_run = dataclasses.replace(verdict, stage="run")

    def brief(one: Case) -> Brief:
        explicit = dataclasses.replace(one, options={**finding.options, **one.options})
        return Brief(explicit, verdict if one == case else whole_run, declaration, exact, stored)

    own = brief(case)
    if not (program := writer(own)) or not (checked := checks(own, program)):
        return None
    earlier = {one: program if one == case else writer(brief(one)) for one in set(finding.sequence)}
    before = [found for one in finding.sequence if (found := earlier[one])]
    if len(before) < len(finding.sequence):
        return None
    return wrapped(finding, program, before, *checked, limits, stored=stored)
