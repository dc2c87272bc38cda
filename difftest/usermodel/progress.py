"""`Progress`: says what is being done to a user's model, in words that hold nothing of it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """While it is entered, it also speaks up during a long stage."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self.conversions = 0
        self._notify, self._stage = notify, ""
        self._began = self._said = time.monotonic()
        self._ended = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> Progress:
        self._ticker.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._ticker.join()

    def stage(self, words: str) -> None:
        """No words end a stage that is followed by work with a display of its own."""
        if words != self._stage:
            self._stage = words
            self._say()

    def _say(self) -> None:
        self._said = time.monotonic()
        minutes, seconds = divmod(int(self._said - self._began), 60)
        count = f" (conversions so far: {self.conversions})" if self.conversions else ""
        if self._stage:
            self._notify(f"[{minutes}:{seconds:02}] {self._stage}{count}")

    def _tick(self) -> None:
        while not self._ended.wait(1):
            if time.monotonic() - self._said >= _SECONDS_BETWEEN_LINES:
                self._say()
