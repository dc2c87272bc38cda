"""A command's failure as files: the model, one call's inputs and expected outputs, and a line for a shell."""

from __future__ import annotations

import dataclasses
import io
import os
import re
import shlex
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from difftest.backends.adapter import Declaration
from difftest.backends.specs import Command
from difftest.case.hashed import Arrays
from difftest.case.sources import ONNX
from difftest.case.space import Space
from difftest.export.scripts.program import Brief, Program, literal
from difftest.export.scripts.wrapping import Script, checks, signature, wrapped
from difftest.findings.finding import Finding
from difftest.judging.verdict import Verdict
from difftest.network.description import Port
from difftest.network.terms import output_ports
from difftest.programs.command import INPUTS, MODEL_FILE, OUTPUTS, paths_in
from difftest.programs.outputs import most_bytes
from difftest.runtime.target import Limits

EXPECTED = "expected"
_ENDLESS = ("timeout", "flood")
_PRELUDE = [
    "# To try another build: python repro.py './other {model} {inputs} {outputs}'",
    "started_in = Path.cwd()",
]
_PLACING = """\
command = sys.argv[1] if sys.argv[1:] else {command}
tested_in = Path({project}).resolve()
is_there = not sys.argv[1:] and all((tested_in / name).exists() for name in {files})"""
_STARTING = """\
scratch = tempfile.TemporaryDirectory()
paths = {{"model": os.path.abspath({model}), "inputs": os.path.abspath({inputs}), "outputs": scratch.name}}
words = [re.sub("{{(model|inputs|outputs)}}", lambda key: paths[key[1]], one) for one in shlex.split(command)]
done = subprocess.run(
    [os.path.expanduser(word) for word in words], cwd=tested_in if is_there else started_in,
    stdin=subprocess.DEVNULL, {output}, timeout={seconds:g},
)
written = sorted(Path(scratch.name).glob("[0-9]*.npy"), key=lambda path: (len(path.name), path.name))"""
_CAPTURED = 'stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"'
_SILENCED = "stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL"
_ENDING = """\
by_signal = done.returncode < 0 or done.returncode - 128 in range(1, 16)
ending = f"it ended with {'a signal, ' if by_signal else ''}status {done.returncode}:\\n{done.stdout}"
assert done.returncode == 0, ending"""
_READING_WARILY = """\
try:
    for number in range({count}):
        array = np.load(f"{{scratch.name}}/{{number}}.npy", mmap_mode="r")
        assert array.dtype.kind in "fiubc" and os.path.getsize(array.filename) == array.offset + array.nbytes
except Exception as error:
    raise AssertionError("unusable output") from error"""


def command_script(
    finding: Finding, command: Command, folder: Path, limits: Limits, source: str, graph: bytes
) -> Script | None:
    """A program starts anew for each call, so only the one that fails is written."""
    import onnx

    verdict, stored = finding.verdict, Arrays()
    if verdict.kind == "memory":  # only a worker's limit shows it
        return None
    declaration = Declaration(command.name, Space(), source=source)
    brief = Brief(finding.case, verdict, declaration, True, stored)
    expected = output_ports(source, finding.case, brief.outputs)
    ports = onnx.load_from_string(graph).graph
    given = {port.name: port for port in brief.input_ports(source, verdict.calls[-1])}
    program = Program(ONNX, _placing(command, folder), [], _call(brief, ports.output, limits))
    program.imports["shlex"] = "import shlex"
    program.files = {
        MODEL_FILE: graph,
        **_npy_files(INPUTS, [given[port.name] for port in ports.input if port.name in given], None),
        **_npy_files(EXPECTED, expected, finding.case.dtype),
    }
    brief.expecting(program, source, [f"actual[{place}]" for place in range(len(expected))])
    if not (checked := ([], _texts_of(verdict)) if verdict.fault else checks(brief, program)):
        return None
    # Whatever the program does, the script sees it as an exception.
    seen = dataclasses.replace(verdict, kind="exception", stage="run", calls=verdict.calls[-1:])
    script = wrapped(
        dataclasses.replace(finding, verdict=seen), program, [], *checked, limits, _PRELUDE, stored
    )
    return dataclasses.replace(script, shell_line=_shell_line(command, folder))


def _shell_line(command: Command, folder: Path) -> str:
    """To be run in the current folder."""
    paths = paths_in(Path(os.path.relpath(folder)))
    words = (
        re.sub(f"^{re.escape(str(Path.home()))}/", "~/", shlex.quote(one)) for one in command.filled(paths)
    )
    return f"{shlex.join(['mkdir', '-p', str(paths[OUTPUTS])])} && {' '.join(words)}"


def _placing(command: Command, folder: Path) -> list[str]:
    files = [word for word in command.words if not os.path.isabs(word) and os.path.isfile(word)]
    project = os.path.relpath(Path.cwd(), folder.resolve())
    return _PLACING.format(
        command=literal(command.text), project=literal(project), files=literal(files)
    ).splitlines()


def _call(brief: Brief, outputs: Sequence[Any], limits: Limits) -> list[str]:
    fault = brief.verdict.fault
    lines = _STARTING.format(
        model=literal(MODEL_FILE),
        inputs=literal(INPUTS),
        output=_SILENCED if fault and fault.kind in _ENDLESS else _CAPTURED,
        seconds=limits.seconds_for(brief.case),
    ).splitlines()
    if fault and fault.exception == "oversized output":
        limit = most_bytes(outputs)
        lines[:0] = [f"resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))  # spares the disk"]
        lines.append(f'assert sum(map(os.path.getsize, written)) < {limit}, "unusable output"')
    reading = (
        _READING_WARILY.format(count=len(outputs))
        if fault
        else "actual = [np.load(path) for path in written]"
    )
    return [*lines, *_ENDING.splitlines(), *reading.splitlines()]


def _texts_of(verdict: Verdict) -> list[str]:
    """Those that the script's traceback holds for this fault, and for no other."""
    assert verdict.fault is not None
    fault = verdict.fault
    if fault.kind in _ENDLESS:
        return ["TimeoutExpired"]
    if fault.exception.endswith(" output"):
        return ["AssertionError: unusable output"]
    by_signal = fault.exception in signal.Signals.__members__
    status = "3" if fault.exception == "Unsupported" else fault.exception.rpartition(" ")[2]
    return ["with a signal" if by_signal else f"with status {status}:", *signature(verdict)]


def _npy_files(folder: str, ports: Sequence[Port], dtype: str | None) -> dict[str, bytes]:
    files = {}
    for number, port in enumerate(ports):
        np.save(content := io.BytesIO(), np.asarray(port.array, dtype, order="C"))
        files[f"{folder}/{number}.npy"] = content.getvalue()
    return files
