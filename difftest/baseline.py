"""The baseline: a committed list of known bugs."""

from __future__ import annotations

from dataclasses import dataclass

from difftest.case import Case
from difftest.finding import ALWAYS, Pattern


@dataclass(frozen=True)
class KnownBug:
    id: str
    backend: str
    case: Case
    pattern: Pattern
    reproduces: str = ALWAYS
    sequence: tuple[Case, ...] = ()
    reason: str = ""
    link: str = ""
