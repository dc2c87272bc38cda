import pytest

from difftest import Case
from difftest.case.conditions import Condition
from difftest.findings.baseline import add_to_baseline
from difftest.findings.signature import Signature
from difftest.judging.symptoms import Symptom
from tests.plugin.planted import plant
from tests.test_baseline import NAME, PLAIN, changed

pytest_plugins = ["pytester"]


def test_a_known_bug_is_expected_and_another_still_fails(project):
    add_to_baseline(project.path / NAME, [PLAIN, changed(PLAIN, id="other", backend="other")])
    project.toy("deep", "reverse")
    run = project.pytest("--difftest-seed=9")
    assert run.having("failed") == {"direction-bidirectional"}
    assert run.outcomes["known-aaaa0001"] == "xfailed" and "known-other" not in run.outcomes
    assert PLAIN.reason in run.messages["known-aaaa0001"]
    assert project.shell(run.command("accept")).returncode == 0

    run = project.pytest("--difftest-seed=10")
    assert run.status == 0
    assert run.outcomes["layers-2+"] == run.outcomes["direction-bidirectional"] == "xfailed"


def test_an_entry_may_be_fixed_changed_renamed_or_untestable(project):
    def raising(name, exception):
        signs = frozenset({Symptom("exception", f"convert {exception} name_in_an_older_release")})
        triggers = ((Condition("layout", "==", "batch_first"),),)
        return changed(
            PLAIN, id=name, case=Case(layout="batch_first"), signature=Signature(signs), triggers=triggers
        )

    other_way = changed(PLAIN, id="changed", case=Case(direction="bidirectional"))
    untestable = changed(PLAIN, id="gru", case=Case(cell="gru"))
    add_to_baseline(project.path / NAME, [PLAIN, other_way, raising("renamed", "KeyError"), untestable])
    project.toy("reverse", "raise")
    run = project.pytest("-k", "known")
    assert run.outcomes == {
        "known-aaaa0001": "passed",
        "known-changed": "failed",
        "known-renamed": "xfailed",
        "known-gru": "failed",
    }
    assert "1 xpassed" in run.text and "toy: aaaa0001 is fixed" in run.text
    assert project.pytest("-k", "aaaa0001", "-o", "xfail_strict=true").status == 1


def test_what_an_entry_excuses_ends_when_its_own_case_changes(project):
    add_to_baseline(project.path / NAME, [changed(PLAIN, case=Case(layers=2, bias=False))])
    with (project.path / NAME).open("a") as baseline:
        baseline.write('excuses = ["layers >= 2"]\n')
    project.toy("deep", "raise", keywords="regressions='found'")
    project.write("found/raises.json", '{"layers": 2, "layout": "batch_first"}')
    selection = ("-k", "known or regression")
    assert project.pytest(*selection).outcomes == {
        "known-aaaa0001": "xfailed",
        "regression-raises": "xfailed",
    }
    plant(project.path, "segfault", "raise")
    assert project.pytest(*selection).outcomes == {"known-aaaa0001": "failed", "regression-raises": "failed"}


def test_regression_cases_are_replayed_one_test_each(project):
    project.toy("raise", keywords="max_cases=1, export='tests/found', where='layout=batch_first'")
    run = project.pytest("-k", "batch_first")
    assert project.shell(run.command("script")).returncode == 1
    (report,) = (project.path / "tests/found").iterdir()

    add_to_baseline(project.path / NAME, [PLAIN])
    project.toy("raise", "deep", keywords="regressions='tests/found'")
    project.write("tests/found/good/case.json", "{}")
    project.write("tests/found/deep.json", '{"layers": 3, "batch": 2}')
    project.write("tests/found/gru.json", '{"cell": "gru"}')
    project.write("tests/found/damaged.json", '{"layer": 3}')
    project.write("tests/unrelated/case.json", "{}")
    run = project.pytest("-k", "regression")
    assert run.outcomes == {
        f"regression-{report.name}": "failed",
        "regression-good": "passed",
        "regression-deep": "xfailed",
        "regression-gru": "failed",
        "regression-damaged": "failed",
    }
    assert "KeyError" in run.messages[f"regression-{report.name}"]
    assert "Did you mean 'layers'" in run.messages["regression-damaged"]

    plant(project.path)
    assert project.pytest("-k", report.name).outcomes == {f"regression-{report.name}": "passed"}


@pytest.mark.slow
def test_a_recorded_case_that_gets_worse_fails_the_suite_as_far_as_k_admits_it(project):
    project.toy("reverse")
    assert project.shell(project.pytest().command("accept")).returncode == 0
    plant(project.path, "reverse", "no_stacks")
    assert project.pytest("-k", "not layers").status == 0
    run = project.pytest()
    assert run.having("failed") == {"layers-2+"} and "newly refused when layers >= 2" in run.text
    assert project.shell(run.command("accept")).returncode == 0
    assert project.pytest().status == 0
