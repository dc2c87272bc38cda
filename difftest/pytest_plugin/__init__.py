"""The pytest plugin's hooks.

Every pytest run on the machine loads this file, and so does a worker whose adapter stands in a test module.
So it imports nothing, not even pytest, until it meets a suite or one of its own flags.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest

SUITE_ATTRIBUTE = "difftest_suite"  # of the test function that `suite` returns
MARKER = "difftest"
SUMMARY_PROPERTY = "difftest"  # a report's properties reach the main process under xdist, and JUnit files

# The name in `Settings`, the flag's value, and its help.
_FLAGS = (
    ("max_cases", "N", "Generated cases per suite. Default: 100, unless a time is given."),
    ("max_time", "TIME", "Time per suite, such as 90s or 1h."),
    ("seed", "N|random", "Default: 0, so that a run repeats."),
    ("where", "CONDITION", "Generate only such cases, as in 'layers>=2'."),
    ("require", "CONDITION", "Like --difftest-where, but overrides `supports`, and a refusal fails."),
    ("case", "JSON|FILE", "Judge this one case, and nothing else."),
    ("export", "DIR", "Write a report and a script for each finding."),
    ("baseline", "FILE", "The list of known bugs. Default: difftest-baseline.toml."),
    ("state", "DIR", "Where runs and findings are kept. Default: .difftest."),
    ("workers", "N", "Cases to run at once. Default: from cores and memory."),
    ("timeout", "TIME", "The limit per case."),
    ("warm_up_timeout", "TIME", "The limit for starting a worker."),
    ("max_memory", "SIZE", "The memory that one case may take."),
    ("env", "NAME", "Run the backend in a side environment, or under another Python."),
    ("overlays", "NAME==VERSION|NAME@PATH", "Lay another release or a checkout over the environment."),
)
_REPEATABLE = ("where", "require", "overlays")
_SPELLINGS = {"overlays": ["with"], "export": ["export", "out"]}


def given_flags(config: pytest.Config) -> dict[str, Any]:
    values = {name: config.getoption(f"difftest_{name}") for name, _, _ in _FLAGS}
    return {name: value for name, value in values.items() if value is not None}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("difftest", "difftest: fuzzing of recurrent-network converters")
    for name, metavar, text in _FLAGS:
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
