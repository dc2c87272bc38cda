"""`difftest.suite`. A worker that imports a test module calls it too, so it only notes what was asked."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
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
    file = Path(caller.f_globals.get("__file__", "-")).absolute()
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
    # pytest places a test, and its skips, by its code: a one-line function can stand at the caller's line.
    test = lambda request: _run(request)  # noqa: E731
    test.__code__ = test.__code__.replace(co_filename=str(file), co_firstlineno=caller.f_lineno)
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
