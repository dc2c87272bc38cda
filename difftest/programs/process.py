"""`Process`: a running program, whose output goes on to the worker's log as it comes."""

from __future__ import annotations

import contextlib
import os
import selectors
import subprocess
import sys
from collections.abc import Callable, Sequence

from difftest.backends.specs import program_name
from difftest.errors import BackendError
from difftest.programs.failure import error_of

Word = str | os.PathLike[str]
_KEPT_BYTES = _CHUNK_BYTES = 2**20
_TICK_SECONDS = 0.05


class Process:
    """It sets no limit. The coordinator watches the time, memory and output of a worker's children too."""

    def __init__(
        self,
        arguments: Sequence[Word],
        cwd: Word | None = None,
        on_stdout: Callable[[bytes], None] | None = None,
    ) -> None:
        """With `on_stdout`, its stdout goes there and is not logged."""
        if isinstance(arguments, str) or not arguments:
            raise BackendError(f'A program is a list of words, such as ["cc", "model.c"], not {arguments!r}.')
        words = list(map(str, arguments))
        self.name = program_name(words)
        try:
            self._popen = subprocess.Popen(
                words,
                cwd=cwd,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise BackendError(
                f"{words[0]} cannot be started: {error.strerror}. Build or install it, or correct its path."
            ) from None
        self._stdout, self._stderr, self._unsent = bytearray(), bytearray(), memoryview(b"")
        self._is_last_input = False
        self._selector = selectors.PollSelector()
        for pipe, reader in (
            (self._popen.stdout, on_stdout or (lambda chunk: _log(self._stdout, chunk))),
            (self._popen.stderr, lambda chunk: _log(self._stderr, chunk)),
        ):
            assert pipe is not None
            self._selector.register(pipe, selectors.EVENT_READ, reader)

    @property
    def status(self) -> int | None:
        return self._popen.poll()

    @property
    def is_sending(self) -> bool:
        return bool(self._unsent)

    @property
    def stdout(self) -> str:
        return self._stdout.decode(errors="replace")

    @property
    def last_words(self) -> str:
        """Its stderr; or its stdout, where some programs print their errors."""
        return self._stderr.decode(errors="replace").strip() or self.stdout

    def send(self, data: bytes, is_last: bool = False) -> None:
        """`pump` writes it, since a program may not read on until its own output has been taken."""
        assert self._popen.stdin is not None
        os.set_blocking(self._popen.stdin.fileno(), False)
        self._stderr.clear()
        self._unsent, self._is_last_input = memoryview(data), is_last
        self._selector.register(self._popen.stdin, selectors.EVENT_WRITE)

    def pump(self) -> bool:
        """Move what is ready, or wait a moment. False once it has ended, even if its children hold a pipe."""
        has_ended = self.status is not None
        if not self._selector.get_map():
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._popen.wait(_TICK_SECONDS)
            return self.status is None
        ready = self._selector.select(0 if has_ended else _TICK_SECONDS)
        for key, events in ready:
            if events & selectors.EVENT_WRITE:
                self._write(key)
            elif chunk := os.read(key.fd, _CHUNK_BYTES):
                key.data(chunk)
            else:
                self._selector.unregister(key.fileobj)
        return bool(ready) or not has_ended

    def close(self) -> None:
        with self._popen:
            self._popen.kill()

    def _write(self, key: selectors.SelectorKey) -> None:
        try:
            self._unsent = self._unsent[os.write(key.fd, self._unsent) :]
        except BrokenPipeError:  # it has ended, and its status will say why
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._selector.unregister(key.fileobj)
            if self._is_last_input and self._popen.stdin:
                self._popen.stdin.close()


def _log(kept: bytearray, chunk: bytes) -> None:
    sys.stderr.write(chunk.decode(errors="replace"))
    kept += chunk
    del kept[:-_KEPT_BYTES]


def run_program(arguments: Sequence[Word], *, input: str | bytes = b"", cwd: Word | None = None) -> str:
    """Run a step of an adapter, such as a compiler, and return the last megabyte of its stdout.

    A signal is a crash, exit status 3 a refusal, and any other but 0 an error that is told by its stderr.
    """
    with contextlib.closing(Process(arguments, cwd)) as process:
        process.send(input.encode() if isinstance(input, str) else input, is_last=True)
        while process.pump():
            pass
        if process.status:
            raise error_of(process.name, process.status, process.last_words)
        return process.stdout
