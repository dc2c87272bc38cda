"""A worker's life: load one backend, warm it up, then run cases until the pipe closes."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import importlib
import os
import signal
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from difftest.backends.adapter import Backend
from difftest.backends.catalogue import Listing, find_module
from difftest.backends.stages import KEEPER
from difftest.case import Case
from difftest.case.own import holding
from difftest.case.sources import ONNX
from difftest.errors import BackendError
from difftest.modelfiles.sample import Sample
from difftest.worker.execute import execute, place_of
from difftest.worker.given import answer, execute_sample
from difftest.worker.keeping import keeper
from difftest.worker.loader import OverlayFinder, load_backend
from difftest.worker.outcome import Outcome
from difftest.worker.protocol import Message, receive, send
from difftest.worker.renewal import Copies, can_fork, stop_idle_threads
from difftest.worker.scratch import in_own_scratch
from difftest.worker.second_opinion import second_opinion
from difftest.worker.versions import VersionRecorder

_MANY_MODULES = 100


def serve(
    connection: Connection,
    spec: str,
    listed: list[Any] | None,
    overlaid: list[str],
    overlays: list[str],
    keep: str | None,
) -> None:
    # OpenVINO has no variable that turns its telemetry off, but uses a silent stub if this import fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    sys.meta_path.insert(0, OverlayFinder(overlaid, overlays))
    if overlays:  # for a converter that is a Python program
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*overlays, os.environ.get("PYTHONPATH")]))
    try:
        listing = Listing(*listed) if listed else None
        backend = load_backend(spec, listing)
        _warm_up(backend)
        if keep:
            KEEPER.set(keeper(Path(keep)))
        versions = VersionRecorder(listing, backend, overlaid)
        _save_coverage()
        gc.freeze()  # or each full collection would walk the converter's millions of objects again
        stop_idle_threads()
        if backend.forkable and can_fork():
            copies = Copies()
            copies.serve(
                lambda: _serve_cases(connection, backend, versions, copies),
                lambda how: _tell_crash(connection, how),
            )
        _serve_cases(connection, backend, versions, None)
    except BackendError as error:
        send(connection, {"type": "error", "message": str(error)})
    except EOFError:
        pass


def _warm_up(backend: Backend) -> None:
    try:
        # Or each fresh fork would take a second to import it. If it is missing, the first case says so.
        if backend.declaration.source == ONNX and find_module("onnx"):
            importlib.import_module("onnx")
        if backend.warm_up:
            backend.warm_up()
    except BackendError:
        raise
    except Exception as error:
        raise BackendError(f"The warm-up of {backend.name} raised {type(error).__name__}: {error}") from error


def _serve_cases(
    connection: Connection, backend: Backend, versions: VersionRecorder, copies: Copies | None
) -> None:
    """Returns once the coordinator asks for a fresh process."""
    ready = {
        "type": "ready",
        "declaration": backend.declaration.to_dict(),
        "place": place_of(backend),
        "versions": versions(),
        "pid": os.getpid(),
        "renewable": copies is not None,
    }
    send(connection, ready)
    modules = len(sys.modules)
    while (request := receive(connection))["type"] != "renew":
        if len(sys.modules) > modules + _MANY_MODULES:  # a converter may import them only during a case
            gc.collect()
            gc.freeze()
            modules = len(sys.modules)
        with copies.in_a_case() if copies else contextlib.nullcontext():
            outcome = _outcome_or_mistake(request, connection, backend)
        _save_coverage()
        _reply(outcome, connection, versions)


def _save_coverage() -> None:
    """coverage.py saves its data when a process exits, and a worker is killed."""
    measurement = getattr(sys.modules.get("coverage"), "Coverage", None)
    if measurement and (current := measurement.current()):
        current.save()


def _tell_crash(connection: Connection, how: signal.Signals) -> None:
    """Returns once the coordinator asks for a fresh process."""
    send(connection, {"type": "crash", "how": how.name})
    receive(connection)


def _outcome(request: Message, connection: Connection, backend: Backend) -> Outcome:
    def on_call(number: int) -> None:
        send(connection, {"type": "call"})

    def on_stage(name: str, ended: bool) -> None:
        send(connection, {"type": "stage", "name": name, "ended": ended})

    if request["type"] == "sample":
        sample = Sample.from_dict(request["sample"])
        if request["question"]:
            return Outcome(answer=answer(sample, request["question"]))
        return execute_sample(backend, sample, on_call, on_stage)
    case = Case.from_dict(request["case"])
    return execute(
        second_opinion(backend, request["opinion"]) if request["opinion"] else backend,
        holding(case, request["numbers"]) if request["numbers"] else case,
        request["calls"],
        on_call,
        on_stage=on_stage,
    )


def _outcome_or_mistake(request: Message, connection: Connection, backend: Backend) -> Outcome:
    is_private = request["type"] == "sample" or request["numbers"]
    try:
        with in_own_scratch() if is_private else contextlib.nullcontext():
            return _outcome(request, connection, backend)
    except BackendError as error:
        return Outcome(mistake=str(error))


def _reply(outcome: Outcome, connection: Connection, versions: VersionRecorder) -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # the converter may have closed or replaced it
            stream.flush()
    reply = {
        "type": "outcome",
        "results": outcome.results,
        "seconds_by_call": outcome.seconds_by_call,
        "answer": outcome.answer,
        "fault": outcome.fault and dataclasses.asdict(outcome.fault),
        "calls_made": outcome.calls_made,
        "declined": outcome.declined,
        "mistake": outcome.mistake,
        "log": outcome.log,
        "versions": versions(),
    }
    send(connection, reply)
