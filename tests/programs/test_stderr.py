"""What a program's status and stderr are taken to mean."""

import pytest

from difftest.errors import BackendError, Unsupported
from difftest.programs.failure import error_of

TELLING = {
    "gcc": (
        "m.c: In function 'f':\nm.c:3:5: warning: unused variable 'error'\n"
        "m.c:9:1: error: 'h' undeclared\n    9 | h = error;\nmake: *** [all] Error 1",
        "m.c:9:1: error: 'h' undeclared",
    ),
    "python": (
        'Error reporting is on\nTraceback (most recent call last):\n  File "r.py", line 2\n'
        "    raise ValueError(why)\nValueError: odd size\nclosing",
        "ValueError: odd size",
    ),
    "node": (
        "/app/r.js:3\n  throw new Error(why);\n  ^\n\nError: odd size\n    at f (/app/r.js:3:9)\nNode.js",
        "Error: odd size",
    ),
    "rust": (
        "thread 'main' panicked at src/main.rs:2:5:\nindex out of bounds\nnote: run with `RUST_BACKTRACE=1`",
        "index out of bounds",
    ),
    "c++": (
        "terminate called after throwing an instance of 'std::runtime_error'\n  what():  odd size",
        "what():  odd size",
    ),
    "colours": ("loading\n\x1b[31mcannot reshape\x1b[0m\r\nbye", "cannot reshape"),
    "no-complaint": ("loading\nseven is odd\nWARNING: slow", "seven is odd"),
    "silent": ("", ""),
}


@pytest.mark.parametrize(("stderr", "line"), TELLING.values(), ids=TELLING)
def test_the_telling_line(stderr, line):
    assert error_of("rt", 1, stderr).line == line


def test_what_it_prints_for_any_model_tells_nothing():
    assert error_of("rt", 1, "error bound: 12\nodd size", ["error bound: 3"]).line == "odd size"


def test_the_telling_line_is_shown_however_much_follows():
    assert "error: first" in str(error_of("rt", 1, "error: first\n" + "detail\n" * 100))


@pytest.mark.parametrize(("status", "ending"), [(-11, "SIGSEGV"), (139, "SIGSEGV"), (-6, "SIGABRT")])
def test_a_signal_is_a_crash_also_through_a_shell(status, ending):
    error = error_of("rt", status, "free(): invalid pointer\nrun.sh: line 2: 7 Aborted (core dumped)")
    assert (error.is_crash, error.ending, error.line) == (True, ending, "")


def test_other_statuses():
    assert isinstance(error_of("rt", 3, "no GRU"), Unsupported)
    assert isinstance(error_of("rt", 127, "sh: rt: not found"), BackendError)
    assert not error_of("rt", 255, "").is_crash
