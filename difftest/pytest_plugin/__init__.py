"""The pytest plugin's hooks.

Every pytest run on the machine loads this file, and so does a worker whose adapter stands in a test module.
So it imports nothing, not even pytest, until it meets a suite or one of its own flags.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from difftest.pytest_plugin.names import FLAGS, MARKER, SUITE_ATTRIBUTE, SUMMARY_PROPERTY, given_flags

if TYPE_CHECKING:
    import pytest


_REPEATABLE = ("where", "require", "overlays")
_SPELLINGS = {"overlays": ["with"], "export": ["export", "out"]}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("difftest", "difftest: fuzzing of recurrent-network converters")
    for name, metavar, text in FLAGS:
        flags = (f"--difftest-{word}" for word in _SPELLINGS.get(name, [name.replace("_", "-")]))
        action = "append" if name in _REPEATABLE else "store"
        group.addoption(*flags, dest=f"difftest_{name}", action=action, metavar=metavar, help=text)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}: a test made by difftest.suite")
    if given_flags(config):
        from difftest.pytest_plugin.options import check_flags

        check_flags(config)


def pytest_pycollect_makeitem(collector: pytest.Module | pytest.Class, name: str, obj: object) -> None:
    if type(obj) is FunctionType and SUITE_ATTRIBUTE in vars(obj) and not collector.funcnamefilter(name):
        import pytest

        message = f"{name} is a difftest.suite that pytest will not run. Call it test_{name}."
        collector.warn(pytest.PytestCollectionWarning(message))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if suite := getattr(metafunc.function, "__dict__", {}).get(SUITE_ATTRIBUTE):
        from difftest.pytest_plugin.collecting import parametrize

        parametrize(metafunc, suite)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    groups: Iterable[list[Any]] = terminalreporter.stats.values()
    reports = (report for group in groups for report in group if getattr(report, "when", "") == "call")
    properties = (pair for report in reports for pair in getattr(report, "user_properties", ()))
    if lines := sorted({str(pair[1]) for pair in properties if pair[0] == SUMMARY_PROPERTY}):
        terminalreporter.section("difftest")
        for line in lines:
            terminalreporter.line(line)
