"""`BackendRun`: one backend's part of a campaign."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from difftest.backends.specs import label_of
from difftest.campaign.earlier_findings import EarlierFindings
from difftest.campaign.events import Amended, Event, Found, Judged, Overdue, Ready, Reducing
from difftest.campaign.labels import labelled
from difftest.campaign.outcomes.regressions import Regressions, settle_earlier
from difftest.campaign.outcomes.replaying import RecordReplay
from difftest.campaign.plan import Plan
from difftest.campaign.result import CUT_SHORT, BackendResult
from difftest.campaign.timing import Deadlines
from difftest.case import Case, describe
from difftest.case.remaining import remaining_in
from difftest.case.space import Space
from difftest.errors import DifftestError, InvalidInput
from difftest.findings.finding import FIXED, Finding
from difftest.findings.grouping import linked, resembled
from difftest.findings.register import Register
from difftest.judging.coverage import Coverage
from difftest.judging.verdict import INCONCLUSIVE, UNSUPPORTED, Verdict
from difftest.runtime.generator import Generator
from difftest.runtime.runner import Runner
from difftest.runtime.worker import CutShort, Stopped
from difftest.search.refusals import Refusals
from difftest.search.similar_cases import foci_like
from difftest.search.steering import planned
from difftest.triage.failures import Triage

# Case n is chosen when case n - window has been accounted for. The window does not depend on the number of
# workers, so neither do the cases. It opens slowly, so that a common bug is avoided early.
_WIDEST_WINDOW = 32
_MOST_REASONS = 20
_LAST_TURNS = 2  # for further symptoms, after the last of --max-cases
_HOPELESS_MISTAKES = 20  # an adapter that spoils so many cases before one is judged is given up
_MISTAKES_SHOWN = 3
_RECHECK_SHARE = 0.5  # of the time, at most, for evidence about earlier findings beyond their own cases
_RECORD_SHARE = 0.5  # of what is left then, before new cases get their turn


class BackendRun:
    def __init__(
        self, plan: Plan, runner: Runner, generator: Generator, emit: Callable[[Event], None]
    ) -> None:
        self.runner = runner
        self.result = BackendResult()
        self.name = label_of(runner.target.spec)
        self.register = Register()
        self.tried: dict[tuple[str, str], str] = {}  # this backend's status on others' findings
        self._plan = plan
        self._activity = runner.activity
        self._interrupted_step = ("", "")
        self._generator = generator
        self._emit = emit
        self.rechecked = False  # whether it got as far as the earlier findings
        self._started = False
        self._draft: Finding | None = None
        self._mistakes: dict[str, dict[Case, None]] = {}  # the adapter's, each with its cases
        self._overdue: set[Case] = set()
        self._deadlines = Deadlines()
        self._after_first_case: Deadlines | None = None

    def run(self, deadlines: Deadlines, claim_name: Callable[[BackendRun], None]) -> None:
        account = self.runner.account
        try:
            account.deadline = deadlines.warm_up
            self.runner.start()
            claim_name(self)
            self._emit(Ready(self.runner.target, self.name, self.runner.versions, self.runner.declaration))
            self._after_first_case = deadlines
            self._keep_to(deadlines.while_nothing_is_judged())
            self._test((self._deadlines if deadlines.lenient else deadlines).new_cases, deadlines.new_cases)
        except Stopped:
            pass
        except DifftestError as error:
            self.result.error = str(error)
        finally:
            account.active = False
            self._activity.begin("")
        result = self.result
        result.error = result.error or self._told_mistakes()
        if not (result.judged or result.error or result.skipped or self.runner.pool.stopped):
            result.error = self._why_nothing_was_judged()

    def try_findings(self, findings: Iterable[Finding], deadline: float) -> None:
        """Judge the minimal cases of other backends' findings."""
        if not self._started or self.result.error:
            return
        self.runner.account.deadline = deadline
        with contextlib.suppress(Stopped, DifftestError), self._activity.during("trying others' findings"):
            for finding in findings:
                is_new = (finding.backend, finding.id) not in self.tried
                if finding.backend != self.name and is_new and not finding.attachment:
                    declared = self.runner.space.options
                    options = {
                        name: value
                        for name, value in finding.case.options.items()
                        if value in declared.get(name, ())
                    }
                    verdict = self.runner.verdict(dataclasses.replace(finding.case, options=options))
                    self.tried[finding.backend, finding.id] = verdict.status

    def findings(self) -> list[Finding]:
        """Each way in which it fails."""
        return [self._labelled(finding) for finding in list(self.register.open.values())]

    def enclosing(self, finding: Finding) -> tuple[str, ...]:
        """The ids of this backend's other findings whose triggers the case of `finding` meets."""
        return tuple(
            other.id
            for other in self.register.open.values()
            if (other.part_of or other.id) != (finding.part_of or finding.id)
            and not (other.attachment or finding.attachment)
            and other.trigger_met_by(finding.case, self.runner.space)
            and (finding.verdict.fault or not other.verdict.fault)  # a case with outputs got past that error
        )

    def _keep_to(self, deadlines: Deadlines) -> None:
        self._deadlines, account = deadlines, self.runner.account
        account.exploring_deadline, account.deadline = deadlines.cases, deadlines.reduction

    def _test(self, share_ends: float, planned_end: float) -> None:
        """Under a lenient limit, its share may end later than was planned."""
        plan, runner, self._started = self._plan, self.runner, True
        earlier = (finding for finding in plan.earlier if finding.backend == self.name)
        self.register = Register(earlier, {self.name: runner.declaration}, plan.aliases, self._announce)
        self.result.versions = dict(runner.versions)
        try:
            required = runner.space.read_where(plan.require)
            runner.require(required)
            focus = [*required, *runner.space.read_where(plan.where)]
            if plan.like:
                plan = self._plan = dataclasses.replace(
                    plan, foci=foci_like(plan.like, runner.space.narrowed(focus))
                )
            refusals = () if required else runner.declaration.refusals
            coverage, triage = (
                Coverage(runner.space, [one.conditions for one in refusals]),
                Triage(runner, self.register, self._note_draft),
            )
            self._refusals = Refusals(refusals, runner, triage, runner.space.narrowed(focus), self._draw)
            cases = self._cases(runner.space.narrowed(focus), triage, coverage)
        except InvalidInput as error:
            if not plan.skip_unfitting:
                raise InvalidInput(f"{runner.place}{self.name}: {error}") from None
            self.result.skipped = str(error)
            return

        def in_focus(case: Case) -> bool:
            return any(runner.space.meets(case, (*focus, *more)) for more in (*plan.foci, *plan.extra_foci))

        earlier_findings, now = EarlierFindings(runner, triage, self._emit, in_focus), time.monotonic()
        self.rechecked = True
        runner.on_mistake, runner.waits_for = self._note_mistake, self._waits_for
        runner.damages_memory = triage.known.may_damage_memory
        replays = plan.replays_records and plan.given_cases is None
        record = plan.records.of(self.name) if replays else None
        replay = RecordReplay(record, runner, triage, in_focus, plan.seed) if record else None
        try:
            self._activity.begin("rechecking known bugs")
            earlier_findings.begin(
                plan.baseline,
                plan.given_cases is None,
                now + _RECHECK_SHARE * (share_ends - now),
            )
            now = time.monotonic()
            self._replay(replay, now + _RECORD_SHARE * (planned_end - now))
            self._activity.begin("testing")
            self._explore(cases, triage, coverage, earlier_findings)
            self._replay(replay, planned_end)
            triage.catch_up(_LAST_TURNS if plan.max_cases else math.inf)
            if plan.given_cases is None:
                self._activity.begin("working out what it refuses")
                self._refusals.finish()
        finally:
            runner.on_mistake, runner.waits_for = None, lambda overdue: False
            triage.wind_up()
            self._activity.begin("summing up")
            earlier_findings.conclude()
            if replay:
                changes = replay.changes(earlier_findings.gone())
                Regressions(replay, triage).enter(changes)
                self.result.recorded = replay.counts(changes)
            if replays:
                settle_earlier(replay, triage, self._emit)
            self._group(earlier_findings.entries)
            self.result.refusals = self._refusals.results()
            self.result.versions = dict(runner.versions)
            self.result.coverage = coverage.to_dict()

    def _replay(self, replay: RecordReplay | None, until: float) -> None:
        if replay and replay.left:
            with self._activity.during("replaying its recorded cases"):
                replay.run(until)

    def _draw(self, part: Space) -> Iterator[Case]:
        return self._generator.cases(part, self._plan.seed)

    def _group(self, entries: list[Finding]) -> None:
        register = self.register
        ways = {**register.earlier, **register.open}
        for way in linked(list(ways.values()), [register.earlier], register.open):
            if way.id in register.open:
                others = (entry for entry in entries if entry.id != way.id)
                register.enter(
                    dataclasses.replace(way, resembles="" if way.known else resembled(way, others))
                )

    def _cases(self, space: Space, triage: Triage, coverage: Coverage) -> Iterator[Case]:
        plan = self._plan
        if plan.given_cases is not None:
            return iter([space.normalized(case) for case in plan.given_cases])
        try:
            remaining_in(space)  # raises if the space is empty
        except InvalidInput as error:
            remedy = " To test what `supports` leaves out, use --require." if plan.where else ""
            raise InvalidInput(f"{error}{remedy}") from None
        return planned(
            plan.foci,
            plan.extra_foci,
            plan.max_cases,
            space,
            self._draw,
            triage,
            coverage,
            self._refusals,
            self.runner.is_affordable,
        )

    def _explore(
        self, cases: Iterator[Case], triage: Triage, coverage: Coverage, earlier: EarlierFindings
    ) -> None:
        pending: deque[tuple[Case, Future[Verdict]]] = deque()
        # Twice the workers, so that one case runs while the one before it is judged.
        threads = ThreadPoolExecutor(2 * self._plan.workers)
        try:
            while self.result.judged or sum(map(len, list(self._mistakes.values()))) < _HOPELESS_MISTAKES:
                window = min(_WIDEST_WINDOW, 2 + self.result.cases // 2)
                while (
                    len(pending) < window
                    and time.monotonic() < self._deadlines.new_cases
                    and (case := next(cases, None))
                ):
                    pending.append((case, threads.submit(self.runner.verdict, case, urgent=False)))
                if not pending or self.runner.pool.stopped:
                    return
                case, future = pending.popleft()
                if time.monotonic() < self._deadlines.new_cases or not future.cancel():
                    is_first = not self.result.judged
                    self._fold(case, future, triage, coverage)
                    # What these checks turn up may take a slow backend's whole time.
                    if is_first and self.result.judged:
                        with self._activity.during("rechecking known bugs"):
                            earlier.check_triggers()
                    if self._plan.given_cases is None and time.monotonic() < self._deadlines.new_cases:
                        with self._activity.during("working out what it refuses"):
                            self._refusals.follow_up()
                        triage.catch_up()
        finally:
            account = self.runner.account
            deadline, account.exploring_deadline = account.exploring_deadline, 0
            threads.shutdown(cancel_futures=True)
            account.exploring_deadline = deadline
            for case, future in pending:  # they have run, though there is no time to look into them
                if not future.cancelled() and (verdict := _verdict_of(future)):
                    triage.waiting.update({case: verdict} if verdict.failed else {})
                    self._count(
                        case, verdict, [one.id for one in triage.known.explaining(case, verdict)], coverage
                    )

    def _fold(self, case: Case, future: Future[Verdict], triage: Triage, coverage: Coverage) -> None:
        if (verdict := _verdict_of(future)) is None:
            return
        if self._after_first_case and (verdict.passed or verdict.failed):
            self._keep_to(self._after_first_case.once_judging())
            self._after_first_case = None
        counted: list[str] = []
        may_wait = self._plan.given_cases is None
        try:
            if not (counted := triage.absorb(case, verdict, may_wait)) and verdict.failed:
                limit = "time limit" if verdict.fault else "tolerance"
                verdict = Verdict(
                    INCONCLUSIVE, reason=f"it was near the {limit}, and no failure was confirmed"
                )
        finally:
            self._count(case, verdict, counted, coverage)

    def _count(self, case: Case, verdict: Verdict, findings: list[str], coverage: Coverage) -> None:
        self.result.counts[verdict.status] += 1
        self.result.cut_short += verdict.reason == CUT_SHORT
        declined = self.result.declined
        if verdict.status == UNSUPPORTED and (verdict.reason in declined or len(declined) < _MOST_REASONS):
            declined[verdict.reason] += 1
        self.result.hidden += bool(findings) and all(self.register.open[name].known for name in findings)
        coverage.record(case, verdict.status)
        self._refusals.note(case, verdict)
        self._emit(Judged(self.name, case, verdict, tuple(findings)))

    def _labelled(self, finding: Finding) -> Finding:
        return labelled(finding, self.runner, self._plan.require)

    def _announce(self, finding: Finding) -> None:
        if finding.status != FIXED:
            self._emit(Found(self._labelled(finding)))
        elif stored := next((one for one in self._plan.earlier if one.id == finding.id), None):
            self._emit((Amended if stored.status == FIXED else Found)(finding))

    def _note_draft(self, draft: Finding | None) -> None:
        if not self._draft:
            self._interrupted_step = self._activity.step, self._activity.detail
        if not draft:
            self._activity.begin(*self._interrupted_step)
        elif draft.minimal:
            self._activity.begin("working out a trigger", describe(draft.case))
        else:
            self._activity.begin("reducing a failure", f"now at {describe(draft.case)}")
        self._draft = draft
        self._emit(Reducing(self.name, draft and self._labelled(draft)))

    def _waits_for(self, case: Case) -> bool:
        """Whether an overdue case may be a hang that nothing has reported yet."""
        if case not in self._overdue:
            hangs = (one for one in list(self.register.open.values()) if one.verdict.kind == "timeout")
            if self._draft or any(one.trigger_met_by(case, self.runner.space) is not None for one in hangs):
                return False
            self._overdue.add(case)
            self._emit(Overdue(self.name, case, self.runner.limits.seconds_for(case)))
        return True

    def _note_mistake(self, case: Case, message: str) -> None:
        self._mistakes.setdefault(message, {})[case] = None

    def _told_mistakes(self) -> str | None:
        lines = []
        for message, cases in itertools.islice(self._mistakes.items(), _MISTAKES_SHOWN):
            shown = "; ".join(sorted(map(describe, cases), key=len)[:_MISTAKES_SHOWN])
            count = f"{len(cases)} case{'s' if len(cases) > 1 else ''}"
            lines.append(f"{message}\n  This left {count} untested, such as: {shown}")
        return "\n".join(lines) or None

    def _why_nothing_was_judged(self) -> str:
        result = self.result
        if not self._started:
            return f"{self.name} was still warming up when the time ran out. Raise --max-time."
        if result.declined:
            reason = result.declined.most_common(1)[0][0].rstrip(".")
            return (
                f"{self.runner.place}{self.name} declined every case: {reason}. "
                "Narrow `supports` or --where to cases that it takes."
            )
        if result.cases > result.cut_short:
            return (
                f"Every case of {self.name} was too sensitive to rounding to be judged. Lower weight_scale."
            )
        return f"{self.name} finished no case in time. Raise --max-time, or lower --timeout to find a hang."


def _verdict_of(future: Future[Verdict]) -> Verdict | None:
    """None if the case never began."""
    try:
        return future.result()
    except CutShort:
        return Verdict(INCONCLUSIVE, reason=CUT_SHORT)
    except Stopped:
        return None
