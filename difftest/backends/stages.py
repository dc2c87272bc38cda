"""`stage`: a named step of a backend's route, such as an exporter that several runtimes share."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from difftest.errors import InvalidInput

# Is told a stage's name, and whether it has ended or only begun.
LISTENER: ContextVar[Callable[[str, bool], object]] = ContextVar("listener", default=lambda name, ended: None)
# Is given a stage's name and what its function returned.
KEEPER: ContextVar[Callable[[str, object], object]] = ContextVar("keeper", default=lambda name, made: None)
# The stages in which `Model` builds these forms.
ONNX_MODEL, KERAS_MODEL = "ONNX model", "Keras"
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class stage:
    """Name the work of a function or a `with` block. A failure in it is reported under that name."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InvalidInput('Give the stage a name: @difftest.stage("my exporter").')

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def staged(*arguments: P.args, **keywords: P.kwargs) -> T:
            with self:
                made = function(*arguments, **keywords)
            KEEPER.get()(self.name, made)
            return made

        return staged

    def __enter__(self) -> None:
        LISTENER.get()(self.name, False)

    def __exit__(self, error: object, *details: object) -> None:
        if error is None:
            LISTENER.get()(self.name, True)
