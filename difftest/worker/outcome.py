"""`Outcome`: what happened when a backend was given a case, before anything is judged."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from difftest.case import Case
from difftest.case.hashed import Array

OVERWRITTEN = "The call wrote to its input"


@dataclass(frozen=True)
class Fault:
    """Why a case gave no outputs, or what is wrong beside them."""

    kind: str  # exception, crash, timeout, memory, flood or overwrite
    stage: str  # convert or run
    message: str
    exception: str = ""  # the type of the root cause, or how the process died
    function: str = ""  # the converter's innermost function
    location: str = ""  # its file, relative to its package, and line
    code: str = ""  # the source of that line
    raised_as: str = ""  # the exception that reached the adapter, if it wraps the root cause
    key_line: str = ""  # the line of the whole message that says what is wrong
    program: str = ""  # the child process that failed. `exception` then says how it ended


@dataclass
class Outcome:
    results: list[list[Array]] = field(default_factory=list)  # the outputs of each call that returned
    answer: Any = None  # to a question about a user's model
    fault: Fault | None = None
    calls_made: int = 1  # up to and including the one with the fault
    declined: str | None = None  # the reason given with `Unsupported`
    mistake: str | None = None  # how the adapter broke its contract
    seconds: float = 0.0
    seconds_by_call: list[float] = field(default_factory=list)  # inside the converted model
    log: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    history: tuple[Case, ...] = ()  # what the same process ran before
    route: list[str] = field(default_factory=list)  # the stages that ended, in that order
    unended: list[str] = field(default_factory=list)  # those that only began, innermost last
    seconds_by_stage: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def note_stage(self, name: str, ended: bool) -> None:
        if not ended:
            self.unended.append(name)
        elif name in self.unended:
            del self.unended[self.unended.index(name) :]
            if name not in self.route:
                self.route.append(name)
