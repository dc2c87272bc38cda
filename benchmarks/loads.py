"""Backends that stand for a load, and the means to run the real command on them."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import difftest
from difftest.backends.adapter import Model, Run
from difftest.network.reference import Reference

TALLY = "DIFFTEST_BENCHMARK_TALLY"  # names a file that grows by a byte per conversion
_SMALL = {"layers": range(1, 4), "steps": range(1, 7), "hidden_size": range(1, 9), "batch": range(1, 5)}
_PROGRAM = "".join(f"def step{line}(h, c):\n    return h * {line} + c, c - h\n" for line in range(8000))


def _correct(model: Model) -> Run:
    reference = Reference(model.case, model.weights, "float32")
    return lambda **inputs: list(reference(inputs).values())


@difftest.backend(supports=_SMALL)
def compiling(model: Model) -> Run:
    """A fixed amount of real work: a sleep would scale on any machine."""
    compile(_PROGRAM, "program", "exec")
    return _correct(model)


@difftest.backend(supports=_SMALL)
def quick(model: Model) -> Run:
    """With one bug, so that failures are accounted for and steered around all night."""
    with open(os.environ[TALLY], "ab") as tally:
        tally.write(b".")
    if model.case.layers > 1 and not model.case.bias:
        raise KeyError("bias_ih_l1")
    return _correct(model)


class Command:
    """`difftest run`, started with a state folder of its own."""

    def __init__(self, folder: Path, *arguments: object) -> None:
        self._result = folder / "result.json"
        self.tally = folder / "tally"
        self.tally.touch()
        words = ["run", *arguments, "--state", folder / "state", "--json", self._result]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "difftest", *map(str, words)],
            cwd=Path(__file__).parent.parent,
            env={**os.environ, TALLY: str(self.tally), "DIFFTEST_CACHE_DIR": str(folder / "cache")},
            stdout=subprocess.PIPE,
            text=True,
        )

    def result(self) -> Any:
        self.process.communicate()
        if self.process.returncode not in (0, 1):
            raise RuntimeError(f"difftest run exited with {self.process.returncode}.")
        return json.loads(self._result.read_text())


@contextlib.contextmanager
def running(*arguments: object) -> Iterator[Command]:
    with tempfile.TemporaryDirectory() as folder:
        command = Command(Path(folder), *arguments)
        with command.process:
            try:
                yield command
            finally:
                command.process.kill()
