"""The scripts that may show a finding without difftest, the shortest and plainest first."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from difftest.backends.adapter import Declaration
from difftest.backends.catalogue import listing_of
from difftest.backends.specs import split_via
from difftest.case import Case
from difftest.case.hashed import Arrays
from difftest.export.scripts import from_keras, from_onnx, from_pytorch, from_returnn, on_device
from difftest.export.scripts.copied import copied
from difftest.export.scripts.program import Brief, Writer
from difftest.export.scripts.torch_module import as_one_step
from difftest.export.scripts.wrapping import Script, checks, wrapped
from difftest.findings.blame import owner_at_fault
from difftest.findings.finding import Finding
from difftest.runtime.target import Limits

# By backend. One without an entry gets a copy of its adapter.
ROUTES: dict[str, Writer] = {
    "torch": from_pytorch.eager,
    "torchscript": from_pytorch.torchscript,
    "torch-export": from_pytorch.export,
    "torch-compile": from_pytorch.compiled,
    "onnxruntime": from_pytorch.onnxruntime,
    "onnxruntime-dynamo": from_pytorch.dynamo,
    "onnx-reference": from_pytorch.onnx_reference,
    "tvm": from_pytorch.relax,
    "tvm-direct": from_pytorch.relax_direct,
    "tvm-relay": from_pytorch.relay,
    "pytorch-to-returnn": from_pytorch.to_returnn,
    "pytorch-to-ncnn": on_device.ncnn,
    "pytorch-to-executorch": on_device.executorch,
    "pytorch-to-litert": on_device.litert,
    "returnn": from_returnn.native,
    "returnn-subnet": from_returnn.subnetwork,
    "returnn-frontend": from_returnn.frontend,
    "keras": from_keras.called,
    "keras-unrolled": from_keras.as_built,
    "keras-xla": from_keras.xla,
    "tflite": from_keras.tflite,
    "tflite-int8": from_keras.tflite,
    "torch-int8": from_pytorch.quantized,
    "openvino": from_pytorch.openvino,
    "openvino-onnx": from_pytorch.openvino_onnx,
    **{name: partial(from_onnx.whole_graph, runtime) for name, runtime in from_onnx.RUNTIMES.items()},
    "keras-jax": from_keras.called,
    "keras-torch": from_keras.called,
    "keras-to-onnx": from_keras.to_onnx,
}
# By stage: its own project's way to show its fault, without the rest of the route.
_SHORTCUTS: dict[str, Writer] = {
    "TorchScript": from_pytorch.torchscript,
    "torch.export": from_pytorch.export,
    "torch.onnx.export": from_pytorch.onnxruntime,
    "torch.onnx.export(dynamo=True)": from_pytorch.dynamo,
    "ONNX Script": from_pytorch.dynamo,
    "Keras": from_keras.as_built,
    "Keras ONNX export": from_keras.to_onnx,
}
# By the stage that is blamed though the graph is right.
_RUNTIMES: dict[str, from_onnx.Runtime] = {
    "onnx.reference": from_onnx.on_reference,
    "ONNX Runtime": from_onnx.on_onnxruntime,
    "openvino.convert_model": from_onnx.on_openvino,
    "OpenVINO": from_onnx.on_openvino,
}
# By the writer's source.
_BRIEFER: dict[str, Callable[[Case], Case | None]] = {
    from_pytorch.__name__: as_one_step,
    on_device.__name__: as_one_step,
    from_onnx.__name__: lambda case: dataclasses.replace(case, bias=False),
    from_returnn.__name__: lambda case: dataclasses.replace(case, layout="batch_first"),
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
    for writer, exact, variation in _ways(finding, spec, declaration.standalone, graph):
        case = variation(finding.case)
        if case and (script := write(writer, exact, case=case)) and script.source not in seen:
            seen.add(script.source)
            # Its own numbers were judged already, and an error has its signature.
            other = None if exact or finding.verdict.fault or not passing else variation(passing) or passing
            yield Candidate(script, write(writer, exact, case=other) if other else None)


def _route_writer(spec: str) -> Writer | None:
    own, exporter = split_via(spec)
    if not (exporter and (runtime := from_onnx.RUNTIMES.get(own))):
        return ROUTES.get(spec)
    if exporter == "tf2onnx":
        return partial(from_keras.to_onnx, runtime=runtime)
    return partial(from_pytorch.via, exporter, runtime)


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


def runtime_at_fault(finding: Finding) -> from_onnx.Runtime | None:
    """For an ONNX graph that is not itself to blame."""
    blame = finding.blame
    return _RUNTIMES.get(blame.stage) if blame and _GRAPH_STAGES & {*finding.verdict.route} else None


class _Way(NamedTuple):
    writer: Writer
    exact: bool
    variation: Callable[[Case], Case | None] = lambda case: case  # which may show the bug more briefly


def _ways(finding: Finding, spec: str, standalone: bool, graph: Callable[[], bytes | None]) -> Iterator[_Way]:
    blame, route = finding.blame, _route_writer(spec) if listing_of(spec) else None
    # Who names the exporter wants to see that it writes such a graph.
    if route and (runtime := runtime_at_fault(finding)) and not split_via(spec)[1]:
        yield from (_Way(partial(from_onnx.one_node, runtime), exact) for exact in (False, True))
        if not finding.sequence and (made := graph()):
            yield _Way(partial(from_onnx.attached, runtime, made), True)
    elsewhere = blame and owner_at_fault(finding) and (blame.wrong_model or not route)
    for writer in (_SHORTCUTS.get(blame.stage) if blame and elsewhere else None, route):
        if writer and (variation := _BRIEFER.get(getattr(writer, "func", writer).__module__)):
            yield _Way(writer, False, variation)
        yield from (_Way(writer, exact) for exact in (False, True) if writer)
    if standalone:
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
