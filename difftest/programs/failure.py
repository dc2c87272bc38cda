"""`ProgramError`: how a program ended, and what it said of that."""

from __future__ import annotations

import re
import signal
from collections.abc import Collection

from difftest.errors import BackendError, Unsupported

REFUSAL_STATUS = 3
_CANNOT_RUN = (126, 127)  # from a shell, `env` or the dynamic linker
_SHELL_OFFSET = 128  # a shell whose child dies exits with this plus the signal
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP)
_SHOWN_LINES, _LINE_WIDTH = 12, 300

TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_ERROR = re.compile(r"(error|exception)\b|\b(assert\w*|panic\w*|fatal)\b|what\(\)", re.IGNORECASE)
_COMPLAINT = re.compile(
    r"\b(not|no|cannot|can't|must|bad|fail\w*|un(able|expected|known|supported)|invalid|mismatch\w*|missing)\b",
    re.IGNORECASE,
)
_ASIDE = re.compile(r"\W*(\S+ ){,3}\W*(\w*warning|warn|note|info|debug)\b", re.IGNORECASE)
# These only announce an error, or are a line of source that an interpreter quotes.
_PREAMBLE = re.compile(r"terminate called after throwing|\s*(throw|raise) |\s+at |\s*\d+ \| ")
# What a shell or the allocator says of any crash. Chance decides which of these damaged memory gives.
_OF_ANY_CRASH = re.compile(
    r"Segmentation fault|Bus error|Aborted|core dumped|stack smashing|double free|corrupt(ed|ion)"
    r"|\b(malloc|realloc|free|munmap_chunk|malloc_consolidate|sysmalloc)(\(\))?:"
)


class ProgramError(Exception):
    def __init__(self, program: str, ending: str, summary: str, stderr: str = "", line: str = "") -> None:
        """`ending` is one of a few fixed texts, and `line` says what is wrong."""
        self.program, self.ending, self.line = program, ending, line
        said = [f"  {one[:_LINE_WIDTH]}" for one in excerpt(stderr, line)]
        super().__init__("\n".join([f"{program} {summary}{', and printed:' if said else '.'}", *said]))

    @property
    def is_crash(self) -> bool:
        return self.ending in signal.Signals.__members__


def error_of(program: str, status: int, stderr: str, usual: Collection[str] = ()) -> Exception:
    """For a program that has ended with `status`. `usual` is what it also prints when all is well."""
    known = set(map(_without_numbers, usual))
    lines = [line for line in lines_of(stderr) if _without_numbers(line) not in known]
    if status == REFUSAL_STATUS:
        return Unsupported(telling_line(lines) or telling_line(lines_of(stderr)) or "it gave no reason")
    if killer := _signal_of(status):
        line = _error_line([line for line in lines if not _OF_ANY_CRASH.search(line)])
        return ProgramError(program, killer, f"died of {killer}", stderr, line)
    error = ProgramError(
        program, f"exit status {status}", f"exited with status {status}", stderr, telling_line(lines)
    )
    return BackendError(f"{error}\nBuild or install what it lacks.") if status in _CANNOT_RUN else error


def lines_of(output: str) -> list[str]:
    return [line.rstrip() for line in TERMINAL_CODES.sub("", output).splitlines() if line.strip()]


def telling_line(lines: list[str]) -> str:
    """The one that says what is wrong."""
    statements = [line for line in lines if not _ASIDE.match(line)] or lines
    return _error_line(lines) or "".join(statements[-1:]).strip()


def excerpt(stderr: str, telling: str) -> list[str]:
    """The last lines, and the telling one wherever it stands."""
    lines = lines_of(stderr)
    last = lines[-_SHOWN_LINES:]
    earlier = [line for line in lines[:-_SHOWN_LINES] if telling and line.strip() in telling][:1]
    return last if last == lines else [*earlier, "[...]", *last]


def _error_line(lines: list[str]) -> str:
    """The first error is the cause of those that follow, except in a traceback of Python's."""
    starts = [place for place, line in enumerate(lines) if line.startswith("Traceback (most recent call")]
    if starts:
        return next((line for line in lines[starts[-1] + 1 :] if not line[0].isspace()), "")
    statements = [line.strip() for line in lines if not (_ASIDE.match(line) or _PREAMBLE.match(line))]
    for pattern in (_ERROR, _COMPLAINT):
        for place, line in enumerate(statements):
            if pattern.search(line):  # one that ends in a colon only introduces the next
                return statements[min(place + 1, len(statements) - 1)] if line.endswith(":") else line
    return ""


def _signal_of(status: int) -> str | None:
    number = -status if status < 0 else status - _SHELL_OFFSET if status - _SHELL_OFFSET in _CRASHES else 0
    return next((one.name for one in signal.Signals if one == number), None)


def _without_numbers(line: str) -> str:
    return re.sub(r"\d+", "#", line)
