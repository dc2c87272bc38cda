"""`difftest diff`, on two checkouts of a small library."""

import json

import pytest

from tests.support import ROOT, difftest, difftest_json

ADAPTER = """
import difftest
import toyconv
from tests.trust.inline import SMALL

@difftest.backend(supports=SMALL, forkable=True)
def toy(model):
    return toyconv.convert(model)
"""
LIBRARY = """
import random
from tests.outcomes.faults import *
from tests.trust.inline import right

def flaky(model):
    is_hit = not model.case.bias and random.SystemRandom().random() < 0.5
    return right(model, y=lambda y: -y if is_hit else y)

convert = {}
"""


@pytest.fixture
def diff(tmp_path):
    (tmp_path / "toy.py").write_text(ADAPTER)

    def run(base, head, *more):
        for folder, adapter in {"main": base, "branch": head}.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            (tmp_path / folder / "toyconv.py").write_text(LIBRARY.format(adapter))
        sides = ("--base", "toyconv@main", "--with", "toyconv@branch")
        words = ("diff", "-b", "toy.py:toy", *sides, "--seed", 1, "--max-cases", 24, *more)
        process, result = difftest_json(*words, cwd=tmp_path, variables={"PYTHONPATH": str(ROOT)})
        found = {(one["change"], json.dumps(one["case"])) for one in result["differences"]}
        return process, found

    return run


def test_each_kind_of_change_is_reduced_and_written_for_a_pull_request(diff, tmp_path):
    process, found = diff(
        "refusing(lambda case: case.layout == 'batch_first', port(BiasLessIsBent))",
        "refusing(lambda case: case.initial_state == 'random', port(BackwardSquashed), '<b>no</b> | state')",
        "--markdown",
        "pr.md",
    )
    assert process.returncode == 1
    assert found >= {
        ("broken", '{"direction": "bidirectional"}'),
        ("newly refused", '{"initial_state": "random"}'),
        ("fixed", '{"bias": false}'),
        ("newly supported", '{"layout": "batch_first"}'),
    }
    assert "toy: broken when direction = bidirectional\n" in process.stdout
    page = (tmp_path / "pr.md").read_text()
    assert "| toy | newly refused | when initial_state = random | passes |" in page
    assert r"\<b>no\</b> \| state |" in page


def test_a_failure_that_changes_is_a_regression(diff):
    process, found = diff("port(BackwardSquashed)", "port(BackwardSquashed, UpperBackwardLayersHalved)")
    assert (process.returncode, found) == (1, {("changed", '{"direction": "bidirectional", "layers": 2}')})


def test_a_fix_that_uncovers_an_old_bug_is_only_a_fix(diff):
    process, found = diff("port(BackwardSquashed, BiasLessIsBent)", "port(BiasLessIsBent)")
    assert (process.returncode, found) == (0, {("fixed", '{"direction": "bidirectional"}')})


def test_a_flaky_bug_of_both_sides_is_no_difference(diff):
    process, found = diff("flaky", "flaky", "--where", "not bias")
    assert (process.returncode, found) == (0, set())


def test_what_cannot_be_compared_is_never_clean(diff, tmp_path):
    process, _ = diff("missing_name", "port()")
    assert process.returncode == 2 and "Under --base" in process.stderr
    process, _ = diff(*["refusing(lambda case: True)"] * 2)
    assert process.returncode == 2 and "could be compared" in process.stderr
    process = difftest("diff", "-b", "toy.py:toy", "--base", "main", cwd=tmp_path)
    assert process.returncode == 2 and "--base takes NAME==VERSION or NAME@PATH" in process.stderr


def test_a_library_beside_its_adapter_does_not_stand_in_for_the_base(tmp_path):
    for folder, adapter in {"main": "port()", "branch": "port(BiasLessIsBent)"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "toyconv.py").write_text(LIBRARY.format(adapter))
    (tmp_path / "branch/toy.py").write_text(ADAPTER)
    words = ("diff", "-b", "branch/toy.py:toy", "--base", "toyconv@main", "--where", "not bias")
    process = difftest(*words, "--max-cases", 1, cwd=tmp_path, variables={"PYTHONPATH": str(ROOT)})
    assert process.returncode == 1 and "broken when bias = false" in process.stdout
