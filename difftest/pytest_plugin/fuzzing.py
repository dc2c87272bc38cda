"""Fuzz a suite once for all its selected features, and count each case to the features that it has."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from difftest.campaign.events import Finished, Judged
from difftest.campaign.result import RunResult
from difftest.pytest_plugin.features import GENERAL, Feature, without
from difftest.pytest_plugin.tested import Tested


@dataclass
class Tally:
    judged: int = 0
    failed: int = 0
    shown_to_work: int = 0  # passed, with the feature at work
    hits: set[str] = field(default_factory=set)  # the findings that its failed cases count to
    reasons: Counter[str] = field(default_factory=Counter)  # why the others were not judged

    @property
    def why_none_judged(self) -> str:
        return self.reasons.most_common(1)[0][0] if self.reasons else "none finished in the time given"


class Fuzzing:
    def __init__(self, tested: Tested, selected: Sequence[Feature]) -> None:
        self.tested = tested
        self.seed = tested.settings.seed_or_random()
        self.tallies = {feature: Tally() for feature in selected}
        self.result = RunResult(self.seed)
        self.error: str | None = None

    def run(self, excluded: Sequence[Feature]) -> None:
        """One campaign: over all but `excluded` if `GENERAL` is selected, or else over each feature."""
        tested, space = self.tested, self.tested.space
        tested.release_worker()
        foci = tuple(
            (*feature.conditions, *without(excluded, space.narrowed(feature.conditions)))
            for feature in self.tallies
        )
        at_work = tuple((*focus, *feature.at_work) for focus, feature in zip(foci, self.tallies, strict=True))
        shares = 1 if GENERAL in self.tallies else len(foci)  # it comes first
        cases = tested.settings.max_cases and math.ceil(tested.settings.max_cases / shares) * shares
        session = tested.session.changed(seed=self.seed, max_cases=cases)
        events = session.run(
            [tested.target], baseline=tested.known, foci=foci[:shares], extra_foci=at_work[shares:]
        )
        with contextlib.closing(events):
            for event in events:
                if isinstance(event, Judged):
                    self._count(event)
                elif isinstance(event, Finished):
                    self.result = event.result
        roots = {way.id: finding.id for finding in self.result.findings for way in finding.ways}
        for tally in self.tallies.values():  # ways are grouped only at the end
            tally.hits = {roots.get(name, name) for name in tally.hits}
        (backend,) = self.result.backends.values()
        self.error = self.result.error or backend.error

    def _count(self, event: Judged) -> None:
        case, verdict = event.case, event.verdict
        space = self.tested.space
        for feature, tally in self.tallies.items():
            if not space.meets(case, feature.conditions):
                continue
            if verdict.passed or verdict.failed:
                tally.shown_to_work += verdict.passed and space.meets(case, feature.at_work)
                tally.judged += 1
                tally.failed += verdict.failed
                tally.hits.update(event.findings)
            else:
                tally.reasons[verdict.reason] += 1
