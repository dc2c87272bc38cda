"""Each way in which a command can end."""

import pytest

from difftest import Case
from difftest.backends.specs import Command
from difftest.errors import BackendError
from difftest.judging.assertion import judge_here
from difftest.worker.loader import load_backend
from tests.programs.support import CLIPPED, FILES, PYTHON, checked, command

pytestmark = pytest.mark.converter


def verdict_of(text, case=CLIPPED):
    return judge_here(load_backend(Command.parse(text).spec), Case(**case))


@pytest.fixture(autouse=True)
def in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("fault", "kind", "ending", "words"),
    [
        ("error7", "exception", "exit status 1", "planted failure 7"),
        ("segfault", "crash", "SIGSEGV", "entering the kernel"),
        ("missing", "exception", "missing output", "0.npy is missing (it wrote 1.npy, 2.npy)"),
        ("truncated", "exception", "truncated output", "6 bytes in place of 8"),
        ("empty", "exception", "truncated output", "ends within its header"),
        ("padded", "exception", "oversized output", "16 bytes in place of 8"),
        ("endless", "exception", "oversized output", "more than 16 MB"),
        ("text", "exception", "unreadable output", "is no .npy file"),
        ("pickle", "exception", "unreadable output", "no array of numbers"),
    ],
)
def test_a_fault_is_named_with_what_the_program_said(tmp_path, fault, kind, ending, words):
    found = verdict_of(command(tmp_path, f"clip={fault}")).fault
    assert (found.kind, found.exception) == (kind, ending) and words in found.message


@pytest.mark.parametrize(
    ("fault", "status", "kind"),
    [("big-endian", "passed", None), ("extra", "failed", "shape"), ("refuse", "unsupported", None)],
)
def test_other_verdicts(tmp_path, fault, status, kind):
    case = {**CLIPPED, "batch": 2, "lengths": [2, 1], "initial_state": "random"}
    verdict = verdict_of(command(tmp_path, f"clip={fault}"), case)
    assert (verdict.status, verdict.kind) == (status, kind)


@pytest.mark.parametrize(
    ("start", "remedy"),
    [
        ("./absent", "Build or install it"),
        ("./runtime.py", "chmod"),
        ("A=1 ./rt", "`env`"),
        ("sh -c ./absent", "Build or install what it lacks"),
        (f"{PYTHON} absent.py", "on any model"),
        (f"{PYTHON} -c 'import absent'", "on any model"),
        (
            f"{PYTHON} -c 'import os, sys; open(sys.argv[1]); os.execv(\"./absent\", sys.argv)'",
            "on any model",
        ),
        ("false", "on any model"),
    ],
)
def test_a_program_that_is_not_set_up_is_no_finding(tmp_path, start, remedy):
    command(tmp_path)
    with pytest.raises(BackendError, match=remedy):
        verdict_of(f"{start} {FILES}")


def test_swapped_folders_are_no_finding_though_it_refuses_some_models(tmp_path):
    swapped = command(tmp_path, "GRU=refuse").replace("{inputs} {outputs}", "{outputs} {inputs}")
    with pytest.raises(BackendError, match="correct the command"):
        verdict_of(swapped, {**CLIPPED, "lengths": [1]})


def test_a_program_that_reads_each_model_and_fails_on_it_is_a_finding(tmp_path):
    assert verdict_of(command(tmp_path, "X=error1")).fault.key_line == "planted failure 1"


def test_no_shell_sees_the_command(tmp_path):
    assert verdict_of(command(tmp_path, "';touch made;=x'", "'$(touch made)=x'")).passed
    assert not (tmp_path / "made").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "kind"), [("hang", "timeout"), ("flood", "flood")])
def test_a_program_that_never_ends_is_stopped_and_leaves_no_files(tmp_path, monkeypatch, fault, kind):
    monkeypatch.setattr("tempfile.tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    process, result = checked(tmp_path, command(tmp_path, f"clip={fault}"), "--timeout", 2)
    assert (process.returncode, result["kind"], list(scratch.iterdir())) == (1, kind, [])
