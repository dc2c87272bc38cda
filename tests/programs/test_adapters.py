"""What a Python adapter gets from `run_program`, `Program` and `versions`."""

import subprocess
import sys

import numpy as np
import pytest

import difftest
from difftest.errors import BackendError
from difftest.findings.signature import message_of, says
from difftest.judging.assertion import judge_here
from difftest.programs.failure import ProgramError
from tests.support import difftest_json

SERVER = """
import json, os, sys
print("a banner")
for line in sys.stdin:
    request = json.loads(line, parse_constant=sys.exit)  # as strict as JavaScript
    print("x" * 200_000, file=sys.stderr)
    if request.get("die"):
        os.kill(os.getpid(), request["die"])
    print(json.dumps({"pid": os.getpid(), **request}), flush=True)
"""


def test_a_child_stays_alive_until_it_dies_and_is_then_started_again():
    program = difftest.Program([sys.executable, "-c", SERVER])
    array = np.random.default_rng(0).normal(size=(300, 200)).astype(np.float32)  # more than a pipe holds
    array[0, :3] = np.nan, np.inf, -np.inf
    reply = program.ask(nested=[{"x": array}])
    assert reply["nested"][0]["x"].tobytes() == array.tobytes() and program.ask()["pid"] == reply["pid"]
    with pytest.raises(difftest.Unsupported, match="no GRU"):
        program.ask(unsupported="no GRU")
    with pytest.raises(ProgramError, match="odd size"):
        program.ask(error="Error: odd size\n    at f (r.js:1:1)")
    assert program.ask()["pid"] == reply["pid"]
    with pytest.raises(ProgramError, match="died of SIGSEGV"):
        program.ask(die=11)
    assert program.ask()["pid"] != reply["pid"]


def test_a_step_takes_input_and_does_not_wait_for_a_child_that_it_leaves_behind():
    text = "words\n" * 100_000
    assert difftest.run_program(["sh", "-c", "tail -f /dev/null --pid=$PPID & cat"], input=text) == text
    with pytest.raises(BackendError, match="list of words"):
        difftest.run_program("cc model.c")


def by_run_program(script):
    difftest.run_program(["sh", "-c", script])


def by_subprocess(script):
    subprocess.run(["sh", "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize("run", [by_run_program, by_subprocess])
def test_two_errors_of_one_step_have_two_signatures(run):
    one, other = (
        judge_here(
            difftest.backend(lambda model, words=words: run(f"echo {words} >&2; exit 1")), difftest.Case()
        )
        for words in ("cannot unroll the loop", "odd hidden size")
    )
    assert "odd hidden size" in other.fault.message
    assert says(one, message_of(one)) and not says(other, message_of(one))


def test_a_declared_version_is_recorded(tmp_path):
    (tmp_path / "adapter.py").write_text(
        "import difftest\n"
        "@difftest.backend(versions=lambda: {'rt': difftest.run_program(['echo', '1.2'])})\n"
        "def mine(model):\n"
        "    difftest.run_program(['sh', '-c', 'kill -SEGV $$'])\n"
    )
    (tmp_path / "case.json").write_text("{}")
    _, result = difftest_json("check", "case.json", "-b", "adapter.py:mine", cwd=tmp_path)
    assert (result["kind"], result["stage"], result["versions"]["rt"]) == ("crash", "convert", "1.2")
