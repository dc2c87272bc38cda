"""Fuzz a suite once for all its selected features, and count each case to the features that it has."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from difftest.campaign.events import Finished, Found, Judged, Withdrawn
from difftest.campaign.result import RunResult
from difftest.case.conditions import Condition
from difftest.findings.baseline import KnownBug
from difftest.findings.finding import ALWAYS, FIXED, Finding
from difftest.findings.known import Failure
from difftest.pytest_plugin.features import GENERAL, Feature, without
from difftest.pytest_plugin.tested import Tested

# For a feature that the general run did not reach.
_EXTRA_CASES = 5
_EXTRA_SECONDS = 10.0


@dataclass
class Tally:
    judged: int = 0
    failed: int = 0
    hits: Counter[str] = field(default_factory=Counter)  # failed cases by finding
    reasons: Counter[str] = field(default_factory=Counter)  # why the others were not judged

    @property
    def why_none_judged(self) -> str:
        return self.reasons.most_common(1)[0][0] if self.reasons else "none finished in the time given"


class Fuzzing:
    def __init__(self, tested: Tested, selected: Sequence[Feature]) -> None:
        self.tested = tested
        self.seed = tested.settings.seed_or_random()
        self.tallies = {feature: Tally() for feature in selected}
        self.total = Tally()
        self.findings: dict[str, Finding] = {}
        self.found_under: dict[str, Feature] = {}  # the focus of the campaign that met each finding first
        self.error: str | None = None

    def run(self, excluded: Sequence[Feature]) -> None:
        """One campaign over everything but `excluded`, if `GENERAL` is selected; else one per feature."""
        settings, selected = self.tested.settings, list(self.tallies)
        self.tested.release_worker()
        if GENERAL in selected:
            self._campaign(
                GENERAL, without(excluded, self.tested.space), settings.max_cases, settings.max_time
            )
            cases: int | None = min(_EXTRA_CASES, settings.max_cases or _EXTRA_CASES)
            seconds = settings.max_time and _EXTRA_SECONDS
        else:
            cases = settings.max_cases and math.ceil(settings.max_cases / len(selected))
            seconds = settings.max_time and settings.max_time / len(selected)
        for feature in selected:
            tally = self.tallies[feature]
            reached = GENERAL in selected and (tally.judged or tally.reasons or feature == GENERAL)
            if not (reached or self.error):
                others = without(excluded, self.tested.space.narrowed(feature.conditions))
                self._campaign(feature, [*feature.conditions, *others], cases, seconds)

    def _campaign(
        self, feature: Feature, focus: Iterable[Condition], cases: int | None, seconds: float | None
    ) -> None:
        tested = self.tested
        where = (*tested.settings.where, *map(str, focus))
        session = tested.session.changed(seed=self.seed, where=where, max_cases=cases, max_time=seconds)
        # What an earlier campaign of this run found counts as known, so that it is not reduced again.
        met = {
            name: KnownBug.of(finding)
            for name, finding in self.findings.items()
            if finding.complete and not finding.known
        }
        events = session.run(
            [tested.target],
            told=met,  # the store keeps the first account of each, in which it is not marked as known
            baseline=(*tested.known, *met.values()),
            lenient_time=feature != GENERAL,  # a share of the time may be less than a warm-up
        )
        with contextlib.closing(events):
            for event in events:
                match event:
                    case Judged():
                        self._count(event)
                    case Found(finding=finding) if finding.status != FIXED:
                        self._keep(finding, feature)
                    case Withdrawn(id=identifier):
                        self.findings.pop(identifier, None)
                    case Finished(result=result):
                        self._finish(result, feature, cases)

    def _keep(self, finding: Finding, feature: Feature) -> None:
        self.findings[finding.id] = finding
        self.found_under.setdefault(finding.id, feature)

    def _finish(self, result: RunResult, feature: Feature, cases: int | None) -> None:
        for finding in result.findings:
            if finding.id not in self.findings:  # the store could not take it
                self._keep(finding, feature)
        (backend,) = result.backends.values()
        # That a feature is always declined is for its own test to say.
        declined = backend.cases == cases and not backend.judged
        self.error = result.error or (None if declined else backend.error)

    def _count(self, event: Judged) -> None:
        case, verdict = event.case, event.verdict
        hits = self._explaining(event) if verdict.failed else []
        having = (feature for feature in self.tallies if self.tested.space.meets(case, feature.conditions))
        for tally in (self.total, *(self.tallies[feature] for feature in having)):
            if verdict.passed or verdict.failed:
                tally.judged += 1
                tally.failed += verdict.failed
                tally.hits.update(hits)
            else:
                tally.reasons[verdict.reason] += 1

    def _explaining(self, event: Judged) -> list[str]:
        failure = Failure(event.case, event.verdict, self.tested.declaration, self.tested.space)
        findings = self.findings.values()
        firm = [finding.id for finding in findings if failure.covered_by(finding.pattern)]
        loose = [found.id for found in findings if found.reproduces != ALWAYS or found.pattern.data_dependent]
        return firm or loose or list(self.findings)
