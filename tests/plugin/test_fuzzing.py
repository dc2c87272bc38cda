import re

import pytest

from difftest import Case
from tests.plugin.planted import plant

pytest_plugins = ["pytester"]


def test_a_bug_is_shown_once_and_lf_follows_it_until_it_is_fixed(project):
    project.toy("reverse")
    run = project.pytest()
    assert (run.status, run.having("failed")) == (1, {"direction-bidirectional"})
    assert run.text.count("minimal case:") == 1
    for part in ("trigger:  *direction = bidirectional", "expected ", "actual "):
        assert re.search(part, run.text)
    assert "pytest_plugin/" not in run.text
    assert run.having("passed") == run.outcomes.keys() - {"direction-bidirectional"}
    replay = run.command("replay")
    assert "still fails" in project.shell(replay).stdout

    plant(project.path, "reverse")
    run = project.pytest("--lf", "--difftest-seed=random", "--difftest-max-cases=1")
    assert run.outcomes == {"direction-bidirectional": "failed"}
    assert project.converted()[0] == Case(direction="bidirectional")
    assert run.command("replay") == replay

    plant(project.path)
    assert project.pytest("--lf").outcomes == {"direction-bidirectional": "passed"}


@pytest.mark.slow
def test_under_xdist_the_work_is_done_once_and_as_without_it(project):
    project.toy("raise", "deep", keywords="max_cases=15")
    alone = project.pytest("--difftest-state=alone", "--difftest-workers=1")
    converted = project.converted()
    assert alone.having("failed") == {"layout-batch_first", "layers-2+"}
    plant(project.path, "raise", "deep")
    spread = project.pytest("-p", "xdist", "-n", "2", "--difftest-workers=1", apart=True)
    assert spread.outcomes == alone.outcomes
    assert spread.text.count("minimal case:") == 2
    assert set(project.converted()) == set(converted)
    assert len(project.converted()) < 1.5 * len(converted)
    assert spread.text.count("toy: seed 0, ") == 1


@pytest.mark.slow
def test_a_segfault_fails_one_test_and_pytest_goes_on(project):
    project.toy("segfault", keywords="max_cases=1, where='layers=1'")
    project.write("test_zzz.py", "def test_later(): pass")
    run = project.pytest("-k", "bias or test_later")
    assert run.outcomes == {"bias-false": "failed", "test_later": "passed"}
    assert "SIGSEGV" in run.messages["bias-false"]


def test_selection_steers_the_fuzzing(project):
    project.toy()
    run = project.pytest("-k", "bidirectional or batch_first")
    assert run.outcomes == {"direction-bidirectional": "passed", "layout-batch_first": "passed"}
    assert len(project.converted()) == 20
    assert all(case.direction != "forward" or case.layout == "batch_first" for case in project.converted())

    plant(project.path, "reverse")
    run = project.pytest("-k", "not bidirectional")
    assert run.status == 0 and set(run.outcomes.values()) == {"passed"}
    assert {case.direction for case in project.converted()} == {"forward"}


def test_a_bug_met_under_two_selected_features_is_reduced_once(project):
    project.toy("deep", keywords="max_cases=6, where='layers>=2'")
    run = project.pytest("-k", "bias or batch_first")
    assert sorted(run.outcomes.values()) == ["failed", "skipped"]
    assert run.text.count("minimal case:") == 1
    assert project.converted().count(Case()) == 1  # the passing neighbour, which each reduction would try


def test_a_bug_is_not_left_to_a_test_that_is_skipped(project):
    project.toy("deep", keywords="max_cases=2, where='layers>=2'")
    project.write(
        "conftest.py",
        "import pytest\n"
        "def pytest_itemcollected(item):\n"
        "    item.add_marker(pytest.mark.skipif('layers' in item.name, reason='slow'))",
    )
    assert project.pytest("-k", "layers or bias").outcomes == {"layers-2+": "skipped", "bias-false": "failed"}


def test_a_run_that_judges_nothing_fails_and_x_stops_there(project):
    project.toy("decline")
    run = project.pytest("-x")
    assert (run.status, run.outcomes) == (1, {"general": "failed"})
    assert "not today" in run.messages["general"]


def test_require_adds_a_feature_and_takes_no_refusal(project):
    project.toy("decline", keywords="max_cases=2")
    run = project.pytest("--difftest-require=cell=gru", "-k", "gru")
    assert run.outcomes == {"cell-gru": "failed"}
    assert "minimal case: cell=gru" in " ".join(run.text.split())
    plant(project.path)
    assert project.shell(run.command("on any machine")).returncode == 0


def test_a_time_lifts_the_count_and_a_random_seed_is_printed(project):
    project.toy(keywords="max_cases=1, seed=5")
    # So few cases exist that they run out long before the time does.
    narrow = "input_size=1 and weight_scale=1 and seed=0 and masking=none and bias and layout=time_major"
    narrow += " and frames=plain and weight_spread=even and calls=2 and later_calls=alike"
    where = f"--difftest-where=layers=1 and steps=1 and batch=1 and hidden_size=1 and {narrow}"
    run = project.pytest("--difftest-max-time=1h", "--difftest-seed=random", where)
    seed, cases = re.search(r"toy: seed (\d+), (\d+) judged cases", run.text).groups()
    assert (run.status, cases) == (0, "6")
    assert seed not in ("0", "5")


def test_a_feature_does_not_pass_if_it_is_refused_in_part_or_was_never_at_work(project):
    project.toy("one_step", "no_bias_first", keywords="max_cases=40")
    run = project.pytest()
    assert run.status == 0 and run.outcomes["layers-2+"] == "passed"
    assert {"bias-false", "direction-bidirectional", "masking-lengths"} <= run.having("skipped")
    assert "it transposes the bias" in run.messages["bias-false"]
    assert "when steps >= 2: it takes one step" in run.text
