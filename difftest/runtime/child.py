"""`Child`: a process started through the boot script, with its pipe and its output."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from difftest.errors import BackendError
from difftest.worker.strays import kill_marked, new_mark

_BOOT = Path(__file__).parent.parent / "worker" / "boot.py"
_KEPT_OUTPUT_BYTES = 2**20


class Child:
    def __init__(
        self,
        python: str,
        module: str,
        settings: Mapping[str, Any],
        variables: Mapping[str, str],
        first_paths: Sequence[str] = (),
        cwd: str | None = None,
        echo: Callable[[str], None] | None = None,
    ) -> None:
        self._echo, self._mark = echo, new_mark()
        self._scratch = Path(tempfile.gettempdir(), f"difftest-{uuid.uuid4().hex[:12]}")  # made on first use
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        request = {
            "module": module,
            "settings": settings,
            "first_paths": first_paths,
            "connection": theirs.fileno(),
            "lifeline": lifeline,
            "mark": self._mark,
            "scratch": str(self._scratch),
        }
        try:
            # A session of its own: Ctrl-C reaches only the coordinator, and one signal ends a compiler too.
            self.process = subprocess.Popen(
                [python, str(_BOOT), json.dumps(request)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(theirs.fileno(), lifeline),
                env={**variables, self._mark: "1"},
                cwd=cwd,
                start_new_session=True,
            )
        except OSError as error:
            os.close(self._lifeline)
            self.connection.close()
            raise BackendError(
                f"Cannot start {python}: {error.strerror}. Check the interpreter's path."
            ) from None
        finally:
            theirs.close()
            os.close(lifeline)
        assert self.process.stdout is not None
        self.output_pipe = self.process.stdout
        os.set_blocking(self.output_pipe.fileno(), False)
        self.output_bytes = 0
        self.output_ended = False
        self._output = bytearray()
        self.closed = False

    def drain(self) -> None:
        """Take what has been printed, keeping only its end."""
        for _ in range(64):  # bounded, or a flood would never let go
            try:
                chunk = os.read(self.output_pipe.fileno(), 2**20)
            except BlockingIOError:
                return
            if not chunk:
                self.output_ended = True
                return
            if self._echo:
                self._echo(chunk.decode(errors="replace"))
            self.output_bytes += len(chunk)
            self._output += chunk
            del self._output[:-_KEPT_OUTPUT_BYTES]

    def take_output(self) -> str:
        self.drain()
        lost = self.output_bytes - len(self._output)
        text = (f"[{lost} earlier bytes left out]\n" if lost else "") + self._output.decode(errors="replace")
        self._output.clear()
        self.output_bytes = 0
        return text

    def cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        status = self.process.returncode
        if status is None:
            return "closed its pipe"
        with contextlib.suppress(ValueError):
            return signal.Signals(-status).name
        return f"exit status {status}"

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        kill_marked(self._mark)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)
        os.close(self._lifeline)
        self.connection.close()
        self.output_pipe.close()
