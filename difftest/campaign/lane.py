"""`Lane`: one backend's part of a campaign."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from difftest.campaign.events import Event, Judged, Ready, Reducing
from difftest.campaign.memory import Memory
from difftest.campaign.plan import Plan
from difftest.campaign.result import BackendResult
from difftest.campaign.steering import steer
from difftest.campaign.timing import Deadlines
from difftest.case import Case
from difftest.case.conditions import Condition
from difftest.errors import DifftestError, InvalidInput
from difftest.findings.finding import Finding
from difftest.findings.known import matching_trigger
from difftest.judging.coverage import Coverage
from difftest.judging.verdict import INCONCLUSIVE, UNSUPPORTED, Verdict
from difftest.runtime.generator import Generator
from difftest.runtime.runner import Runner
from difftest.runtime.worker import Stopped
from difftest.triage.ledger import Ledger

# Case n is chosen when case n - window has been accounted for. The window does not depend on the number of
# workers, so neither do the cases. It opens slowly, so that a common bug is avoided early.
_WIDEST_WINDOW = 32
_MOST_REASONS = 20


class Lane:
    def __init__(
        self, plan: Plan, runner: Runner, generator: Generator, emit: Callable[[Event], None]
    ) -> None:
        self.runner = runner
        self.result = BackendResult()
        self.name = runner.target.spec
        self.memory: Memory | None = None  # once the backend has started
        self.tried: dict[tuple[str, str], str] = {}  # this backend's status on others' findings
        self._plan = plan
        self._generator = generator
        self._emit = emit
        self._draft: Finding | None = None
        self._deadlines = Deadlines()
        self._after_first_case: Deadlines | None = None

    def run(self, deadlines: Deadlines, claim_name: Callable[[Lane], None]) -> None:
        account = self.runner.account
        try:
            account.deadline = deadlines.warm_up
            self.runner.start()
            claim_name(self)
            self._emit(Ready(self.runner.target, self.name, self.runner.versions, self.runner.declaration))
            self._after_first_case = deadlines if deadlines.lenient else None
            self._keep_to(deadlines.while_nothing_is_judged())
            self._test()
        except Stopped:
            pass
        except DifftestError as error:
            self.result.error = str(error)
        finally:
            account.active = False
        result = self.result
        if not (result.judged or result.error or result.skipped or self.runner.pool.stopped):
            result.error = self._why_nothing_was_judged()

    def try_findings(self, findings: Iterable[Finding], deadline: float) -> None:
        """Judge the minimal cases of other backends' findings."""
        if self.memory is None or self.result.error:
            return
        self.runner.account.deadline = deadline
        with contextlib.suppress(Stopped, DifftestError):
            for finding in findings:
                if finding.backend != self.name and (finding.backend, finding.id) not in self.tried:
                    declared = self.runner.space.options
                    options = {
                        name: value
                        for name, value in finding.case.options.items()
                        if value in declared.get(name, ())
                    }
                    verdict = self.runner.verdict(dataclasses.replace(finding.case, options=options))
                    self.tried[finding.backend, finding.id] = verdict.status

    def enclosing(self, finding: Finding) -> tuple[str, ...]:
        """The ids of this backend's other findings whose triggers the case of `finding` meets."""
        others = self.memory.current.values() if self.memory else ()
        return tuple(
            other.id
            for other in others
            if other.id != finding.id
            and matching_trigger(other.pattern, finding.case, self.runner.space)
            and (finding.verdict.fault or not other.verdict.fault)  # a case with outputs got past that error
        )

    def _keep_to(self, deadlines: Deadlines) -> None:
        self._deadlines, account = deadlines, self.runner.account
        account.exploring_deadline, account.deadline = deadlines.cases, deadlines.reduction

    def _test(self) -> None:
        plan, runner = self._plan, self.runner
        self.memory = memory = Memory(runner, plan.earlier, self._emit)
        ledger = Ledger(
            runner,
            self._note_draft,
            lambda finding: memory.publish(self._labelled(finding)),
            memory.earlier.values(),
        )
        coverage = None
        try:
            try:
                required = runner.space.read_where(plan.require)
                runner.require(required)
                focus = [*required, *runner.space.read_where(plan.where)]
                coverage = Coverage(runner.space)
                cases = self._cases(focus, ledger, coverage)
            except InvalidInput as error:
                if not plan.skip_unfitting:
                    raise InvalidInput(f"{runner.place}{self.name}: {error}") from None
                self.result.skipped = str(error)
                return
            memory.replay_baseline(plan.baseline, ledger)
            if plan.given_cases is None:
                memory.replay_earlier(lambda finding: runner.space.meets(finding.case, focus), ledger)
            self._explore(cases, ledger, coverage)
        finally:
            for finding in (*ledger.findings.values(), *filter(None, [self._draft])):
                memory.publish(self._labelled(finding))
            self._note_draft(None)
            self.result.versions = dict(runner.versions)
            self.result.coverage = coverage.to_dict() if coverage else {}

    def _cases(self, focus: list[Condition], ledger: Ledger, coverage: Coverage) -> Iterator[Case]:
        if self._plan.given_cases is not None:
            return iter([self.runner.space.normalized(case) for case in self._plan.given_cases])
        space = self.runner.space.narrowed(focus)
        drawn = self._generator.cases(space, self._plan.seed)
        try:
            first = list(itertools.islice(drawn, 1))  # raises if the space is empty
        except InvalidInput as error:
            remedy = " To test what `supports` leaves out, use --require." if self._plan.where else ""
            raise InvalidInput(f"{error}{remedy}") from None
        return itertools.islice(
            steer(itertools.chain(first, drawn), space, ledger, coverage), self._plan.max_cases
        )

    def _explore(self, cases: Iterator[Case], ledger: Ledger, coverage: Coverage) -> None:
        pending: deque[tuple[Case, Future[Verdict]]] = deque()
        # Twice the workers, so that one case runs while the one before it is judged.
        threads = ThreadPoolExecutor(2 * self._plan.workers)
        try:
            while True:
                window = min(_WIDEST_WINDOW, 2 + self.result.cases // 2)
                while (
                    len(pending) < window
                    and time.monotonic() < self._deadlines.new_cases
                    and (case := next(cases, None))
                ):
                    pending.append((case, threads.submit(self.runner.verdict, case, urgent=False)))
                if not pending:
                    return
                case, future = pending.popleft()
                if time.monotonic() < self._deadlines.new_cases or not future.cancel():
                    self._fold(case, future, ledger, coverage)
        finally:
            self.runner.account.exploring_deadline = 0
            threads.shutdown(cancel_futures=True)

    def _fold(self, case: Case, future: Future[Verdict], ledger: Ledger, coverage: Coverage) -> None:
        try:
            verdict = future.result()
        except Stopped:
            if self.runner.pool.stopped:
                raise
            return
        if self._after_first_case and (verdict.passed or verdict.failed):
            self._keep_to(self._after_first_case.once_judging())
            self._after_first_case = None
        try:
            if verdict.failed and not ledger.absorb(case, verdict):
                verdict = Verdict(
                    INCONCLUSIVE, reason="it was near the time limit, and finished on a second try"
                )
        finally:
            self.result.counts[verdict.status] += 1
            declined = self.result.declined
            if verdict.status == UNSUPPORTED and (
                verdict.reason in declined or len(declined) < _MOST_REASONS
            ):
                declined[verdict.reason] += 1
            coverage.record(case, verdict.status)
            self._emit(Judged(self.name, case, verdict))

    def _labelled(self, finding: Finding) -> Finding:
        declared = self.runner.declaration.space
        fault = finding.verdict.fault
        forced = not declared.admits(finding.case) or (fault is not None and fault.exception == "Unsupported")
        return dataclasses.replace(finding, required=self._plan.require if forced else ())

    def _note_draft(self, draft: Finding | None) -> None:
        assert self.memory is not None
        self._draft = draft
        self._emit(Reducing(self.name, draft and self.memory.labelled(self._labelled(draft))))

    def _why_nothing_was_judged(self) -> str:
        result = self.result
        if self.memory is None:
            return f"{self.name} was still warming up when the time ran out. Raise --max-time."
        if result.declined:
            reason = result.declined.most_common(1)[0][0].rstrip(".")
            return (
                f"{self.runner.place}{self.name} declined every case: {reason}. "
                "Narrow `supports` or --where to cases that it takes."
            )
        if result.cases:
            return (
                f"Every case of {self.name} was too sensitive to rounding to be judged. Lower weight_scale."
            )
        return f"{self.name} finished no case in time. Raise --max-time, or lower --timeout to find a hang."
