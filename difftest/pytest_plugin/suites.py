"""`suite` and `model_suite`. A worker that imports a test module calls them too, so they only take notes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from difftest.backends.adapter import Convert
from difftest.backends.specs import EXPORTERS, Command
from difftest.case.kinds import known_value
from difftest.errors import DifftestError, InvalidInput
from difftest.pytest_plugin.names import MARKER, SUITE_ATTRIBUTE


@dataclass(frozen=True, eq=False)
class Suite:
    backend: Convert | str
    file: Path  # in which `suite` was called; its paths start from there
    namespace: Mapping[str, Any]  # that module's globals
    keywords: Mapping[str, Any]  # those that were given, under their names in `Settings`
    regressions: Path | None
    export: Path | None
    via: str | None


@dataclass(frozen=True, eq=False)
class ModelSuite:
    model: str
    exported: str | None
    backends: Sequence[Convert | str]
    file: Path
    namespace: Mapping[str, Any]
    keywords: Mapping[str, Any]  # as `Suite` has them
    expected: Path | None
    inputs: Path | None
    carry: Sequence[str]
    chunks: int | None
    match: Sequence[str]
    options: Sequence[str]
    max_loss: float | str | None


def suite(
    backend: Convert | str | None = None,
    *,
    command: str | None = None,
    name: str | None = None,
    via: str | None = None,
    regressions: str | os.PathLike[str] | None = None,
    max_cases: int | None = None,
    max_time: float | str | None = None,
    seed: int | str | None = None,
    where: str | Sequence[str] | None = None,
    require: str | Sequence[str] | None = None,
    timeout: float | str | None = None,
    export: str | os.PathLike[str] | None = None,
) -> Callable[..., None]:
    """The tests of one backend: `test_my_converter = difftest.suite(my_converter)`.

    backend: an adapter defined at the top level of a module, or a name as `difftest run -b` takes it.
    command, name: in place of `backend`, a program as `difftest run --command` and `--name` take it.
    via: the exporter whose graphs an ONNX backend is given, as `--via` takes it.
    regressions: a folder of case files or exported reports, each of which becomes a test.
    The rest are defaults for the `--difftest-...` flags of the same names. Paths start from the calling file.
    """
    __tracebackhide__ = True
    if command is not None and backend is None:
        backend = Command.parse(command, name).spec
    elif command is not None or name is not None:
        raise InvalidInput("difftest.suite takes an adapter, or else command= with its name=. Leave one out.")
    if not (callable(backend) or isinstance(backend, str)):
        raise InvalidInput(
            f"difftest.suite takes one adapter, a backend's name or command=, not {backend!r}."
        )
    caller = sys._getframe(1)
    file = _file_of(caller)
    budget = {"max_cases": max_cases, "max_time": max_time, "seed": seed, "timeout": timeout}
    keywords = {**budget, "where": where, "require": require}
    described = Suite(
        backend,
        file,
        caller.f_globals,
        {key: value for key, value in keywords.items() if value is not None},
        regressions=None if regressions is None else file.parent / regressions,
        export=None if export is None else file.parent / export,
        via=None if via is None else known_value("via", via, EXPORTERS),
    )
    return _test_of(described, caller)


def model_suite(
    model: str | os.PathLike[str],
    exported: str | os.PathLike[str] | None = None,
    *,
    backends: Convert | str | Sequence[Convert | str] = (),
    expected: str | os.PathLike[str] | None = None,
    inputs: str | os.PathLike[str] | None = None,
    carry: str | Sequence[str] = (),
    chunks: int | None = None,
    match: str | Sequence[str] = (),
    options: str | Sequence[str] = (),
    max_loss: float | str | None = None,
    timeout: float | str | None = None,
) -> Callable[..., None]:
    """One test for each backend: `test_tagger = difftest.model_suite("tagger.onnx", expected="tagger.npz")`.

    The arguments are those of `difftest compare`. Paths start from the calling file. Without `backends`, each
    installed one of the model's format gets a test.
    """
    __tracebackhide__ = True
    caller = sys._getframe(1)
    file = _file_of(caller)
    if chunks is not None and not (isinstance(chunks, int) and chunks > 0):
        raise InvalidInput(f"chunks must be a whole number above 0, not {chunks!r}.")
    described = ModelSuite(
        str(file.parent / model),
        None if exported is None else str(file.parent / exported),
        [backends] if isinstance(backends, str) or callable(backends) else list(backends),
        file,
        caller.f_globals,
        {} if timeout is None else {"timeout": timeout},
        expected=None if expected is None else file.parent / expected,
        inputs=None if inputs is None else file.parent / inputs,
        carry=_texts("carry", carry),
        chunks=chunks,
        match=_texts("match", match),
        options=_texts("options", options),
        max_loss=max_loss,
    )
    return _test_of(described, caller)


def _texts(keyword: str, given: str | Sequence[str]) -> Sequence[str]:
    texts = [given] if isinstance(given, str) else given
    if not (isinstance(texts, (list, tuple)) and all(isinstance(text, str) for text in texts)):
        raise InvalidInput(f'{keyword} takes a text such as "NAME=VALUE", or a list of them, not {given!r}.')
    return texts


def _file_of(caller: FrameType) -> Path:
    return Path(caller.f_globals.get("__file__", "-")).absolute()


def _test_of(described: Suite | ModelSuite, caller: FrameType) -> Callable[..., None]:
    # pytest places a test, and its skips, by its code: a one-line function can stand at the caller's line.
    test = lambda request: _run(request)  # noqa: E731
    test.__code__ = test.__code__.replace(co_filename=str(described.file), co_firstlineno=caller.f_lineno)
    setattr(test, SUITE_ATTRIBUTE, described)
    in_class = "__qualname__" in caller.f_locals
    return staticmethod(test) if in_class else test


def _run(request: Any) -> None:
    __tracebackhide__ = True
    if not hasattr(request.config.option, "difftest_seed"):
        raise DifftestError(
            "The plugin is not loaded. Install difftest with pip, or pass -p difftest.pytest_plugin."
        )
    run, check = next(mark.args for mark in request.node.iter_markers(MARKER) if mark.args)
    run(request, check)
