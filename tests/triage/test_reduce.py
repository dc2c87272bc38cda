import contextlib
import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from difftest import Case, DifftestError
from difftest.case.axes import SIZE_NAMES
from difftest.case.space import Space
from difftest.strategies import cases
from difftest.triage.moves import simplifications
from difftest.triage.reduce import reduce
from tests.support import EVERYTHING, quick

OPTIONS = {"scripted": [False, True]}
SPACE = Space.supporting(EVERYTHING, OPTIONS)
ANY_CASE = cases(**EVERYTHING, options=OPTIONS)
LARGE = Case(
    direction="bidirectional", layers=5, input_size=48, hidden_size=48, steps=9, batch=9, proj_size=7,
    layout="batch_first", lengths=[3, 9, 4, 1, 9, 2, 2, 8, 5], initial_state="random", dtype="float64",
    bias=False, form="loop",
    traced_at={"steps": 5, "batch": 4}, weight_scale=4.0, seed=99, options={"scripted": True},
)  # fmt: skip


@pytest.mark.parametrize(
    ("fails", "minimum"),
    [
        (lambda case: True, Case()),
        (lambda case: case.hidden_size > 20, Case(hidden_size=21)),
        (lambda case: case.input_size % 16 == 0, Case(input_size=16)),
        (lambda case: case.input_size == case.hidden_size > 2, Case(input_size=3, hidden_size=3)),
        (lambda case: case.steps == case.batch > 1, Case(steps=2, batch=2)),
        (lambda case: case.projection, Case(hidden_size=2, proj_size=1)),
        (lambda case: case.lengths and len(set(case.lengths)) > 1, Case(steps=2, batch=2, lengths=[2, 1])),
        (lambda case: case.lengths and min(case.lengths) < case.steps, Case(steps=2, lengths=[1])),
        (lambda case: case.dynamic_batch, Case(batch=2, traced_at={"steps": 1, "batch": 3})),
        (
            lambda case: case.options and case.direction != "forward",
            Case(direction="reverse", options={"scripted": True}),
        ),
    ],
)
def test_it_reaches_the_known_minimum(fails, minimum):
    assert reduce(LARGE, fails, SPACE) == minimum


def plainly_simpler(case):
    """Worked out without the reducer's moves, so that a move which it lacks is missed here."""
    changes = [{name: value} for name, value in vars(Case()).items()]
    changes += [{name: getattr(case, name) - 1} for name in (*SIZE_NAMES, "proj_size")]
    changes += [{name: getattr(case, name) - 1 for name in ("input_size", "hidden_size")}]
    for name in set(EVERYTHING) & set(vars(case)):
        changes += [
            {name: value} for value in EVERYTHING[name][: EVERYTHING[name].index(getattr(case, name))]
        ]
    for change in changes:
        with contextlib.suppress(DifftestError):
            if (other := dataclasses.replace(case, **change)) != case:
                yield other


@quick(60)
@given(ANY_CASE, st.sets(st.sampled_from(sorted(SPACE.axes)), max_size=3), st.booleans())
def test_the_result_fails_and_no_single_simplification_does(case, needed, needs_equal_sizes):
    if needs_equal_sizes:
        case = dataclasses.replace(case, input_size=case.hidden_size + 8, hidden_size=case.hidden_size + 8)

    def keeps(other, name):
        if name in SIZE_NAMES:
            return getattr(other, name) >= getattr(case, name) // 2
        # Any value but the default will do, so resetting the axis is not enough.
        return SPACE.value(other, name) != SPACE.value(Case(), name) or SPACE.value(
            case, name
        ) == SPACE.value(Case(), name)

    def fails(other):
        equal = other.input_size == other.hidden_size >= 5
        return all(keeps(other, name) for name in needed) and (equal or not needs_equal_sizes)

    result = reduce(case, fails, SPACE)
    assert fails(result)
    assert not list(filter(fails, plainly_simpler(result)))
    assert reduce(result, fails, SPACE) == result


@quick(60)
@given(ANY_CASE)
def test_only_the_default_case_has_no_simplification(case):
    assert bool(simplifications(case, SPACE)) == (case != Case())
