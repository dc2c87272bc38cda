"""Catch the ONNX graph that a route exports, and turn a breach of its specification into a fault."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from difftest.backends.catalogue import find_module
from difftest.backends.stages import KEEPER, ONNX_MODEL
from difftest.case.sources import ONNX
from difftest.worker.causes import explain
from difftest.worker.outcome import Fault
from difftest.worker.second_opinion import onnx_bytes
from difftest.worker.validity import INVALID_GRAPH, check_graph


@contextlib.contextmanager
def first_export(source: str) -> Iterator[dict[str, bytes]]:
    """It gets the first graph that a stage makes meanwhile, under that stage's name."""
    exported: dict[str, bytes] = {}
    keep = KEEPER.get()

    def note(name: str, made: object) -> None:
        keep(name, made)
        if source != ONNX and name != ONNX_MODEL and not exported and (graph := onnx_bytes(made)):
            exported[name] = graph

    token = KEEPER.set(note)
    try:
        yield exported
    finally:
        KEEPER.reset(token)


def flaw_of(graph: bytes) -> Fault | None:
    if not find_module("onnx"):  # a route may write and read its graph without that package
        return None
    import onnx

    try:
        check_graph(graph)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        told = explain(error, "convert")
        return Fault("exception", "convert", told.message, INVALID_GRAPH, key_line=told.key_line)
    return None
