"""`Runner`: verdicts for one backend, from the workers of a pool."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from difftest.backends.catalogue import listing_of
from difftest.backends.via import on_any_graph
from difftest.case import Case
from difftest.case.calls import call_names
from difftest.case.conditions import Condition, phrase
from difftest.case.own import OwnCase
from difftest.errors import BackendError
from difftest.judging.borderline import settled
from difftest.judging.judge import judge
from difftest.judging.verdict import INCONCLUSIVE, UNSUPPORTED, Verdict
from difftest.modelfiles.sample import Sample
from difftest.runtime.pace import Pace
from difftest.runtime.pool import Account, Pool
from difftest.runtime.target import Target
from difftest.runtime.worker import Stopped, Worker
from difftest.worker.outcome import Outcome
from difftest.worker.second_opinion import GIVEN

# An adapter may import or compile things during a worker's first case. This is the extra time for that,
# until a first case has shown how much is needed.
_FIRST_CASE_SECONDS = 15.0
_WHOLE_MODEL_SECONDS = 120.0  # beyond the limit of its first layer
# A person, a job scheduler or the kernel may have sent these. They count only if they come twice.
_SENT_SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")


class _Mistake(BackendError):
    """The adapter broke its contract in one case."""


class Runner:
    """Safe to call from several threads. Its methods raise `Stopped` once the account's time is up."""

    def __init__(self, pool: Pool, target: Target) -> None:
        self.pool = pool
        self.target = target
        self.limits = pool.limits
        if listing := listing_of(target.spec):
            self.limits = dataclasses.replace(self.limits, seconds_per_cell=listing.seconds_per_cell)
        self.account = pool.open_account(target)
        self.activity = self.account.activity
        # Without these, an adapter's mistake raises, and a case ends when the account's time does.
        self.on_mistake: Callable[[Case, str], None] | None = None
        self.waits_for: Callable[[Case], bool] = lambda overdue: False
        self.damages_memory: Callable[[Case], bool] = lambda case: False  # no case follows such a one
        self._scribbled: Account | None = None
        self._pace = Pace()
        self._opinion: str | None = None
        self._required: tuple[Condition, ...] = ()
        self._first_case_seconds = _FIRST_CASE_SECONDS

    def start(self) -> Runner:
        """Warm up one worker, and learn what the backend declares."""
        with self.activity.during("starting"), self.pool.lease(self.account, urgent=True) as worker:
            self.declaration = worker.declaration
            self.place = worker.place  # of a user's own adapter, to begin a message about it
            self.versions = worker.versions
            self.forks = worker.renewable  # so that a fresh process costs little
        self.pool.level(self.account)
        self.name = self.activity.name = self.declaration.name
        self.space = self.declaration.space
        return self

    def require(self, conditions: Sequence[Condition]) -> None:
        """Test the cases that meet `conditions` whatever `supports` says, and take no refusal of them."""
        self._required = tuple(conditions)
        self.space = self.declaration.space.overridden(conditions)

    def as_found(self, required: Sequence[Condition], timeout: float | None) -> Runner:
        """The same workers, under the conditions that made a known bug fail. A limit that is set stays."""
        other = copy.copy(self)
        other.limits = dataclasses.replace(self.limits, timeout=self.limits.timeout or timeout)
        if required:
            other.require(required)
        return other

    def as_declared(self) -> Runner:
        """The same workers, without --require."""
        other = copy.copy(self)
        other.require(())
        return other

    def scribbled(self) -> Runner:
        """With processes of its own, in which a converter that reads unset memory finds other bytes there."""
        if not self._scribbled:
            self._scribbled = self.pool.open_account(dataclasses.replace(self.target, scribbled=True))
            self._scribbled.active = False  # it works only in this runner's turn
        self._scribbled.deadline = self.account.deadline
        other = copy.copy(self)
        other.account = self._scribbled
        return other

    def asking(self, opinion: str) -> Runner:
        """The same workers, with the route cut short as `worker/second_opinion.py` describes."""
        other = copy.copy(self)
        other._opinion = opinion
        other.on_mistake = lambda case, mistake: None  # the model may have other outputs than the adapter
        return other

    def given(self, graph: Path, source: str) -> Runner:
        """The same workers, which take this ONNX file for the model of a case in `source`."""
        other = self.asking(f"{GIVEN}{source}:{graph}")
        other.declaration = on_any_graph(self.declaration, source)
        other.require(())
        return other

    def admits(self, case: Case) -> bool:
        return self.declaration.space.admits(case) or self.space.admits(case)

    def is_affordable(self, case: Case) -> bool:
        """Whether a large case would leave the others their time, and end well within its own limit."""
        return self._pace.most_seconds(case) <= min(
            self._pace.spare_seconds, self.limits.seconds_for(case) / 2
        )

    def verdict(self, case: Case, urgent: bool = True) -> Verdict:
        """Judge `case` in a worker that may have run others before."""
        return self._judge([case], urgent, fresh=False)

    def final_verdict(self, case: Case) -> Verdict:
        """For a case that is judged by itself, with no triage to follow."""
        return settled(case, self.verdict(case), self.verdict, self.space)

    def fresh_verdict(self, cases: Sequence[Case]) -> Verdict:
        """Run `cases` in order in a new process, and judge the last."""
        return self._judge(cases, urgent=True, fresh=True)

    def outcome_of(self, sample: Sample, *question: str, fresh: bool = False) -> Outcome:
        """Convert and call a user's own model; or with a `question`, only look at it."""
        limit = self.limits.timeout or _WHOLE_MODEL_SECONDS + self.limits.seconds_for(sample.case)
        with self.pool.lease(self.account, True, fresh) as worker:
            outcome = worker.run_sample(sample, question, limit)
            worker.tainted = fresh  # a campaign may go on, and what its cases print is stored
        self.activity.spend(outcome.seconds_by_stage, conversions=0 if question else 1)
        self.versions = outcome.versions
        return outcome

    def _judge(self, cases: Sequence[Case], urgent: bool, fresh: bool) -> Verdict:
        *earlier, case = (self.space.normalized(case) for case in cases)
        if not self.admits(case):
            reason = f"it supports only {phrase(self.space.violations(case))}"
            return Verdict(UNSUPPORTED, reason=reason, versions=self.versions)

        def attempt(called: Case, calls: Sequence[str], urgent: bool) -> Outcome:
            with self.pool.lease(self.account, urgent, fresh) as worker:
                for other in earlier:
                    self._run(worker, other, call_names(other))
                    if worker.dead:
                        return Outcome(declined="an earlier case of the sequence ended the process")
                outcome = self._run(worker, called, calls)
                # What looks like the adapter's mistake may be damage that an earlier case has done.
                if outcome.mistake and outcome.history and not fresh and worker.renew():
                    outcome = self._run(worker, called, calls)
                is_private = fresh and isinstance(called, OwnCase)
                worker.tainted = is_private or any(map(self.damages_memory, (*earlier, called)))
            self.versions = outcome.versions
            if outcome.mistake:
                raise _Mistake(outcome.mistake)
            return outcome

        def run(called: Case, calls: Sequence[str], urgent: bool = True) -> Outcome:
            outcome = attempt(called, calls, urgent)
            from_outside = (
                outcome.fault and outcome.fault.kind == "crash" and outcome.fault.exception in _SENT_SIGNALS
            )
            return attempt(called, calls, urgent) if from_outside else outcome

        def rerun(called: Case, calls: Sequence[str]) -> Outcome:
            try:
                return run(called, calls)
            except Stopped:  # the failure stands, though its kind is not settled
                return Outcome()

        refusal_fails = bool(self._required) and self.space.meets(case, self._required)
        try:
            return judge(case, self.declaration, run(case, call_names(case), urgent), rerun, refusal_fails)
        except _Mistake as mistake:
            if self.on_mistake is None:
                raise
            self.on_mistake(case, str(mistake))
            return Verdict(INCONCLUSIVE, reason=str(mistake), versions=self.versions)

    def _run(self, worker: Worker, case: Case, calls: Sequence[str]) -> Outcome:
        worker.may_overrun = lambda seconds: (
            not self.pool.stopped and self._pace.is_overdue(case, seconds) and self.waits_for(case)
        )
        outcome = self._run_within_limit(worker, case, calls)
        self.activity.spend(outcome.seconds_by_stage)
        if outcome.results:
            self._pace.note(case, outcome.seconds)
        return outcome

    def _run_within_limit(self, worker: Worker, case: Case, calls: Sequence[str]) -> Outcome:
        limit = self.limits.seconds_for(case)
        if self._opinion:  # it may have a library to import
            return worker.run(case, calls, limit, _FIRST_CASE_SECONDS, self._opinion)
        if worker.history:
            return worker.run(case, calls, limit)
        outcome = worker.run(case, calls, limit, extra_seconds=self._first_case_seconds)
        if worker.dead:
            if outcome.seconds > limit:
                self._first_case_seconds /= 2  # or a backend that always hangs would get it every time
            return outcome
        if outcome.declined is None:
            self._first_case_seconds = min(self._first_case_seconds, 2 * outcome.seconds)
        # Whether that was warm-up or a slow case shows on a second go.
        return worker.run(case, calls, limit) if outcome.seconds > limit else outcome
