"""`Triage`: counts each failure of one backend to a bug of the register, or investigates it as a new one."""

from __future__ import annotations

import dataclasses
import math
import time
from collections import ChainMap, deque
from collections.abc import Callable

from difftest.case import Case, is_in_a_graph
from difftest.case.cost import is_large
from difftest.case.edits import edited
from difftest.case.space import Space
from difftest.findings.finding import ALWAYS, FLAKY, SEQUENCE, Finding, Trigger
from difftest.findings.known import KnownBugs
from difftest.findings.register import Register, covers
from difftest.findings.signature import message_of, says
from difftest.judging.borderline import settled
from difftest.judging.verdict import Verdict
from difftest.triage.backlog import Backlog
from difftest.triage.explain import narrowed
from difftest.triage.flakiness import is_only_likelier
from difftest.triage.further_symptoms import FurtherSymptoms
from difftest.triage.investigation import Hidden, Investigation, first_account
from difftest.triage.moves import ways_out
from difftest.triage.stability import steady_symptoms
from difftest.triage.subject import Probe, Subject

# Bounds on the work for one failure. A bug that is missed here comes up again in another case.
_MOST_INVESTIGATIONS = 6
_MOST_UNDOINGS = 8
_FLAKY_REPEATS = 6
_MOST_RETRIED = 50  # of the cases that a trigger excused before it was narrowed
_CALM_WEIGHT_SCALE = 0.25
# A bug's failures are looked behind ever more seldom, since steering goes to the same places.
_LOOKS_BEHIND = {4**power for power in range(10)}


class _TooLate(Exception):
    pass


