"""A temporary folder for a user's model, which is removed however this process ends."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

# It waits for its input to close, which also happens when this process is killed.
_JANITOR = ("/bin/sh", "-c", 'read -r line; rm -rf -- "$0"')


@contextlib.contextmanager
def private_scratch() -> Iterator[Path]:
    """Meanwhile a signal to end is taken as Ctrl-C is, so that the folder has gone when the process has."""
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if (
                threading.current_thread() is threading.main_thread()
                and signal.getsignal(number) == signal.SIG_DFL
            ):
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        folder = tempfile.mkdtemp(prefix="difftest-")
        janitor = subprocess.Popen([*_JANITOR, folder], stdin=subprocess.PIPE, start_new_session=True)
        stack.callback(janitor.communicate)
        yield Path(folder)
