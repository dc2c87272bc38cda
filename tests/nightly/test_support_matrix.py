"""Converter by feature: what each cell may say."""

import pytest

from difftest import Case
from difftest.case.axes import AXES
from difftest.case.grammar import read_conditions
from difftest.case.space import Space
from difftest.findings.finding import Finding
from difftest.findings.signature import Signature
from difftest.judging.coverage import Coverage
from difftest.judging.symptoms import Symptom
from difftest.judging.verdict import Verdict
from difftest.reporting.support_matrix import support_by_feature, tallies_of
from tools.converter_table.__main__ import pages

GRU, STACKED = Case(cell="gru"), Case(layers=2)


def bug(trigger, kind="value", case=GRU):
    triggers = () if trigger is None else (tuple(read_conditions(trigger, AXES)) if trigger else (),)
    return Finding("0", "toy", case, Verdict("failed"), Signature(frozenset({Symptom(kind, "y")})), triggers)


def states(counted, *findings):
    coverage = Coverage(Space.supporting({"cell": ["lstm", "gru"]}))
    for case, status in counted:
        coverage.record(case, status)
    row = support_by_feature(tallies_of(coverage.to_dict()), findings, "pytorch")
    return {name: f"{one.word} {one.count_text}".strip() for name, one in row.items()}


def test_only_a_passing_case_makes_a_feature_right():
    counted = [
        *((Case(seed=seed), "passed") for seed in range(9)),
        (Case(layout="batch_first"), "passed"),
        (STACKED, "failed"),
        (GRU, "unsupported"),
        (Case(bias=False), "inconclusive"),
    ]
    row = states(counted)
    assert (row["LSTM"], row["stacked"], row["GRU"]) == ("right 10", "hidden 1", "refused 1")
    assert row["batch first"] == "few 1"
    assert row["no bias"] == row["lengths"] == row["projection"] == "untested"
    assert "peepholes" not in row


@pytest.mark.parametrize(
    ("finding", "marked"),
    [
        (bug("layers >= 3 and not bias"), {"stacked": "wrong*", "no bias": "wrong*"}),
        (bug("final_states = c"), {}),  # a usual LSTM is right
        (bug("cell = gru and steps >= 2", "exception"), {"GRU": "error"}),
        (bug("masking in [lengths, mask]"), {"lengths": "wrong"}),  # it claims no mask
        (bug("direction = bidirectional and padded"), {"bidirectional": "wrong*", "lengths": "wrong*"}),
        (bug("hidden_size >= 9"), {"LSTM": "wrong", "GRU": "wrong"}),
        (bug("cell = lstm and layers = 1"), {"LSTM": "wrong"}),
        (bug(""), {"LSTM": "wrong", "GRU": "wrong"}),
        (bug(None, case=STACKED), {"stacked": "wrong"}),
    ],
)
def test_every_bug_stands_under_what_it_needs(finding, marked):
    assert {name: state for name, state in states([], finding).items() if state != "untested"} == marked


def test_the_published_pages_are_current():
    assert not [path.name for path, text in pages().items() if path.read_text() != text], "Run ./dev pages."
