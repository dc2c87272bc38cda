"""`Plan`: everything that decides what a campaign does."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from difftest.case import Case
from difftest.findings.entry import Entry
from difftest.findings.finding import Finding
from difftest.findings.outcome_record import OutcomeRecords
from difftest.runtime.target import Limits, Target
from difftest.search.steering import Focus


@dataclass(frozen=True)
class Plan:
    targets: tuple[Target, ...]
    seed: int
    max_cases: int | None = None  # per backend
    max_time: float | None = None  # seconds
    # For a limit that the user did not set: a backend still gets its turn after a long warm-up, and a
    # reduction that is under way gets time to finish.
    lenient_time: bool = False
    where: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    skip_unfitting: bool = False  # a backend with no case that meets the conditions is no error
    foci: tuple[Focus, ...] = ((),)  # the cases are shared between these, on top of `where`
    extra_foci: tuple[Focus, ...] = ()  # each gets a few more cases, if the others have missed it
    like: tuple[Case, ...] = ()  # layers of a user's model, from which each backend gets its `foci`
    workers: int = 1
    limits: Limits = field(default_factory=Limits)
    given_cases: tuple[Case, ...] | None = None  # judged and reduced in place of generated ones
    baseline: tuple[Entry, ...] = ()
    records: OutcomeRecords = field(default_factory=OutcomeRecords)
    replays_records: bool = True  # of several jobs, one does
    earlier: tuple[Finding, ...] = ()  # of past runs, each with its last status
    aliases: Mapping[str, str] = field(default_factory=dict)  # ids that they also answer to
