"""Get back to the state just after warm-up by forking, in milliseconds where a new process takes seconds.

Reducing a failure that depends on what a process did before needs dozens of fresh ones.
"""

from __future__ import annotations

import contextlib
import faulthandler
import mmap
import os
import signal
from collections.abc import Callable
from typing import NoReturn


def can_fork() -> bool:
    """A fork would lose other threads and keep their locks. Only Linux lists them."""
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def serve_in_copies(serve: Callable[[], None]) -> NoReturn:
    """Call `serve` in a fork, and in another whenever it returns. If a fork dies, die in the same way."""
    wants_another = mmap.mmap(-1, 1)  # shared; any exit status might be a converter's own
    while (copy := os.fork()) != 0:
        status = os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])
        if not wants_another[0]:
            _die(status)
        wants_another[0] = 0
    serve()
    wants_another[0] = 1
    os._exit(0)


def _die(status: int) -> NoReturn:
    if status < 0:
        faulthandler.disable()  # the stack that matters has been printed
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
