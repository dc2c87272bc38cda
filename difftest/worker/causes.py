"""Boil an exception down to its root cause and the converter's own frame."""

from __future__ import annotations

import subprocess
import sys
import sysconfig
import traceback
from pathlib import Path

import difftest
from difftest.programs.failure import TERMINAL_CODES, ProgramError, excerpt, lines_of, telling_line
from difftest.worker.key_line import key_line, without_dumps
from difftest.worker.outcome import Fault

_PACKAGE = Path(difftest.__file__).parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_MESSAGE_LINES = 4
_LINE_WIDTH = 300


def explain(error: BaseException, stage: str) -> Fault:
    chain = _chain(error)
    if failure := next((link for link in chain if isinstance(link, ProgramError)), None):
        kind, line = "crash" if failure.is_crash else "exception", key_line(without_dumps(failure.line))
        return Fault(kind, stage, str(failure), failure.ending, key_line=line, program=failure.program)
    root = chain[-1]
    said = _captured_stderr(root)
    telling = telling_line(lines_of(said))
    frames = [
        frame for link in chain for frame in traceback.extract_tb(link.__traceback__) if _is_converters(frame)
    ]
    frame = frames[-1] if frames else None
    return Fault(
        kind="memory" if isinstance(root, MemoryError) else "exception",
        stage=stage,
        message="\n".join([*excerpt(said, telling), _shorten(root, _MESSAGE_LINES)]),
        exception=type(root).__name__,
        function=_bare_name(frame.name) if frame else "",
        location=f"{portable_path(frame.filename)}:{frame.lineno}" if frame else "",
        code=(frame.line or "")[:_LINE_WIDTH] if frame else "",
        raised_as="" if type(root) is type(error) else f"{type(error).__name__}: {_shorten(error, 1)}",
        key_line=key_line(telling or _text(root)),
    )


def raised_by_difftest(error: BaseException) -> bool:
    """Whether the error arose while `Model` was building something: no fault of the converter."""
    files = (Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__))
    return any(file.is_relative_to(_PACKAGE / "network") for file in files)


def portable_path(filename: str) -> str:
    """A path from the import root on, which is the same on every machine."""
    path = Path(filename)
    roots = [Path(root) for root in (*sys.path, str(_PACKAGE.parent)) if root and path.is_relative_to(root)]
    if not roots:
        return path.name if path.is_absolute() else filename
    return path.relative_to(max(roots, key=lambda root: len(root.parts))).as_posix()


def _captured_stderr(error: BaseException) -> str:
    """The message of `subprocess.run(check=True)` is the same for every failure."""
    said = (error.stderr or "") if isinstance(error, subprocess.CalledProcessError) else ""
    return said.decode(errors="replace") if isinstance(said, bytes) else str(said)


def _bare_name(function: str) -> str:
    """TVM adds C++ frames to tracebacks, under their whole signatures."""
    return function.partition("(")[0].rpartition(" ")[2] or function


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while True:
        last = chain[-1]
        cause = last.__cause__ or (None if last.__suppress_context__ else last.__context__)
        if cause is None or any(cause is link for link in chain):
            return chain
        chain.append(cause)


def _is_converters(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    # These pass on every error of their kind, so they tell no two apart.
    into_native_code = frame.name == "__call__" and "_ffi" in (frame.line or "")
    if (
        into_native_code
        or frame.name in ("__getattr__", "__getitem__")
        or any(part.endswith("_ffi") for part in path.parts)
    ):
        return False
    in_standard_library = path.is_relative_to(_STANDARD_LIBRARY) and "site-packages" not in path.parts
    return not (
        in_standard_library or frame.filename.startswith("<frozen") or path.parent == _PACKAGE / "worker"
    )


def _text(error: BaseException) -> str:
    try:
        return TERMINAL_CODES.sub("", str(error))
    except Exception:
        return "(the exception cannot be printed)"


def _shorten(error: BaseException, limit: int) -> str:
    text = _text(error)
    lines = [line.strip()[:_LINE_WIDTH] for line in text.splitlines() if line.strip()]
    if len(lines) <= limit:
        return "\n".join(lines)
    # A message that embeds a traceback has its point at the end.
    if "most recent call last" in text:
        return lines[-1]
    # Others may begin with boilerplate and end in a summary.
    last = limit // 2
    return "\n".join(["\n".join(lines[: limit - last]) + " [...]", *lines[len(lines) - last :]])
