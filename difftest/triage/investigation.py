"""One unexplained failure, taken all the way to a finding."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from difftest.case import Case, has_extreme_numbers
from difftest.case.cost import is_large
from difftest.case.edits import edited
from difftest.findings.finding import ALWAYS, FLAKY, SEQUENCE, Finding, mint_id
from difftest.findings.known import KnownBugs
from difftest.findings.signature import SLIGHT_ERROR, Signature
from difftest.judging.symptoms import WRONG_NUMBERS, Symptom, symptoms_in
from difftest.judging.verdict import FAILED, Verdict
from difftest.triage.evidence import Effort
from difftest.triage.explain import explanations, is_borne_out
from difftest.triage.flakiness import passes_needed, sample, within
from difftest.triage.growth import outgrown
from difftest.triage.moves import complexity, may_hide_by_luck, reseeded, simplifications
from difftest.triage.reduce import reduce
from difftest.triage.stability import (
    Stability,
    classify,
    on_repetition,
    steady_symptoms,
    verdict_past_history,
)
from difftest.triage.subject import Probe, Subject

_MOST_RESEEDED_CALLS = 120
_CALLS_BEFORE_DOUBT = 12  # if none of these simpler cases has failed, the first is run again
_GROSS_MARGIN = 10  # an error of so many tolerances does not fall below one in a neighbour by luck
_REPEATS = 4  # of the minimal case, to catch a failure that comes and goes
_REPEATS_BESIDE_A_FLAKY_BUG = 20
_FAILURES_TO_REDUCE_BY = 5
_FAILURES_FOR_A_RATE = 10
_FLAKY_REDUCTION = (5000, 120.0)  # at most so many calls, and seconds
_TRIES_FOR_ALWAYS = (60, 30.0)  # likewise. At a rate of 85%, 20 failures in a row are no rarity
# Each takes the whole time limit, so this bounds the reduction of a timeout.
_MOST_TIMEOUTS = 12
_MOST_FRESH_PROCESSES = 40


class _OverBudget(Exception):
    pass


class _Unsteady(Exception):
    pass


class Hidden(Exception):
    """Since its first run, a case raises another error. So does the simpler one that this holds."""

    def __init__(self, case: Case, verdict: Verdict) -> None:
        self.case, self.verdict = case, verdict


def first_account(case: Case, verdict: Verdict, subject: Subject, known: KnownBugs) -> Finding:
    """What `known` leaves unexplained in a failure, as an unfinished finding."""
    symptoms, name = known.unexplained(case, verdict), subject.declaration.name
    signature = Signature(symptoms, error=verdict.error_in({symptom.where for symptom in symptoms}))
    return Finding(mint_id(name, case, verdict), name, case, verdict, signature)


class Investigation:
    """`finding` is at every moment the best account so far, so an interruption loses nothing."""

    def __init__(
        self,
        case: Case,
        verdict: Verdict,
        subject: Subject,
        known: KnownBugs,
        on_progress: Callable[[Finding], None],
        earlier: Mapping[Case, Verdict],
    ) -> None:
        self._original, self._original_verdict = case, verdict
        self._subject = subject
        self._space = subject.space
        self._known = known
        self._on_progress = on_progress
        self._probe = Probe(subject, lambda other: verdict_past_history(other, subject, known), earlier)
        self._probe.verdicts[case] = verdict
        self._stability: Stability | None = None
        self.met = self._probe.verdicts  # the cases that it has run, but for those of an unsteady failure
        self.has_only_grown = False  # then `run` gives a known bug, with a larger error
        self.finding = first_account(case, verdict, subject, known)
        self._aim()

    def run(self, may_give_way: bool = False) -> Finding | None:
        """None if the case turns out to be merely slow. Raises Hidden only if it `may_give_way`."""
        self._update()
        effort = Effort.PATIENT
        if self._original_verdict.kind == "timeout":
            again = self._subject.fresh_verdict([self._original])
            if not again.failed and again.seconds > self._original_verdict.seconds / 4:
                return None
            stable = self._shows_in(self._original, again)
            if stable:
                self._reduce()
        elif stable := self._reduce_unless_unsteady(may_give_way):
            self._shed_chance_symptoms()
            if grown := outgrown(self.finding.case, self._probe, self._known):
                self.has_only_grown = True
                return grown
            case = self.finding.case
            stable = self._is_steady(case, self._subject.fresh_verdict([case]))
            if stable and self._is_clear_cut():
                if self._explain_briskly():
                    return self._finished()
                effort = Effort.SINGLY
            stable = stable and self._repeats()
        if stable:
            self._update(reproduces=ALWAYS)
            self._look_past_chance()
        else:
            self._reduce_unstable()
        steady = self.finding.reproduces == ALWAYS and self._shows_in_any_worker()
        for explained in explanations(self.finding, self._probe, self._known, steady, effort):
            self._update(**vars(explained))
        return self._finished()

    def _finished(self) -> Finding:
        self._update(trigger_calls=max(0, self._probe.calls - self.finding.shrink_calls))
        return self.finding

    def _reduce_unless_unsteady(self, may_give_way: bool) -> bool:
        """A repeat is dear, so it is made only if no simpler case fails, or one raises another error."""
        is_repeated = False

        def check() -> None:
            nonlocal is_repeated
            case, other = self.finding.case, not is_repeated and self._other_error()
            if other or (case == self._original and self._probe.calls == _CALLS_BEFORE_DOUBT):
                is_repeated, again = True, self._probe.again(case)
                if self._is_steady(case, again):
                    return
                if may_give_way and other and symptoms_in(again) == symptoms_in(self._probe(other)):
                    raise Hidden(other, self._probe(other))
                raise _Unsteady

        try:
            self._reduce(before_call=check)
        except _Unsteady:
            return False
        return True

    def _other_error(self) -> Case | None:
        """A case on the way that has raised an unexplained error, and not the one that is followed."""
        for case, verdict in self._probe.verdicts.items():
            is_another = verdict.kind == "exception" and not self._shows_in(case, verdict)
            if is_another and self._known.unexplained(case, verdict):
                return case
        return None

    def _shows_in_any_worker(self) -> bool:
        return self._stability is None and not self._known.may_fail_by_history(self.finding.case)

    def _is_clear_cut(self) -> bool:
        """Whether nothing hints that its numbers, or chance, decide if the minimal case fails."""
        case, verdict = self.finding.case, self.finding.verdict

        def is_gross(other: Case) -> bool:
            own = self._probe(other)
            gross = own.margin_in(own.outputs) >= _GROSS_MARGIN
            return self._shows_in(other, own) and own.calls == verdict.calls and gross

        return (
            not self.finding.is_costly
            and self._shows_in_any_worker()
            and not (has_extreme_numbers(case) or may_hide_by_luck(case) or case.later_calls == "varied")
            and not self._known.maybe_by_chance(case, verdict)
            and all(map(is_gross, (case, *reseeded(case))))
        )

    def _explain_briskly(self) -> bool:
        """False if its trigger is not borne out. Such a bug may need luck after all, or come and go."""
        steady = dataclasses.replace(self.finding, reproduces=ALWAYS)
        *_, explained = explanations(steady, self._probe, self._known, True, Effort.BRISK)
        if borne_out := is_borne_out(explained, self._probe, self._shows):
            self._update(**vars(explained))
        return borne_out

    def _update(self, **changes: Any) -> None:
        self.finding = dataclasses.replace(self.finding, **changes)
        self._on_progress(self.finding)

    def _aim(self) -> None:
        """Follow the symptoms of the finding so far. Those of a known flaky bug would lead back to that."""
        symptoms = self._symptoms_beyond_chance() or self.finding.signature.symptoms
        # Only the symptoms are held to, since the rest of a failure changes as its case shrinks.
        self._target = Finding("", "", self.finding.case, Verdict(FAILED), Signature(symptoms))
        if self.finding.reproduces == FLAKY:
            self._target = dataclasses.replace(self._target, reproduces=FLAKY)

    def _symptoms_beyond_chance(self) -> frozenset[Symptom]:
        finding = self.finding
        return finding.signature.symptoms - self._known.maybe_by_chance(finding.case, finding.verdict)

    def _adopt(self, case: Case, verdict: Verdict) -> None:
        account = first_account(case, verdict, self._subject, self._known)
        self._update(
            **{name: getattr(account, name) for name in ("id", "case", "verdict", "signature")},
            sequence=self._stability.sequence(case) if self._stability else (),
        )

    def _shows_in(self, case: Case, verdict: Verdict) -> bool:
        return verdict.failed and bool(self._known.shows(self._target, case, verdict))

    def _shows(self, case: Case) -> bool | None:
        return self._known.shows(self._target, case, self._probe(case))

    def _is_steady(self, case: Case, again: Verdict) -> bool:
        return self._shows_in(case, again) and bool(
            self._target.possible_symptoms & steady_symptoms(self._probe(case), again)
        )

    def _reduce(
        self, most_calls: float = float("inf"), before_call: Callable[[], None] = lambda: None
    ) -> None:
        calls_before = self._probe.calls

        def fails(case: Case) -> bool:
            timeouts = sum(verdict.kind == "timeout" for verdict in self._probe.verdicts.values())
            if case not in self._probe.verdicts and (
                timeouts > _MOST_TIMEOUTS or self._probe.calls > most_calls
            ):
                raise _OverBudget
            before_call()
            if shown := self._shows_in(case, self._probe(case)):
                self._adopt(case, self._probe(case))
            return shown

        minimal = False
        with contextlib.suppress(_OverBudget):
            # With every output in view, the one that is wrong at the root can be followed as layers go.
            whole = edited(self.finding.case, self._space, returns="all", final_states="both")
            if self.finding.verdict.mismatches and whole and whole != self.finding.case and fails(whole):
                self._aim()
            reduce(self.finding.case, fails, self._space)
            # A ReLU cell is one case of a set activation. Wrong numbers may come with any, and any cell.
            wider = edited(self.finding.case, self._space, cell="rnn_tanh", activations="relu")
            if (
                self.finding.case.cell == "rnn_relu"
                and self.finding.verdict.mismatches
                and wider
                and fails(wider)
            ):
                reduce(wider, fails, self._space)
            minimal = True
        self._aim()
        self._update(
            minimal=minimal, shrink_calls=self.finding.shrink_calls + self._probe.calls - calls_before
        )

    def _shed_chance_symptoms(self) -> None:
        """Look for a call of the minimal case that a known flaky bug has spared."""
        case = self.finding.case
        for _ in range(_REPEATS_BESIDE_A_FLAKY_BUG):
            if self._symptoms_beyond_chance() in (frozenset(), self.finding.signature.symptoms):
                return
            if self._shows_in(case, again := self._probe.again(case)):
                self._probe.verdicts[case] = again
                self._adopt(case, again)

    def _repeats_needed(self) -> int:
        return _REPEATS if self._symptoms_beyond_chance() else _REPEATS_BESIDE_A_FLAKY_BUG

    def _repeats(self) -> bool:
        case, verdict = self.finding.case, self.finding.verdict
        verdicts = (
            self._probe.again(case) for _ in range(1 if self.finding.is_costly else self._repeats_needed())
        )
        if not all(self._is_steady(case, again) for again in verdicts):
            return False
        # A seed that passes shows that the fault needs certain numbers, unless it fails when tried again.
        passing = (other for other in reseeded(case, _REPEATS) if self._shows(other) is False)
        doubtful = case if verdict.kind == "exception" else None if verdict.fault else next(passing, None)
        return doubtful is None or all(
            self._shows_in(doubtful, self._probe.again(doubtful)) == (doubtful == case)
            for _ in range(_REPEATS)
        )

    def _reduce_unstable(self) -> None:
        self._update(reproduces=FLAKY, minimal=False)  # until a history is found that accounts for it
        self._aim()
        case, stability = self.finding.case, None
        if case != self._original:
            stability = on_repetition(case, lambda other: self._shows_in(case, other), self._subject)
        if stability is None:
            # What a warm process said of smaller cases cannot be trusted, so start again from the first.
            case, verdict = self._original, self._original_verdict
            self._adopt(case, verdict)
            self._aim()
            stability = classify(case, verdict, lambda other: self._shows_in(case, other), self._subject)
        self._stability = stability
        if stability is None:
            return self._reduce_flaky()
        self._update(reproduces=stability.reproduces, sequence=stability.sequence(case))
        self._aim()
        self._start_probe(stability.judge)
        self._reduce(_MOST_FRESH_PROCESSES)
        case = self.finding.case
        if stability.reproduces == SEQUENCE:
            if self.finding.sequence != (case,):
                self._reduce_sequence(lambda other: self._shows_in(case, other))
        elif not all(self._is_steady(case, self._probe.again(case)) for _ in range(self._repeats_needed())):
            self._stability = None  # it fails always only because it is large
            self._reduce_flaky()

    def _start_probe(self, judge: Callable[[Case], Verdict]) -> None:
        self._probe = Probe(self._subject, judge)
        self._probe.verdicts[self.finding.case] = self.finding.verdict

    def _sample(self, enough: int) -> list[Verdict]:
        case = self.finding.case
        failures, tries = sample(
            lambda: self._subject.verdict(case), lambda one: self._shows_in(case, one), enough
        )
        self._update(rate=(len(failures), tries))
        return failures

    def _reduce_flaky(self) -> None:
        """A case counts as passing only after enough tries, so that no condition is stated by chance."""
        self._update(reproduces=FLAKY, minimal=False)
        self._aim()
        failures, first = self._sample(_FAILURES_TO_REDUCE_BY), self.finding
        assert first.rate is not None
        patience, budget = passes_needed(first.rate), within(*_FLAKY_REDUCTION)

        def any_failure(case: Case) -> Verdict:
            for _ in range(patience):
                if next(budget, None) is None:
                    raise _OverBudget
                verdict = self._subject.verdict(case)
                if not (verdict.passed or verdict.failed) or self._shows_in(case, verdict):
                    break
            return verdict

        self._start_probe(any_failure)
        if failures:
            self._reduce()
            own = failures if self.finding.case == first.case else []
            own = own if len(own) >= _FAILURES_FOR_A_RATE else self._sample(_FAILURES_FOR_A_RATE)
            self._sum_up(own, [first.verdict, *failures])

    def _sum_up(self, failures: list[Verdict], larger: list[Verdict]) -> None:
        """Describe a flaky failure by all that was seen of it, and not by its last sighting."""
        case, rate = self.finding.case, self.finding.rate
        seen = [self.finding.verdict, *failures]
        self._adopt(case, min(seen, key=lambda one: [one.kind != kind for kind in WRONG_NUMBERS]))
        symptoms = self._target.possible_symptoms & frozenset().union(*map(symptoms_in, seen))
        errors = [
            one.error_in({symptom.where for symptom in symptoms}) or SLIGHT_ERROR for one in (*seen, *larger)
        ]
        # Unless they are slight, the errors of a flaky failure may be of any size.
        self._update(signature=Signature(symptoms, error=max(errors) if max(errors) < SLIGHT_ERROR else None))
        if (
            rate
            and rate[0] == rate[1] >= _FAILURES_FOR_A_RATE
            and self._shows_in(case, self._subject.fresh_verdict([case]))
            and all(self._shows_in(case, self._subject.verdict(case)) for _ in within(*_TRIES_FOR_ALWAYS))
        ):
            self._update(reproduces=ALWAYS, rate=None)  # only its numbers change
            self._start_probe(self._subject.verdict)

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
        while (
            not (self.finding.verdict.fault or is_large(self.finding.case)) and self._probe.calls < most_calls
        ):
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
