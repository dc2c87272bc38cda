"""`Program`: a child that stays alive between calls, and answers one line of JSON with another."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from difftest.errors import BackendError, Unsupported
from difftest.programs.failure import ProgramError, error_of, lines_of, telling_line
from difftest.programs.process import Process, Word

_ARRAY_KEYS = {"dtype", "shape", "data"}


class Program:
    """It starts with the first request, and again after it has ended."""

    def __init__(self, arguments: Sequence[Word], *, cwd: Word | None = None) -> None:
        self._arguments, self._cwd = arguments, cwd
        self._process: Process | None = None
        self._owner = os.getpid()
        self._partial = bytearray()
        self._replies: list[dict[str, Any]] = []

    def ask(self, **request: Any) -> dict[str, Any]:
        """Send one JSON object, and return the next that the program prints. Arrays may stand anywhere.

        A reply with the key `error` is a failure, and one with `unsupported` a refusal.
        """
        line = json.dumps(request, default=_document_of).encode() + b"\n"
        process = self._running()
        self._replies.clear()
        process.send(line)
        while (process.is_sending or not self._replies) and process.pump():
            pass
        if not self._replies:
            raise error_of(process.name, process.status or 0, process.last_words)
        reply = self._replies[0]
        if reason := reply.get("unsupported"):
            raise Unsupported(str(reason))
        if error := str(reply.get("error") or ""):
            line_of_it = telling_line(lines_of(error))
            raise ProgramError(process.name, "error reply", "replied with an error", error, line_of_it)
        return reply

    def _running(self) -> Process:
        is_inherited = self._owner != os.getpid()  # a fork must not share its parent's child
        if self._process and not is_inherited and self._process.status is not None:
            self._process.close()
            self._process = None
        if not self._process or is_inherited:
            self._partial.clear()
            self._process, self._owner = Process(self._arguments, self._cwd, self._read), os.getpid()
        return self._process

    def _read(self, chunk: bytes) -> None:
        self._partial += chunk
        if b"\n" not in chunk:
            return
        *lines, self._partial = self._partial.split(b"\n")
        for line in lines:
            if (reply := _reply_in(line)) is None:  # a library's banner, or a print for debugging
                print(line.decode(errors="replace"), file=sys.stderr)
            else:
                self._replies.append(reply)


def _reply_in(line: bytearray) -> dict[str, Any] | None:
    try:
        return dict(json.loads(line, object_hook=_array_in)) if line.startswith(b"{") else None
    except (json.JSONDecodeError, UnicodeDecodeError):
        return None


def _document_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        data = value.ravel().tolist()
        for place in np.flatnonzero(~np.isfinite(value)):  # JSON has no such numbers
            data[place] = json.dumps(data[place])
        return {"dtype": value.dtype.name, "shape": value.shape, "data": data}
    if isinstance(value, np.generic):
        return value.item()
    raise BackendError(
        f"A request can hold JSON and NumPy arrays, but no {type(value).__name__}. Convert it."
    )


def _array_in(document: dict[str, Any]) -> Any:
    """NumPy reads "NaN" and "Infinity" as numbers, and takes null for NaN."""
    if document.keys() != _ARRAY_KEYS:
        return document
    try:
        return np.array(document["data"], document["dtype"]).reshape(document["shape"])
    except (TypeError, ValueError) as error:
        raise BackendError(
            f"A reply holds an array that cannot be read: {error}. Give its data as a flat list of numbers."
        ) from None
