"""The adapter behind `--command`: the model and its inputs go out as files, and the outputs come back."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from difftest.backends.adapter import Backend, Convert, Model, Run, backend
from difftest.backends.catalogue import find_module, remedy_for_module
from difftest.backends.specs import Command
from difftest.case import Case
from difftest.case.calls import FIRST_CALL
from difftest.case.hashed import Array
from difftest.case.sources import ONNX
from difftest.errors import BackendError, Unsupported
from difftest.network.onnx_graph import build_onnx
from difftest.network.terms import feeds
from difftest.programs.failure import ProgramError, error_of, lines_of
from difftest.programs.outputs import BadOutput, check_size, most_bytes, read_outputs
from difftest.programs.process import Process

MODEL_FILE, INPUTS, OUTPUTS = "model.onnx", "inputs", "outputs"
_PROBE_SECONDS, _PROBE_SLOWDOWN = 2.0, 4  # a probe that hangs must not make the case a timeout
_PLAIN_CASES = (
    Case(),
    Case(steps=3, batch=2, hidden_size=4),
    Case(cell="gru", steps=3, batch=2, hidden_size=4),
)
_SOMETHING_IS_ABSENT = re.compile(
    r"No such file|\bENOENT\b|No module named|Cannot find (module|package)|cannot open shared object"
)


class _Attempt(NamedTuple):
    status: int | None  # None if it was stopped
    said: str
    outputs: list[Array] | BadOutput


def paths_in(folder: Path) -> dict[str, Path]:
    return {"model": folder / MODEL_FILE, "inputs": folder / INPUTS, "outputs": folder / OUTPUTS}


class _CommandAdapter:
    def __init__(self, command: Command) -> None:
        self._command = command
        self._usual: list[str] | BackendError | None = None

    def __call__(self, model: Model) -> Run:
        graph = model.onnx
        names = [port.name for port in graph.graph.input]  # some may have an initializer, and get no value
        return lambda **inputs: self._outputs(graph, [inputs[name] for name in names if name in inputs])

    def _outputs(self, graph: Any, inputs: Sequence[Array]) -> list[Array]:
        name, began = self._command.name, time.monotonic()
        status, said, outputs = self._attempt(graph, inputs)
        if status:
            patience = _PROBE_SECONDS + _PROBE_SLOWDOWN * (time.monotonic() - began)
            if self._usual is None:
                self._usual = self._usual_lines(patience)
            if isinstance(self._usual, BackendError):
                raise self._usual
            raise error_of(name, status, said, self._usual)
        if isinstance(outputs, BadOutput):
            summary = f"gave no usable result: {outputs.detail}"
            raise ProgramError(name, f"{outputs.flaw} output", summary, said, outputs.detail)
        return outputs

    def _usual_lines(self, seconds: float) -> list[str] | BackendError:
        """What it prints whatever the model; or why it is not fit to run any."""
        failures = []
        for case in _PLAIN_CASES:
            inputs = list(feeds(ONNX, case, FIRST_CALL).values())
            status, said, _ = self._attempt(build_onnx(case), inputs, seconds)
            if not status:
                return lines_of(said)
            failures.append((status, said))
        without_a_model = self._attempt(None, inputs, seconds)
        has_read_none = set(failures) == {(without_a_model.status, without_a_model.said)}
        errors = [error_of(self._command.name, *failure) for failure in failures]
        errors = [error for error in errors if not isinstance(error, Unsupported)]
        exits = [error for error in errors if isinstance(error, ProgramError) and not error.is_crash]
        if (
            exits
            and exits == errors
            and (has_read_none or all(_SOMETHING_IS_ABSENT.search(one.line) for one in exits))
        ):
            return BackendError(
                f"{errors[0]}\nIt fails like this on any model, so this is no finding. "
                "Build it, install what it lacks, or correct the command."
            )
        return [] if has_read_none else lines_of(without_a_model.said)

    def _attempt(self, graph: Any, inputs: Sequence[Array], seconds: float = math.inf) -> _Attempt:
        """Without a `graph`, the model's file does not exist."""
        # A worker's own folder is removed even if the worker is killed.
        if scratch := os.environ.get("DIFFTEST_SCRATCH"):
            os.makedirs(scratch, mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            paths = paths_in(Path(folder))
            paths["inputs"].mkdir()
            paths["outputs"].mkdir()
            if graph:
                paths["model"].write_bytes(graph.SerializeToString())
            for number, array in enumerate(inputs):
                np.save(paths["inputs"] / f"{number}.npy", np.asarray(array, order="C"))
            with contextlib.closing(Process(self._command.filled(paths))) as process:
                process.send(b"", is_last=True)
                outputs = _awaited(process, paths["outputs"], graph.graph.output if graph else (), seconds)
                return _Attempt(process.status, process.last_words.replace(f"{folder}/", ""), outputs)


def _awaited(process: Process, folder: Path, ports: Sequence[Any], seconds: float) -> list[Array] | BadOutput:
    limit, deadline = most_bytes(ports), time.monotonic() + seconds
    try:
        while process.pump() and time.monotonic() < deadline:
            check_size(folder, limit)
        check_size(folder, limit)
        return read_outputs(folder, len(ports))
    except BadOutput as flaw:
        return flaw


def command(text: str) -> Convert:
    """The adapter that `--command` would make, to be given to `difftest.backend` with more arguments."""
    return _CommandAdapter(Command.parse(text))


def command_backend(given: Command) -> Backend:
    program, *arguments = given.filled(paths_in(Path()))
    if not (found := shutil.which(program)):
        remedy = (
            f"Make it executable, with: chmod +x {program}"
            if os.path.isfile(program) and "/" in program
            else f"Write it as ./{program}"
            if os.path.isfile(program)
            else "To set a variable, begin the command with `env`."
            if "=" in program
            else "Build or install it, or correct its path."
        )
        raise BackendError(f"The program {program} cannot be run. {remedy}")
    if not find_module("onnx"):
        raise BackendError(f"A command is given ONNX files, which need onnx. {remedy_for_module('onnx')}")
    named = [word for word, own in zip(arguments, given.words[1:], strict=True) if "{" not in own]
    versions = {given.name: _digest((found, *filter(os.path.isfile, named)))}
    declare = backend(name=given.name, source=ONNX, versions=versions, forkable=True)
    return declare(_CommandAdapter(given))


def _digest(files: Sequence[str]) -> str:
    """It stands for a version, so that a run knows when the program has been built anew."""
    digest = hashlib.sha256()
    for name in files:
        with contextlib.suppress(OSError), open(name, "rb") as file:
            for chunk in iter(functools.partial(file.read, 2**20), b""):
                digest.update(chunk)
    return f"(checksum {digest.hexdigest()[:12]})"
