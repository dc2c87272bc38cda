"""`Environment`: all that is needed to start a worker somewhere."""

from __future__ import annotations

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Environment:
    python: str = sys.executable
    name: str | None = None  # as given to --env; None for the interpreter that runs difftest
    overlays: tuple[str, ...] = ()  # folders that go first on the worker's import path
    requests: tuple[str, ...] = ()  # the --with arguments that they stand for
    note: str = ""  # what every report made here must say, such as that a package is a third party's fork
