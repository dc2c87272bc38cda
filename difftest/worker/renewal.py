"""Get back to the state just after warm-up by forking, in milliseconds where a new process takes seconds.

Reducing a crash, or a failure that depends on what a process did before, needs dozens of fresh ones.
"""

from __future__ import annotations

import contextlib
import faulthandler
import mmap
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

_BETWEEN_CASES, _IN_A_CASE, _FINISHED = range(3)
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


def stop_idle_threads() -> None:
    """tqdm leaves a thread behind after its last bar, and starts it again for the next."""
    if monitor := getattr(getattr(sys.modules.get("tqdm"), "tqdm", None), "monitor", None):
        monitor.exit()
        while os.path.exists(f"/proc/self/task/{monitor.native_id}"):  # Linux lists it a moment longer
            time.sleep(0.001)


def can_fork() -> bool:
    """A fork would lose other threads and keep their locks. Only Linux lists them."""
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


class Copies:
    """The forks of a warm worker, one at a time."""

    def __init__(self) -> None:
        self._state = mmap.mmap(-1, 1)  # shared; any exit status might be a converter's own

    @contextlib.contextmanager
    def in_a_case(self) -> Iterator[None]:
        """A fork that crashes here leaves no message half sent or half read."""
        self._state[0] = _IN_A_CASE
        try:
            yield
        finally:
            self._state[0] = _BETWEEN_CASES

    def serve(self, serve: Callable[[], None], on_crash: Callable[[signal.Signals], None]) -> NoReturn:
        """Call `serve` in a fork, and in another whenever it returns, or `on_crash` does.

        If a fork dies in any other way, die as it did.
        """
        while (copy := os.fork()) != 0:
            status = os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])
            if self._state[0] == _IN_A_CASE and -status in _CRASHES:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(copy, signal.SIGKILL)  # what it has started
                on_crash(signal.Signals(-status))
            elif self._state[0] != _FINISHED:
                _die(status)
            self._state[0] = _BETWEEN_CASES
        os.setpgid(0, 0)
        serve()
        self._state[0] = _FINISHED
        os._exit(0)


def _die(status: int) -> NoReturn:
    if status < 0:
        faulthandler.disable()  # the stack that matters has been printed
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
