"""`Refusals`: works out what a backend refuses, keeps a run away from that, and probes it now and then."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from difftest.backends.refusals import Refusal
from difftest.case import Case
from difftest.case.covering import outside, varied_cases
from difftest.case.remaining import has_cases
from difftest.case.space import Space
from difftest.errors import InvalidInput
from difftest.findings.finding import Trigger
from difftest.findings.refusal_result import RefusalResult
from difftest.findings.signature import gist
from difftest.judging.verdict import UNSUPPORTED, Verdict
from difftest.judging.wording import symptom
from difftest.runtime.runner import Runner
from difftest.search.shortening import short_cells, shortened
from difftest.triage.failures import Triage
from difftest.triage.predicates import reduced_with_trigger
from difftest.triage.subject import Probe
from difftest.worker.second_opinion import CONVERTER

_FIRST_PROBES = 4  # of each region
_FIRST_GAP, _LATER_GAP = 2, 100  # generated cases before each of those, and before each later one
_MOST_REGIONS_FITTED = 12
_MOST_REASONS = 20
_MOST_REMEMBERED = 300  # cases that were not refused, to fit by


@dataclass(eq=False)
class _Region:
    conditions: Trigger
    reason: str | None  # None until the adapter has given one
    declared: bool
    is_final: bool = False  # the declaration refuses these cases, whatever the converter would do
    probes: Iterator[Case] = field(default_factory=lambda: iter(()))
    probed: list[tuple[Case, Verdict]] = field(default_factory=list)


class Refusals:
    def __init__(
        self,
        declared: Sequence[Refusal],
        runner: Runner,
        triage: Triage,
        focus: Space,
        draw: Callable[[Space], Iterator[Case]],
    ) -> None:
        self._runner, self._triage, self._space = runner, triage, runner.space
        self._focus, self._draw = focus, draw
        self._regions = [_Region(one.conditions, one.reason, True, bool(one.reason)) for one in declared]
        for region in self._regions:
            region.probes = self._probes_of(region)
        self._counts: Counter[str] = Counter()  # generated cases, by the gist of the reason
        self._examples: dict[str, tuple[Case, str]] = {}  # each with its whole reason
        self._unfitted: dict[str, Case] = {}
        self._taken: dict[Case, bool] = {}
        self._fitted = self._gap = 0

    def avoids(self, case: Case) -> bool:
        return any(self._met_by(case))

    def region_met(self, case: Case) -> Trigger:
        return next((region.conditions for region in self._met_by(case)), ())

    def note(self, case: Case, verdict: Verdict) -> None:
        """Take in a generated case."""
        self._learn(case, verdict)
        if verdict.status == UNSUPPORTED and (key := gist(verdict.reason)) in self._examples:
            self._counts[key] += 1
            if not self.avoids(case):
                self._unfitted[key] = case

    def follow_up(self) -> None:
        """After each generated case. A reason that has come only once is not worth steering around yet."""
        for key in [key for key in self._unfitted if self._counts[key] > 1]:
            self._fit(key)
        self._gap += 1
        for region in sorted(self._regions, key=lambda one: len(one.probed)):
            if self._gap < (_FIRST_GAP if len(region.probed) < _FIRST_PROBES else _LATER_GAP):
                return
            if case := next(region.probes, None):
                self._gap = 0
                return self._probe(region, case)

    def finish(self) -> None:
        for key in list(self._unfitted):
            self._fit(key)

    def results(self) -> list[RefusalResult]:
        by_reason: dict[str, list[_Region]] = {key: [] for key in self._examples}
        for region in self._regions:
            if region.reason and (region.probed or gist(region.reason) in by_reason):
                by_reason.setdefault(gist(region.reason), []).append(region)
        return [self._result(key, regions) for key, regions in by_reason.items()]

    def _result(self, key: str, regions: list[_Region]) -> RefusalResult:
        probed = [probe for region in regions for probe in region.probed]
        case, reason = self._examples.get(key) or (probed[0][0], str(regions[0].reason))
        known = self._triage.known
        wrong = [
            (one, verdict)
            for one, verdict in probed
            if verdict.mismatches and known.unexplained(one, verdict)
        ]
        return RefusalResult(
            reason,
            case,
            # One region may be refused in several wordings, such as one for each kind of cell.
            tuple(region.conditions for region in regions or itertools.islice(self._met_by(case), 1)),
            declared=any(region.declared for region in regions),
            cases=self._counts[key],
            probes=len(probed),
            right=sum(verdict.passed for _, verdict in probed),
            wrong=len(wrong),
            wrong_case=wrong[0][0] if wrong else None,
            symptom=symptom(wrong[0][1]) if wrong else "",
        )

    def _met_by(self, case: Case) -> Iterator[_Region]:
        return (region for region in self._regions if self._space.meets(case, region.conditions))

    def _probes_of(self, region: _Region) -> Iterator[Case]:
        """Outside the other regions, whose refusals would come first."""
        part = self._focus.narrowed(region.conditions)
        if has_cases(part):
            part = outside(part, (other.conditions for other in self._regions if other is not region))
            with contextlib.suppress(InvalidInput):  # its conditions on the rows cannot all hold
                first = (
                    shortened(case, part, short_cells(part)) for case in varied_cases(part, _FIRST_PROBES)
                )
                yield from itertools.chain(first, self._draw(part))

    def _probe(self, region: _Region, case: Case) -> None:
        if region.is_final:
            region.probed.append((case, self._runner.asking(CONVERTER).verdict(case)))
            return
        verdict = self._runner.verdict(case)
        self._learn(case, verdict)
        region.probed.append((case, Verdict(verdict.status)))
        if verdict.failed:
            self._triage.account_for(case, verdict)

    def _learn(self, case: Case, verdict: Verdict) -> None:
        met = [region for region in self._met_by(case) if not region.is_final]
        if verdict.status == UNSUPPORTED:
            if len(self._examples) < _MOST_REASONS:
                self._examples.setdefault(gist(verdict.reason), (case, verdict.reason))
            if len(list(self._met_by(case))) == 1 == len(met):
                met[0].reason = met[0].reason or verdict.reason
        elif verdict.passed or verdict.mismatches:  # an error may have come before the refusal
            if met or len(self._taken) < _MOST_REMEMBERED:
                self._taken[case] = False
            # Such a region is too wide. It is searched like any other, and what is refused there fitted anew.
            self._regions = [region for region in self._regions if region not in met]
            for region in met:
                for other, result in region.probed:
                    if region.reason and result.status == UNSUPPORTED:
                        self._unfitted.setdefault(gist(region.reason), other)

    def _fit(self, key: str) -> None:
        case, probe = self._unfitted.pop(key), Probe(self._runner, self._runner.verdict)
        if self._fitted >= _MOST_REGIONS_FITTED or self.avoids(case):
            return
        self._fitted += 1

        def shows(other: Case) -> bool | None:
            if self.avoids(other):
                return None
            if (verdict := probe(other)).status == UNSUPPORTED:
                return gist(verdict.reason) == key or None
            return False if verdict.passed or verdict.mismatches else None

        if shows(case):
            case, conditions = reduced_with_trigger(case, shows, probe, self._taken)
            if not any(region.reason and gist(region.reason) == key for region in self._regions):
                self._examples[key] = case, probe(case).reason
            self._regions.append(region := _Region(conditions, probe(case).reason, declared=False))
            region.probes = self._probes_of(region)
        for other, verdict in probe.verdicts.items():
            if verdict.failed:
                self._triage.account_for(other, verdict)
