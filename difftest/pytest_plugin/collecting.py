"""Turn a suite into tests: one per regression case, baseline entry and feature; for a model, per backend."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

import pytest

from difftest.errors import DifftestError
from difftest.pytest_plugin.features import features_of
from difftest.pytest_plugin.names import MARKER
from difftest.pytest_plugin.options import given_case
from difftest.pytest_plugin.regressions import regressions_in
from difftest.pytest_plugin.running import Check, Part, run
from difftest.pytest_plugin.suites import ModelSuite, Suite
from difftest.pytest_plugin.tested import Tested, where_started

_PARAMETER = "difftest_part"


def parametrize(metafunc: pytest.Metafunc, suite: Suite | ModelSuite) -> None:
    tests: Sequence[tuple[str, Callable[..., None], object]]
    try:
        with where_started(metafunc.config):
            tests = (
                _of_a_backend(metafunc, suite) if isinstance(suite, Suite) else _of_a_model(metafunc, suite)
            )
    except DifftestError as error:
        # An error of collection would keep the repository's other tests from running.
        tests = [("setup", run, str(error))]
    # Not an argument of the test, so that without the plugin it can say what is missing.
    metafunc.fixturenames.append(_PARAMETER)
    mark = getattr(pytest.mark, MARKER)
    metafunc.parametrize(
        _PARAMETER, [pytest.param(name, id=name, marks=mark(body, check)) for name, body, check in tests]
    )


def _of_a_backend(metafunc: pytest.Metafunc, suite: Suite) -> list[tuple[str, Callable[..., None], Check]]:
    node = metafunc.definition
    tested = Tested(metafunc.config, suite, f"{os.path.relpath(node.path)}::{node.nodeid.partition('::')[2]}")
    return [(name, run, Check(tested, part)) for name, part in _parts(tested, suite)]


def _of_a_model(metafunc: pytest.Metafunc, suite: ModelSuite) -> list[tuple[str, Callable[..., None], str]]:
    from difftest.pytest_plugin.models import ModelTests

    tests = ModelTests(metafunc.config, suite)
    return [(name, tests.run, spec) for spec, name in tests.names.items()]


def _parts(tested: Tested, suite: Suite) -> list[tuple[str, Part]]:
    """The quick ones first, for -x."""
    if case := given_case(tested.config):
        return [("case", case)]
    regressions = regressions_in(suite.regressions) if suite.regressions else []
    return [
        *((regression.id, regression) for regression in regressions),
        *((f"known-{bug.id}", bug) for bug in tested.known),
        *((feature.id, feature) for feature in features_of(tested.declaration.space, tested.space)),
    ]
