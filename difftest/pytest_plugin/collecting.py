"""Turn a suite into tests: one per regression case, per entry of the baseline, and per feature."""

from __future__ import annotations

import os

import pytest

from difftest.errors import DifftestError
from difftest.pytest_plugin.features import features_of
from difftest.pytest_plugin.names import MARKER
from difftest.pytest_plugin.options import given_case
from difftest.pytest_plugin.regressions import regressions_in
from difftest.pytest_plugin.running import Check, Part, run
from difftest.pytest_plugin.suites import Suite
from difftest.pytest_plugin.tested import Tested, where_started

_PARAMETER = "difftest_part"


def parametrize(metafunc: pytest.Metafunc, suite: Suite) -> None:
    checks: list[tuple[str, Check | str]]
    try:
        with where_started(metafunc.config):
            node = metafunc.definition
            test = f"{os.path.relpath(node.path)}::{node.nodeid.partition('::')[2]}"
            tested = Tested(metafunc.config, suite, test)
            checks = [(name, Check(tested, part)) for name, part in _parts(tested, suite)]
    except (
        DifftestError
    ) as error:  # an error of collection would keep the repository's other tests from running
        checks = [("setup", str(error))]
    # Not an argument of the test, so that without the plugin it can say what is missing.
    metafunc.fixturenames.append(_PARAMETER)
    mark = getattr(pytest.mark, MARKER)
    metafunc.parametrize(
        _PARAMETER, [pytest.param(name, id=name, marks=mark(run, check)) for name, check in checks]
    )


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
