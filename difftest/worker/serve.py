"""A worker's life: load one backend, warm it up, then run cases until the pipe closes."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from multiprocessing.connection import Connection

from difftest.adapter import Backend
from difftest.case import Case
from difftest.errors import BackendError
from difftest.worker.execute import execute, place_of
from difftest.worker.loader import load_backend
from difftest.worker.protocol import receive, send
from difftest.worker.versions import VersionRecorder


def serve(connection: Connection, spec: str, overlaid: list[str]) -> None:
    # OpenVINO has no variable that turns its telemetry off, but uses a silent stub if this import fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        backend = load_backend(spec)
        _warm_up(backend)
        versions = VersionRecorder(spec, backend, overlaid)
        ready = {"declaration": backend.declaration.to_dict(), "place": place_of(backend)}
        send(connection, {"type": "ready", **ready, "versions": versions()})
        while True:
            _run_case(connection, backend, versions)
    except BackendError as error:
        send(connection, {"type": "error", "message": str(error)})
    except EOFError:
        pass


def _warm_up(backend: Backend) -> None:
    try:
        if backend.warm_up:
            backend.warm_up()
    except Exception as error:
        raise BackendError(f"The warm-up of {backend.name} raised {type(error).__name__}: {error}") from error


def _run_case(connection: Connection, backend: Backend, versions: VersionRecorder) -> None:
    request, _ = receive(connection)
    case = Case.from_dict(request["case"])
    outcome = execute(backend, case, request["calls"], lambda number: send(connection, {"type": "call"}))
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # the converter may have closed or replaced it
            stream.flush()
    reply = {
        "type": "outcome",
        "counts": [len(outputs) for outputs in outcome.results],
        "fault": outcome.fault and dataclasses.asdict(outcome.fault),
        "calls_made": outcome.calls_made,
        "declined": outcome.declined,
        "log": outcome.log,
        "versions": versions(),
    }
    send(connection, reply, [array for outputs in outcome.results for array in outputs])
