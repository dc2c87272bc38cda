"""The body of a suite's tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pytest

from difftest.baseline import KnownBug
from difftest.case import Case
from difftest.errors import DifftestError
from difftest.pytest_plugin import MARKER, SUMMARY_PROPERTY
from difftest.pytest_plugin.blame import outcomes_of
from difftest.pytest_plugin.collecting import Check
from difftest.pytest_plugin.features import GENERAL, Feature, features_of
from difftest.pytest_plugin.fuzzing import Fuzzing
from difftest.pytest_plugin.outcome import FAIL, FIXED, KNOWN, SKIP, Outcome
from difftest.pytest_plugin.replaying import replay_case, replay_entry, replay_regression
from difftest.pytest_plugin.sharing import Outcomes, once
from difftest.pytest_plugin.subject import Subject, where_started
from difftest.reporting.facts import printable

_CUT_SHORT = Outcome(
    FAIL, "The fuzzing of this suite was cut short in the test that began it. See that test."
)


def run(request: pytest.FixtureRequest, check: Check | str) -> None:
    """A text in place of a check says why the suite could not be set up."""
    __tracebackhide__ = True
    try:
        with where_started(request.config):
            outcome = Outcome(FAIL, check) if isinstance(check, str) else _outcome(request, check)
    except DifftestError as error:
        outcome = Outcome(FAIL, str(error))
    status, message, summary = map(printable, outcome)
    if summary:
        request.node.user_properties.append((SUMMARY_PROPERTY, summary))
    if status in (KNOWN, FIXED):
        # As a marker, so that --runxfail and pytest's setting for strictness apply.
        request.applymarker(pytest.mark.xfail(reason=message))
    if status in (FAIL, KNOWN):
        pytest.fail(message, pytrace=False)
    if status == SKIP:
        pytest.skip(message)


def _outcome(request: pytest.FixtureRequest, check: Check) -> Outcome:
    subject, part = check.subject, check.part
    if isinstance(part, Case):
        return replay_case(subject, part)
    selected = list(dict.fromkeys(_features(request.session.items, subject)))
    if isinstance(part, Feature):
        # What is left of the id is the same for all features, unless a parametrized fixture makes variants.
        variant = "".join(request.node.nodeid.rsplit(part.id, 1))
        return once(request, variant, lambda: _fuzz(subject, selected)).get(part.id, _CUT_SHORT)
    outcome = replay_entry(subject, part) if isinstance(part, KnownBug) else replay_regression(subject, part)
    # Fuzzing fails if it judges nothing. Without it, a skip could leave a green run that judged nothing.
    return outcome._replace(status=FAIL) if outcome.status == SKIP and not selected else outcome


def _features(items: Iterable[pytest.Item], subject: Subject) -> Iterator[Feature]:
    for item in items:
        for check in (check for mark in item.iter_markers(MARKER) for check in mark.args):
            ours = isinstance(check, Check) and check.subject is subject
            # A test that will be skipped must not be the one to report a bug.
            if ours and isinstance(check.part, Feature) and not _will_be_skipped(item):
                yield check.part


def _will_be_skipped(item: pytest.Item) -> bool:
    conditions = (condition for mark in item.iter_markers("skipif") for condition in mark.args)
    return bool(item.get_closest_marker("skip")) or any(condition is True for condition in conditions)


def _fuzz(subject: Subject, selected: list[Feature]) -> Outcomes:
    selected.sort(key=lambda feature: (feature != GENERAL, feature.id))  # whatever order the tests run in
    config = subject.config
    # `-k "not gru"` means no GRU cases. --lf leaves out what passed, which says nothing of what a bug needs.
    by_name = (config.getoption("keyword") or config.getoption("deselect")) and not config.getoption(
        "lf", False
    )
    everything = features_of(subject.declaration.space, subject.space)
    excluded = [feature for feature in everything if feature not in selected]
    fuzzing = Fuzzing(subject, selected)
    try:
        fuzzing.run(excluded if by_name and GENERAL in selected else [])
    except DifftestError as error:
        fuzzing.error = str(error)
    return outcomes_of(fuzzing)
