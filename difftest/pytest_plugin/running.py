"""The body of a suite's tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pytest

from difftest.case import Case
from difftest.errors import DifftestError
from difftest.findings.entry import Entry
from difftest.findings.facts import printable
from difftest.pytest_plugin.blame import endings_of
from difftest.pytest_plugin.ending import FAIL, FIXED, KNOWN, SKIP, Ending
from difftest.pytest_plugin.features import GENERAL, Feature, features_of
from difftest.pytest_plugin.fuzzing import Fuzzing
from difftest.pytest_plugin.names import MARKER, SUMMARY_PROPERTY
from difftest.pytest_plugin.regressions import Regression
from difftest.pytest_plugin.replaying import replay_case, replay_entry, replay_regression
from difftest.pytest_plugin.sharing import Endings, once
from difftest.pytest_plugin.tested import Tested, where_started

_CUT_SHORT = Ending(FAIL, "The fuzzing of this suite was cut short in the test that began it. See that test.")
Part = Feature | Entry | Regression | Case


@dataclass(frozen=True)
class Check:
    """What one test does."""

    tested: Tested
    part: Part


def run(request: pytest.FixtureRequest, check: Check | str) -> None:
    """A text in place of a check says why the suite could not be set up."""
    __tracebackhide__ = True
    try:
        with where_started(request.config):
            ending = Ending(FAIL, check) if isinstance(check, str) else _ending(request, check)
    except DifftestError as error:
        ending = Ending(FAIL, str(error))
    status, message, summary = map(printable, ending)
    if summary:
        request.node.user_properties.append((SUMMARY_PROPERTY, summary))
    if status in (KNOWN, FIXED):
        # As a marker, so that --runxfail and pytest's setting for strictness apply.
        request.applymarker(pytest.mark.xfail(reason=message))
    if status in (FAIL, KNOWN):
        pytest.fail(message, pytrace=False)
    if status == SKIP:
        pytest.skip(message)


def _ending(request: pytest.FixtureRequest, check: Check) -> Ending:
    tested, part = check.tested, check.part
    if isinstance(part, Case):
        return replay_case(tested, part)
    selected = list(dict.fromkeys(_features(request.session.items, tested)))
    if isinstance(part, Feature):
        # What is left of the id is the same for all features, unless a parametrized fixture makes variants.
        variant = "".join(request.node.nodeid.rsplit(part.id, 1))
        return once(request, variant, lambda: _fuzz(tested, selected)).get(part.id, _CUT_SHORT)
    ending = replay_entry(tested, part) if isinstance(part, Entry) else replay_regression(tested, part)
    # Fuzzing fails if it judges nothing. Without it, a skip could leave a green run that judged nothing.
    return ending._replace(status=FAIL) if ending.status == SKIP and not selected else ending


def _features(items: Iterable[pytest.Item], tested: Tested) -> Iterator[Feature]:
    for item in items:
        for check in (check for mark in item.iter_markers(MARKER) for check in mark.args):
            ours = isinstance(check, Check) and check.tested is tested
            # A test that will be skipped must not be the one to report a bug.
            if ours and isinstance(check.part, Feature) and not _will_be_skipped(item):
                yield check.part


def _will_be_skipped(item: pytest.Item) -> bool:
    conditions = (condition for mark in item.iter_markers("skipif") for condition in mark.args)
    return bool(item.get_closest_marker("skip")) or any(condition is True for condition in conditions)


def _fuzz(tested: Tested, selected: list[Feature]) -> Endings:
    selected.sort(key=lambda feature: (feature != GENERAL, feature.id))  # whatever order the tests run in
    config = tested.config
    # `-k "not gru"` means no GRU cases. --lf leaves out what passed, which says nothing of what a bug needs.
    by_name = (config.getoption("keyword") or config.getoption("deselect")) and not config.getoption(
        "lf", False
    )
    everything = features_of(tested.declaration.space, tested.space)
    excluded = [feature for feature in everything if feature not in selected]
    fuzzing = Fuzzing(tested, selected)
    try:
        fuzzing.run(excluded if by_name and GENERAL in selected else [])
    except DifftestError as error:
        fuzzing.error = str(error)
    return endings_of(fuzzing)
