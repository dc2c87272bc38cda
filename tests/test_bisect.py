import math
import os
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from difftest.campaign.bisect import bisect
from difftest.errors import BackendError, DifftestError
from difftest.judging.verdict import FAILED, PASSED, Verdict
from difftest.worker.outcome import Fault
from tests.environments.toy import (
    ADAPTER,
    CORRECT,
    NO_IMPORT,
    RAISES,
    WRONG,
    use_local_index,
    write_package,
    write_wheel,
)
from tests.support import difftest, difftest_command, difftest_json
from tools import regressions

RELEASES = [Version(f"1.{minor}") for minor in range(64)]
PASS = Verdict(PASSED)


def raising(function, message="bad shape"):
    return Verdict(
        FAILED, "exception", "convert", fault=Fault("exception", "convert", message, "E", function)
    )


def search(good, bad, judge):
    return bisect("toyconv", RELEASES, RELEASES[good], RELEASES[bad], judge, lambda trial: None)


@given(change=st.integers(1, 63), is_fix=st.booleans(), broken=st.sets(st.integers(1, 62)))
def test_the_nearest_testable_releases_around_the_change_are_named(change, is_fix, broken):
    def judge(release):
        if release.minor in broken:
            raise BackendError("no import")
        return PASS if (release.minor >= change) == is_fix else raising("convert")

    found = search(63, 0, judge) if is_fix else search(0, 63, judge)

    before = max(set(range(change)) - broken)
    after = min(set(range(change, 64)) - broken)
    assert (found.failing.minor, found.passing.minor) == ((before, after) if is_fix else (after, before))
    assert found.untested == RELEASES[before + 1 : after]
    assert broken or len(found.attempts) <= 2 + math.log2(len(RELEASES))


def test_a_run_of_broken_releases_away_from_the_change_is_not_walked_through():
    def judge(release):
        if 15 < release.minor < 55:
            raise BackendError("no import")
        return PASS if release.minor < 5 else raising("convert")

    assert len(search(0, 63, judge).attempts) < 15


def test_a_renamed_function_is_the_same_failure_and_another_error_is_not():
    def judge(release):
        if release.minor == 10:
            return raising("setup", "no such flag")
        return PASS if release.minor < 10 else raising("new" if release.minor > 40 else "old")

    found = search(0, 63, judge)
    assert (found.passing, found.untested, found.failing) == (RELEASES[9], [RELEASES[10]], RELEASES[11])


@pytest.mark.parametrize(
    ("verdict", "message"), [(PASS, "passes .* --bad"), (raising("f"), "fails .* --good")]
)
def test_the_ends_are_checked(verdict, message):
    with pytest.raises(DifftestError, match=message):
        search(0, 63, lambda release: verdict)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "toy.py").write_text(ADAPTER)
    (tmp_path / "case.json").write_text('{"steps": 2}')
    return tmp_path


@pytest.mark.slow
def test_the_command_names_a_fix_and_says_what_it_skipped(project, monkeypatch):
    index = use_local_index(project, monkeypatch)
    sources = {"1.7": WRONG, "1.8": WRONG, "1.9": NO_IMPORT, "1.10": RAISES, "1.12": CORRECT, "1.13": CORRECT}
    for version, source in sources.items():
        write_wheel(index, version, source)
    write_wheel(index, "1.11").write_text("no zip file")
    command = ["bisect", "case.json", "-b", "toy.py:convert", "--package", "toyconv"]

    process, result = difftest_json(*command, "--good", "1.13", "--bad", "1.7", cwd=project)

    assert process.returncode == 0
    assert (result["package"], result["failing"], result["passing"]) == ("toyconv", "1.8", "1.12")
    assert result["untested_between"] == ["1.9", "1.10", "1.11"]
    said = " ".join((process.stdout + process.stderr).split())
    for reason in ("built for another machine", "fails in another way", "does not install"):
        assert reason in said

    unpublished = difftest(*command, "--good", "2.0", "--bad", "1.7", cwd=project)
    assert unpublished.returncode == 2
    assert "1.13" in unpublished.stderr


@pytest.mark.slow
def test_the_nightly_job_bisects_a_new_finding_from_the_pinned_release(project, monkeypatch):
    index = use_local_index(project, monkeypatch)
    for version, source in {"1.0": CORRECT, "1.1": CORRECT, "1.2": WRONG, "1.3": WRONG}.items():
        write_wheel(index, version, source)
    run = difftest("run", "-b", "toy.py:convert", "--with", "toyconv==1.3", "--max-cases", 2, cwd=project)
    assert run.returncode == 1
    (project / "pins.txt").write_text("toyconv==1.0\n")
    monkeypatch.setattr(regressions, "CONSTRAINTS", project / "pins.txt")
    monkeypatch.chdir(project)
    regressions.main(".difftest", "bisected.md")
    assert "Broken by toyconv 1.2; 1.1 passes." in (project / "bisected.md").read_text()


@pytest.mark.slow
def test_git_bisect_run_with_check_finds_the_commit_past_one_that_does_not_import(project):
    checkout = project / "checkout"

    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        variables = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(["git", *identity, *arguments], cwd=checkout, env=variables, text=True)

    checkout.mkdir()
    git("init", "--quiet")
    for number, source in enumerate([CORRECT, CORRECT, NO_IMPORT, NO_IMPORT, CORRECT, WRONG, WRONG]):
        write_package(checkout / "src", f"{source}# {number}\n")
        git("add", "src/toyconv/__init__.py")
        git("commit", "--quiet", "--message", f"change {number}")
    check = difftest_command("check", "../case.json", "-b", "../toy.py:convert", "--with", "toyconv@.")
    git("bisect", "start", "HEAD", "HEAD~6")

    # As in docs/environments.md.
    output = git("bisect", "run", "sh", "-c", f"{shlex.join(check)}; s=$?; exit $((s == 2 ? 125 : s))")

    assert git("log", "-1", "--format=%s", "refs/bisect/bad") == "change 5\n"
    assert git("rev-parse", "--short=12", "refs/bisect/bad").strip() in output
    assert "# skip:" in git("bisect", "log")
