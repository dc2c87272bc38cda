"""`Ending`: how one test ends."""

from __future__ import annotations

from typing import NamedTuple

PASS, FAIL, SKIP, KNOWN, FIXED = "pass", "fail", "skip", "known", "fixed"


class Ending(NamedTuple):
    status: str
    message: str = ""
    summary: str = ""  # a line for the end of the run
