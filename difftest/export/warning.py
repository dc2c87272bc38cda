"""Whether a converter says anything while it gives wrong numbers. Only if it does not is a bug silent."""

from __future__ import annotations

import re
from typing import NamedTuple

from difftest.case.axes import COUNTS
from difftest.export.machine import without_folders
from difftest.findings.facts import is_unusual
from difftest.findings.finding import Finding
from difftest.findings.signature import gist
from difftest.runtime.runner import Runner
from difftest.triage.moves import ways_out

_WARNS = re.compile(r"warn|error|fail|ignor|unsupported|not support|can't|cannot", re.IGNORECASE)
_NOT_ABOUT_NUMBERS = re.compile("deprecat", re.IGNORECASE)
_WIDTH = 300


class Warned(NamedTuple):
    line: str
    is_indiscriminate: bool  # a passing case gets it too


def warning_about(finding: Finding, subject: Runner, printed: str) -> Warned | None:
    """One that no passing case nearby gets, or else one that names what the bug needs.

    `printed` is the output of a script that stands alone. It may leave out an exporter that warns.
    """
    if finding.verdict.fault or finding.attachment:
        return None
    own = _warnings(subject.fresh_verdict([*finding.sequence, finding.case]).log)
    if printed:
        in_script = set(map(gist, _warnings(printed)))
        own = [line for line in own if gist(line) in in_script]
    controls = _passing_logs(finding, subject) if own else []
    anyway = {gist(line) for log in controls for line in _warnings(log)}
    features = {
        re.sub("(ing|s)$", "", condition.axis.partition("_")[0])
        for condition in finding.trigger or ()
        if is_unusual(condition, finding) and condition.axis.isidentifier() and condition.axis not in COUNTS
    }
    features |= {word for word in (finding.signature.variant or "").split("-")[1:] if word[3:]}
    about = [line for line in own if any(re.search(rf"\b{word}", line.lower()) for word in features)]
    about += [line for line in own if controls and gist(line) not in anyway]
    line = min(about, key=lambda line: gist(line) in anyway, default=None)
    return Warned(line[:_WIDTH], gist(line) in anyway) if line else None


def _passing_logs(finding: Finding, subject: Runner) -> list[str]:
    """Of the nearest passing case, and of each other that lacks one thing that the bug needs."""
    needs = [one for one in finding.trigger or () if is_unusual(one, finding)]
    near = (finding.nearest_passing, *ways_out(finding.case, needs, subject.space, subject.admits))
    verdicts = (subject.fresh_verdict([case]) for case in dict.fromkeys(near) if case)
    return [verdict.log for verdict in verdicts if verdict.passed]


def _warnings(log: str) -> list[str]:
    """Python follows each of its own with the indented line that gave it."""
    lines = (line for line in without_folders(log).splitlines() if not line.startswith(" "))
    return [line.strip() for line in lines if _WARNS.search(line) and not _NOT_ABOUT_NUMBERS.search(line)]
