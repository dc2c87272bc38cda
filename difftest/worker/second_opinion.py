"""Stop a route where a stage has made a model, and run that model with something else."""

from __future__ import annotations

import contextlib
import importlib
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from difftest.backends.adapter import Backend, Model, Run
from difftest.backends.stages import KEEPER, LISTENER
from difftest.backends.via import on_any_graph
from difftest.errors import Unsupported
from difftest.worker.validity import check_graph

OPINION = "second opinion"  # the stage of a fault that is not the route's own
CONVERTER = "the converter"  # the whole route, on a case that its declaration would decline
REWRITTEN = "rewritten:"  # the whole route, on a graph with the workarounds that follow, between commas
GIVEN = "given:"  # the whole route, on an exported graph. Its source, a colon and its file follow
CHECKER = "onnx.checker"
ACCEPTED = "the checker accepts the graph"


def onnx_bytes(made: Any) -> bytes | None:
    if isinstance(made, Path) and made.suffix == ".onnx":
        return made.read_bytes()
    if type(made).__name__ == "ModelProto":
        return bytes(made.SerializeToString())
    # An ONNX model begins with the field for its version.
    return bytes(made) if isinstance(made, (bytes, bytearray)) and made[:1] == b"\x08" else None


def _torch_program(made: Any) -> Any:
    made = getattr(made, "exported_program", made)  # of an ONNXProgram: what was translated
    if type(made).__name__ == "ExportedProgram":
        return made.module()
    return made if any(kind.__name__ == "ScriptModule" for kind in type(made).__mro__) else None


def _keras_model(made: Any) -> Any:
    return made if type(made).__module__.startswith("keras.") and hasattr(made, "predict") else None


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Unsupported(f"{name} is not installed") from None


def _on_torch(program: Any) -> Run:
    return lambda **inputs: program(*map(_library("torch").tensor, inputs.values()))


def _on_keras(network: Any) -> Run:
    return lambda **inputs: network(list(inputs.values()))


def _feeds(names: list[str], inputs: dict[str, Any]) -> dict[str, Any]:
    """By name, since exporters drop unused inputs; or else in order."""
    if set(names) <= set(inputs):
        return {name: inputs[name] for name in names}
    if len(names) != len(inputs):
        raise Unsupported("the graph has other inputs than the case")
    return dict(zip(names, inputs.values(), strict=True))


def _on_checker(graph: bytes) -> Run:
    _library("onnx")
    check_graph(graph)
    raise Unsupported(ACCEPTED)


def _on_onnxruntime(graph: bytes) -> Run:
    library = _library("onnxruntime")
    options = library.SessionOptions()
    options.graph_optimization_level = library.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = library.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda **inputs: session.run(None, _feeds(names, inputs))


def _on_reference(graph: bytes) -> Run:
    evaluator = _library("onnx.reference").ReferenceEvaluator(graph)
    return lambda **inputs: evaluator.run(None, _feeds(evaluator.input_names, inputs))


def _on_openvino(graph: bytes) -> Run:
    core = _library("openvino").Core()
    compiled = core.compile_model(
        core.read_model(io.BytesIO(graph)), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    names = [port.any_name for port in compiled.inputs]

    def run(**inputs: Any) -> Any:
        if any(array.dtype == "float64" for array in inputs.values()):
            raise Unsupported("its CPU plugin computes in float32")
        return compiled(_feeds(names, inputs)).to_tuple()

    return run


_Opinion = tuple[
    Callable[[Any], Any], Callable[[Any], Run]
]  # what it takes of a stage's result, and how it runs
# A framework's word on its own model is final. A graph has no owner, so several are asked.
FRAMEWORKS: dict[str, _Opinion] = {"PyTorch": (_torch_program, _on_torch), "Keras": (_keras_model, _on_keras)}
RUNTIMES: dict[str, _Opinion] = {
    "ONNX Runtime": (onnx_bytes, _on_onnxruntime),
    "onnx.reference": (onnx_bytes, _on_reference),
    "OpenVINO": (onnx_bytes, _on_openvino),
}
_OPINIONS = {**FRAMEWORKS, **RUNTIMES, CHECKER: (onnx_bytes, _on_checker)}


class _Made(BaseException):
    """No `except Exception` of an adapter catches it."""


@contextlib.contextmanager
def _stopping_at(takes: Callable[[Any], Any]) -> Iterator[None]:
    def stop(name: str, made: object) -> None:
        if (taken := takes(made)) is not None:
            raise _Made(taken)

    token = KEEPER.set(stop)
    try:
        yield
    finally:
        KEEPER.reset(token)


def second_opinion(backend: Backend, name: str) -> Backend:
    """It declines a case for which no stage makes what `name` runs. That stage ends the verdict's route."""
    if name == CONVERTER:
        return Backend(backend.convert, replace(backend.declaration, refusals=()), None, backend.forkable)
    if name.startswith(REWRITTEN):
        return _on_a_rewritten_graph(backend, name.removeprefix(REWRITTEN).split(","))
    if name.startswith(GIVEN):
        return _on_a_given_graph(backend, *name.removeprefix(GIVEN).split(":", 1))
    takes, runs = _OPINIONS[name]

    def convert(model: Model) -> Run:
        try:
            with contextlib.suppress(Exception), _stopping_at(takes):
                backend.convert(model)
        except _Made as made:
            taken = made.args[0]
        else:
            raise Unsupported(f"no stage makes what {name} runs")
        LISTENER.get()(OPINION, False)
        return runs(taken)

    return Backend(convert, backend.declaration, None, backend.forkable)


def _on_a_rewritten_graph(backend: Backend, workarounds: list[str]) -> Backend:
    from difftest.modelfiles.onnx_rewriting import Rewriter

    def convert(model: Model) -> Run:
        model.onnx = Rewriter(model.onnx).applied(workarounds)[0]
        return backend.convert(model)

    return Backend(convert, backend.declaration, None, backend.forkable)


def _on_a_given_graph(backend: Backend, source: str, file: str) -> Backend:
    from difftest.backends.exported import run_exported

    def convert(model: Model) -> Run:
        return run_exported(backend, model, Path(file).read_bytes())

    return Backend(convert, on_any_graph(backend.declaration, source), None, backend.forkable)