class Triage:
    def __init__(
        self,
        subject: Subject,
        register: Register | None = None,
        on_draft: Callable[[Finding | None], None] = lambda draft: None,
    ) -> None:
        """`on_draft` follows the investigation under way."""
        self.register = register or Register(declarations={subject.declaration.name: subject.declaration})
        # Failures that turned out to be a rough or growing bug's, under its id. They last only for this run.
        self._repeats: dict[str, Finding] = {}
        self.known = KnownBugs(ChainMap(self.register.open, self._repeats), subject.declaration)
        self.draft: Finding | None = None
        self.waiting: dict[Case, Verdict] = {}  # failures that nothing accounts for yet
        # The baseline's flaky bugs and crashes, whose own case may pass by chance.
        self.unseen_entries: dict[str, Finding] = {}
        self._subject = subject
        self._space = subject.space
        self._on_draft = on_draft
        self._backlog = Backlog()
        self._further = FurtherSymptoms(subject, lambda *failure: bool(self.known.unexplained(*failure)))
        # A stored bug steers the search only once the run has met it, as it would without the store.
        self._unmet: set[str] = set()
        self._on_trust: dict[str, deque[Case]] = {}  # each with the cases that its trigger has excused

    def remember(self, finding: Finding) -> None:
        """Take in a bug of the baseline or the store, whose own case has failed again."""
        self.register.enter(finding)
        if not finding.known:
            self._unmet.add(finding.id)
        self._take_on_trust(finding)

    def _take_on_trust(self, finding: Finding) -> None:
        is_rough = finding.has_rough_trigger or finding.has_rough_sizes or finding.erratic
        # A process may survive damaged memory by chance, and that must not narrow its trigger.
        if finding.complete and not (is_rough or finding.damages_memory):
            self._on_trust[finding.id] = deque(maxlen=_MOST_RETRIED)

    def on_trust(self) -> list[Finding]:
        """The findings whose triggers this run has not tried one axis at a time."""
        found = (self.register.open[name] for name in self._on_trust if name in self.register.open)
        # Where another entry accounts for every failure, no case can tell anything of this one.
        return [one for one in found if self.known.excusing(one.case).keys() <= {one.id}]

    def take_from_backlog(self, space: Space) -> Case | None:
        """A case in `space` that an investigation met on its way, and that fails as no finding does."""
        return self._backlog.take(
            lambda case, verdict: space.admits(case) and bool(self.known.unexplained(case, verdict))
        )

    def expects_failure(self, case: Case) -> bool:
        return bool(self.trigger_met(case))

    def trigger_met(self, case: Case) -> Trigger:
        """The first known trigger that `case` meets and other cases can avoid; empty if there is none."""
        return next(filter(None, self.known.without(*self._unmet).triggers_met(case)), ())

    def absorb(self, case: Case, verdict: Verdict, may_wait: bool = False) -> list[str]:
        """Account for a generated case. Returns the ids of the findings that it is counted to.

        If it `may_wait`, what seems a further symptom of a new finding is left for `catch_up`.
        """
        self._further.note_case()
        if verdict.passed:
            self._backlog.note({case: verdict})
        if verdict.failed:
            self.waiting[case] = verdict
        self.hold_against_triggers(case, verdict)
        before = set(self.register.open)
        counted = self._count(self.account_for(case, verdict, may_wait=may_wait)) if verdict.failed else []
        self._backlog.settle(case, led_anywhere=not before >= self.register.open.keys())
        for name in set(counted) & self._on_trust.keys():
            self._on_trust[name].append(case)
        if any(self.register.open[name].failures in _LOOKS_BEHIND for name in counted):
            self._look_behind(case, verdict, may_wait)
        return counted

    def catch_up(self, further_turns: float = 0) -> None:
        """Investigate as many of the further symptoms as the cases so far have paid for."""
        self._further.grant(further_turns)
        while postponed := self._further.take():
            self.account_for(postponed.case, postponed.verdict)

    def account_for(
        self, case: Case, verdict: Verdict, resumed: str | None = None, may_wait: bool = False
    ) -> list[str]:
        """The ids of the bugs in a failure. The first new one takes the id `resumed`.

        There are none if it was only near the time limit or the tolerance.
        """
        self.waiting[case] = verdict
        if self.known.unexplained(case, verdict):
            if not settled(case, verdict, self._subject.verdict, self._space).failed:
                del self.waiting[case]
                return []
            if inner := self._bugs_of_the_layer(case, resumed, may_wait):
                self.waiting.pop(case, None)
                return inner
        reached = None
        for _ in range(_MOST_INVESTIGATIONS):
            if not self.known.unexplained(case, verdict):
                break
            if loose := self._loose_match(case, verdict):
                reached = loose
                break
            if may_wait and (near := self._further.postpone(case, verdict, self.register.open.values())):
                reached = near
                break
            # Reduction may end at another bug than this case has. That one is then known, and avoided.
            before = len(self.register.open), len(self._repeats)
            reached, resumed = self._investigate(case, verdict, resumed), None
            if reached is None or before == (len(self.register.open), len(self._repeats)):
                break
            if reached.reproduces == SEQUENCE:
                # Workers are seldom fresh, so what goes wrong only in a fresh one would stay unseen.
                self.account_for(reached.case, self._subject.fresh_verdict([reached.case]))
            if reached.reproduces != ALWAYS:
                break
        self.waiting.pop(case, None)
        names = [finding.id for finding in self.known.explaining(case, verdict)]
        if reached and self.known.unexplained(case, verdict):
            names.append(reached.id)
        return list(dict.fromkeys(names))

    def hold_against_triggers(self, case: Case, verdict: Verdict, until: float = math.inf) -> None:
        """Fit again each trigger on trust that `case` meets without showing its bug."""
        for finding in self.on_trust():
            met = finding.trigger_met_by(case, self._space)
            if met is None or finding.id not in self._on_trust:
                continue
            if self.known.without(finding.id).shows(finding, case, verdict) is not False:
                continue
            if met == finding.trigger:
                self.refit(finding.id, until, case)
            elif not finding.known:  # it has no case to start from, and comes back if it leads to the bug
                triggers = tuple(trigger for trigger in finding.triggers if trigger != met)
                self.register.amend(dataclasses.replace(self.register.open[finding.id], triggers=triggers))

    def refit(self, identifier: str, until: float = math.inf, miss: Case | None = None) -> None:
        """Fit a trigger again, and look at what it no longer excuses.

        If that is not done `until` then, on the monotonic clock, the trigger stays as it is.
        """
        finding = self.register.open[identifier]

        def in_time(case: Case) -> Verdict:
            if time.monotonic() > until:
                raise _TooLate
            return self._subject.verdict(case)

        probe = Probe(self._subject, in_time, self._backlog.recent)
        probe.verdicts[finding.case] = finding.verdict
        try:
            finding = self.register.enter(narrowed(finding, probe, self.known.without(identifier), miss))
        except _TooLate:
            return
        excused = self._on_trust.pop(identifier)
        outside = [case for case in excused if finding.trigger_met_by(case, self._space) is None]
        for case in (*outside, *probe.verdicts):
            verdict = probe.verdicts.get(case) or self._subject.verdict(case)
            if verdict.failed:
                self.account_for(case, verdict)

    def wind_up(self) -> None:
        """With no time left, keep the reduction under way, and each other failure that may be a new bug."""
        if self.draft:
            self._enter(self.draft)
        postponed = ((one.case, one.verdict) for one in self._further.waiting)
        for case, verdict in (*self.waiting.items(), *postponed):
            symptoms = self.known.unexplained(case, verdict)
            if symptoms and not any(
                self._may_explain(one, case, verdict) for one in self.register.open.values()
            ):
                self._enter(first_account(case, verdict, self._subject, self.known))
        self.waiting.clear()
        self._note_draft(None)

    def _bugs_of_the_layer(self, case: Case, resumed: str | None, may_wait: bool) -> list[str]:
        """What a layer gets wrong shows in many ways once a graph reads it, and is still one bug."""
        bare = edited(case, self._space, front="none", head="none", wiring="plain", returns="all")
        if not (is_in_a_graph(case) and bare and self._subject.admits(bare)):
            return []
        verdict = self._subject.verdict(bare)
        return self.account_for(bare, verdict, resumed, may_wait) if verdict.mismatches else []

    def _count(self, names: list[str]) -> list[str]:
        for finding in map(self.register.open.__getitem__, names):
            self.register.amend(dataclasses.replace(finding, failures=finding.failures + 1))
        self._unmet -= set(names)
        return names

    def _may_explain(self, finding: Finding, case: Case, verdict: Verdict) -> bool:
        """Whether a finding without a firm trigger may be this failure's, as far as can be said unseen."""
        symptoms = self.known.unexplained(case, verdict)
        if finding.signature.data_dependent:
            kinds = {symptom.kind for symptom in symptoms}
            return kinds <= finding.signature.kinds and not finding.attachment
        if finding.firm:
            return False
        if not finding.complete:
            is_alike = symptoms & finding.possible_symptoms and says(verdict, message_of(finding.verdict))
            return bool(is_alike) or not (verdict.fault or finding.verdict.fault)
        rough = dataclasses.replace(finding, triggers=finding.triggers_without_sizes)
        return bool(symptoms & self.known.judged(case, verdict).explained_by(rough))

    def _loose_match(self, case: Case, verdict: Verdict) -> Finding | None:
        """A finding without a firm trigger, if this failure behaves as that one does."""
        for finding in self.register.open.values():
            if (
                finding.complete
                and self._may_explain(finding, case, verdict)
                and self._behaves_as(finding, case, verdict)
            ):
                return finding
        return None

    def _behaves_as(self, finding: Finding, case: Case, verdict: Verdict) -> bool:
        symptoms, subject = self.known.unexplained(case, verdict), self._subject
        if finding.reproduces == SEQUENCE:
            return not symptoms & steady_symptoms(verdict, subject.fresh_verdict([case]))
        if finding.reproduces == FLAKY:
            return any(
                not (symptoms := symptoms & steady_symptoms(verdict, subject.verdict(case)))
                for _ in range(_FLAKY_REPEATS)
            )
        frames = "plain" if case.frames == "loud" else case.frames
        calm = edited(case, self._space, weight_scale=_CALM_WEIGHT_SCALE, weight_spread="even", frames=frames)
        if not (calm and calm != case and subject.admits(calm)):
            return False
        calmed = subject.verdict(calm)
        explained = calmed.passed or (calmed.failed and not self.known.unexplained(calm, calmed))
        return explained and bool(symptoms & steady_symptoms(verdict, subject.verdict(case)))

    def _investigate(
        self, case: Case, verdict: Verdict, identifier: str | None, may_give_way: bool = True
    ) -> Finding | None:
        def named(finding: Finding) -> Finding:
            return dataclasses.replace(finding, id=identifier or finding.id)

        investigation = Investigation(
            case,
            verdict,
            self._subject,
            self.known,
            lambda draft: self._note_draft(named(draft)),
            self._backlog.recent,
        )
        try:
            found = investigation.run(may_give_way)
        except Hidden as hidden:
            self._note_draft(None)
            self.account_for(hidden.case, hidden.verdict)
            is_left = self.known.unexplained(case, verdict)
            return self._investigate(case, verdict, identifier, may_give_way=False) if is_left else None
        self._backlog.note(investigation.met)
        if found and found.reproduces == SEQUENCE:
            self._backlog.recent.clear()  # it may have hidden other bugs in these
        if found:
            found = self._outgrow(found) if investigation.has_only_grown else self._enter(named(found))
            self._unmet.discard(found.id)
        self._note_draft(None)
        return found

    def _outgrow(self, grown: Finding) -> Finding:
        """No run changes what an entry of the baseline says."""
        finding = self._repeat(grown, self.register.open[grown.id])
        if finding.known or grown.case != finding.case:
            return finding
        return self.register.enter(dataclasses.replace(finding, signature=grown.signature))

    def _enter(self, found: Finding) -> Finding:
        register, declaration = self.register, self._subject.declaration
        # An unfinished finding is a failure that none of these explained.
        twin = register.twin_of(found, [] if found.complete else [one.id for one in self.known.firm()])
        if twin and twin.id in register.open and register.open[twin.id].complete:
            return self._repeat(found, register.open[twin.id])
        if flaky := self._flaky_bug_behind(found):
            return self._repeat(found, flaky)
        entry = self.unseen_entries.get(twin.id) if twin else None
        is_unsteady = found.reproduces != ALWAYS or found.damages_memory
        if entry and is_unsteady and covers(entry, found, declaration):
            # It is told by the case that fails, and excuses no more than the entry says.
            told = {name: getattr(found, name) for name in ("case", "verdict", "rate", "nearest_passing")}
            return self._repeat(found, register.enter(dataclasses.replace(entry, **told)))
        name, part_of = (twin.id, twin.part_of) if twin else (register.free_id(found.id), "")
        found = register.enter(dataclasses.replace(found, id=name, part_of=part_of))
        self._take_on_trust(found)
        return found

    def _flaky_bug_behind(self, found: Finding) -> Finding | None:
        judged = self.known.judged(found.case, found.verdict)
        for other in self.register.open.values() if found.firm else ():
            is_inside = other.reproduces == FLAKY and judged.explained_by(other) == judged.symptoms
            if is_inside and is_only_likelier(found, other, self._subject):
                return other
        return None

    def _repeat(self, found: Finding, finding: Finding) -> Finding:
        """Let `found` account for the failures like it, which then count to `finding`."""
        key = f"{finding.id} {found.case.to_json()} {found.signature.error}"
        self._repeats[key] = dataclasses.replace(found, id=finding.id, excuses=())
        return finding

    def _note_draft(self, draft: Finding | None) -> None:
        self.draft = draft
        self._on_draft(draft)

    def _look_behind(self, case: Case, verdict: Verdict, may_wait: bool) -> None:
        """Undo each condition of a known trigger. What still fails then is another bug."""
        probe = Probe(self._subject, self._subject.verdict, self._backlog.recent)
        probe.verdicts[case] = verdict
        queue = deque([case])
        # Each undoing of a large case costs about as much as the case itself.
        most_calls = 1 if is_large(case) else _MOST_UNDOINGS
        while queue:
            current = queue.popleft()
            if any(map(self.known.judged(current, probe(current)).is_reproduced_by, self.known.firm())):
                continue
            for other in list(
                ways_out(current, self.trigger_met(current), self._space, self._subject.admits)
            ):
                if other not in probe.verdicts and probe.calls < most_calls and probe(other).failed:
                    self._unmet -= set(self.account_for(other, probe(other), may_wait=may_wait))
                    queue.append(other)
