"""One unexplained failure, taken all the way to a finding."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from difftest.case import Case
from difftest.case.edits import edited
from difftest.findings.finding import ALWAYS, FLAKY, SEQUENCE, Finding, Pattern, mint_id
from difftest.findings.known import KnownBugs
from difftest.judging.signs import akin, signs_of
from difftest.judging.verdict import Verdict
from difftest.triage.explain import COSTLY_KINDS, explanations, reseeded
from difftest.triage.moves import complexity, simplifications
from difftest.triage.reduce import reduce
from difftest.triage.stability import Stability, classify, measure_rate
from difftest.triage.subject import Probe, Subject

_MOST_RESEEDED_CALLS = 120
_REPEATS = 4  # of the minimal case, to catch a failure that comes and goes
# Each takes the whole time limit, so this bounds the reduction of a timeout.
_MOST_TIMEOUTS = 12
_MOST_FRESH_PROCESSES = 40


class _OverBudget(Exception):
    pass


class Investigation:
    """`finding` is at every moment the best account so far, so an interruption loses nothing."""

    def __init__(
        self,
        case: Case,
        verdict: Verdict,
        subject: Subject,
        known: KnownBugs,
        on_progress: Callable[[Finding], None],
        earlier: Mapping[Case, Finding],
    ) -> None:
        self._original, self._original_verdict = case, verdict
        self._subject = subject
        self._space = subject.space
        self._known = known
        self._on_progress = on_progress
        self._earlier = earlier
        self._target = akin(known.unexplained(case, verdict))
        self._probe = Probe(subject, subject.verdict)
        self._probe.verdicts[case] = verdict
        self._stability: Stability | None = None
        # Not those of the trigger's search: an earlier run may spare us that, and must change nothing else.
        self.met_in_reduction: dict[Case, Verdict] = {}
        name = subject.declaration.name
        pattern = Pattern(known.unexplained(case, verdict))
        self.finding = Finding(
            mint_id(name, case, verdict), name, case, verdict, pattern, padding=subject.declaration.padding
        )

    def run(self) -> Finding | None:
        """None if the case turns out to be merely slow."""
        self._update()
        if self._original_verdict.kind == "timeout":
            again = self._subject.fresh_verdict([self._original])
            if not again.failed and again.seconds > self._original_verdict.seconds / 4:
                return None
            stable = self._shows_in(self._original, again)
            if stable:
                self._reduce()
        elif stable := self._shows_in(self._original, self._probe.again(self._original)):
            self._reduce()
            self.met_in_reduction = dict(self._probe.verdicts)
            if self._take_over_earlier():
                return self.finding
            stable = self._repeats()
        if stable:
            self._update(reproduces=ALWAYS)
            self._look_past_chance()
        else:
            self._reduce_unstable()
        for explained in explanations(self.finding, self._probe, self._known, steady=self._stability is None):
            self._update(**vars(explained))
        self._update(trigger_calls=max(0, self._probe.calls - self.finding.shrink_calls))
        return self.finding

    def _update(self, **changes: Any) -> None:
        self.finding = dataclasses.replace(self.finding, **changes)
        self._on_progress(self.finding)

    def _adopt(self, case: Case, verdict: Verdict) -> None:
        self._update(
            id=mint_id(self.finding.backend, case, verdict),
            case=case,
            verdict=verdict,
            pattern=Pattern(self._known.unexplained(case, verdict)),
            sequence=self._stability.sequence(case) if self._stability else (),
        )

    def _shows_in(self, case: Case, verdict: Verdict) -> bool:
        return verdict.failed and bool(self._target & self._known.unexplained(case, verdict))

    def _reduce(self, most_calls: float = float("inf")) -> None:
        calls_before = self._probe.calls

        def fails(case: Case) -> bool:
            timeouts = sum(verdict.kind == "timeout" for verdict in self._probe.verdicts.values())
            if case not in self._probe.verdicts and (
                timeouts > _MOST_TIMEOUTS or self._probe.calls > most_calls
            ):
                raise _OverBudget
            if shown := self._shows_in(case, self._probe(case)):
                self._adopt(case, self._probe(case))
            return shown

        minimal = False
        with contextlib.suppress(_OverBudget):
            # With every output in view, the one that is wrong at the root can be followed as layers go.
            whole = edited(self.finding.case, self._space, returns="all")
            if whole and whole != self.finding.case and fails(whole):
                self._target = akin(self.finding.pattern.signs)
            reduce(self.finding.case, fails, self._space)
            minimal = True
        self._target = akin(self.finding.pattern.signs)
        self._update(
            minimal=minimal, shrink_calls=self.finding.shrink_calls + self._probe.calls - calls_before
        )

    def _take_over_earlier(self) -> bool:
        """Reuse an earlier run's analysis, if it had this case, these versions and this result."""
        earlier = self._earlier.get(self.finding.case)
        if not (
            earlier
            and earlier.complete
            and earlier.reproduces == ALWAYS
            and earlier.verdict == self.finding.verdict
        ):
            return False
        self._update(
            pattern=dataclasses.replace(earlier.pattern, triggers=earlier.pattern.triggers[:1]),
            **{
                name: getattr(earlier, name)
                for name in ("reproduces", "diagnosis", "nearest_passing", "trigger_calls")
            },
        )
        return True

    def _repeats(self) -> bool:
        case = self.finding.case
        repeats = 1 if self.finding.verdict.kind in (*COSTLY_KINDS, "crash") else _REPEATS
        return self._shows_in(case, self._subject.fresh_verdict([case])) and all(
            self._shows_in(case, self._probe.again(case)) for _ in range(repeats)
        )

    def _reduce_unstable(self) -> None:
        # What a warm process said of smaller cases cannot be trusted, so start again from the first.
        case, verdict = self._original, self._original_verdict
        self._target = akin(self._known.unexplained(case, verdict))

        def fails(other: Verdict) -> bool:
            return bool(self._target & signs_of(other))

        self._stability = stability = classify(case, verdict, fails, self._subject)
        self._adopt(case, verdict)
        self._update(reproduces=stability.reproduces, rate=stability.rate, minimal=False)
        self._probe = Probe(self._subject, stability.judge)
        self._probe.verdicts[case] = verdict
        if stability.reproduces != FLAKY:
            self._reduce(_MOST_FRESH_PROCESSES)
        elif stability.rate and stability.rate[0]:
            self._reduce()
            self._update(rate=measure_rate(self.finding.case, fails, self._subject))
        if stability.reproduces == SEQUENCE and self.finding.sequence != (self.finding.case,):
            self._reduce_sequence(fails)

    def _reduce_sequence(self, fails: Callable[[Verdict], bool]) -> None:
        """Simplify the earlier cases too, all in step: the one that poisons, or many that only add up."""
        count, last = len(self.finding.sequence), self.finding.case
        probe = Probe(self._subject, lambda case: self._subject.fresh_verdict([*[case] * count, last]))

        def poisons(case: Case) -> bool:
            return (case in probe.verdicts or probe.calls < _MOST_FRESH_PROCESSES) and fails(probe(case))

        if count == 1 or poisons(self.finding.sequence[0]):
            self._update(sequence=(reduce(self.finding.sequence[0], poisons, self._space),) * count)

    def _look_past_chance(self) -> None:
        """Go on reducing from any simpler case that only passed by the luck of its numbers."""
        most_calls = self._probe.calls + _MOST_RESEEDED_CALLS
        while not self.finding.verdict.fault and self._probe.calls < most_calls:
            neighbours = [
                case for case in simplifications(self.finding.case, self._space) if self._probe(case).passed
            ]
            retries = (other for case in neighbours for other in reseeded(case))
            limit = complexity(self.finding.case, self._space)
            simpler = (case for case in retries if complexity(case, self._space) < limit)
            lucky = next((case for case in simpler if self._shows_in(case, self._probe(case))), None)
            if lucky is None:
                return
            self._adopt(lucky, self._probe(lucky))
            self._reduce()
