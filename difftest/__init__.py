"""Property-based differential testing for converters of recurrent networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from difftest.backends.adapter import Model, backend
    from difftest.backends.stages import stage
    from difftest.case import Case
    from difftest.errors import DifftestError, Unsupported
    from difftest.judging.assertion import assert_matches
    from difftest.programs.command import command
    from difftest.programs.conversation import Program
    from difftest.programs.process import run_program
    from difftest.pytest_plugin.suites import model_suite, suite

__version__ = "0.1.0"
__all__ = [
    "Case",
    "DifftestError",
    "Model",
    "Program",
    "Unsupported",
    "assert_matches",
    "backend",
    "command",
    "model_suite",
    "run_program",
    "stage",
    "suite",
]

# Loaded on first use: `import difftest` stays quick, and a worker needs none of the coordinator's libraries.
_HOMES = {
    "Case": "case",
    "DifftestError": "errors",
    "Model": "backends.adapter",
    "Program": "programs.conversation",
    "Unsupported": "errors",
    "assert_matches": "judging.assertion",
    "backend": "backends.adapter",
    "command": "programs.command",
    "model_suite": "pytest_plugin.suites",
    "run_program": "programs.process",
    "stage": "backends.stages",
    "suite": "pytest_plugin.suites",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'difftest' has no attribute {name!r}")
    return getattr(import_module(f"difftest.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
