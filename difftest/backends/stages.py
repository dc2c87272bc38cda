"""`stage`: a named step of a backend's route, such as an exporter that several runtimes share."""

from collections.abc import Callable
from contextlib import ContextDecorator
from contextvars import ContextVar
from dataclasses import dataclass

from difftest.errors import InvalidInput

# Is told a stage's name, and whether it has ended or only begun.
LISTENER: ContextVar[Callable[[str, bool], object]] = ContextVar("listener", default=lambda name, ended: None)


@dataclass(frozen=True)
class stage(ContextDecorator):
    """Name the work of a function or a `with` block. A failure in it is reported under that name."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InvalidInput('Give the stage a name: @difftest.stage("my exporter").')

    def __enter__(self) -> None:
        LISTENER.get()(self.name, False)

    def __exit__(self, error: object, *details: object) -> None:
        if error is None:
            LISTENER.get()(self.name, True)
