"""A contributor's life, through the command line, against a plain model of which bugs exist.

`./dev histories` runs 500 of them. The everyday tests run the first few.
"""

import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from difftest import Case
from difftest.campaign import recording
from difftest.findings.baseline import read_baseline
from difftest.findings.outcome_record import OutcomeRecords
from difftest.findings.store import Store
from tests.trust.inline import Converter
from tests.trust.world import REGIONS, World

HISTORIES = int(os.environ.get("DIFFTEST_HISTORIES", 4))
SHARDS = 10 if HISTORIES >= 20 else 1
BUGS = st.sampled_from(list(REGIONS))
SEEDS = st.integers(0, 19)
CASES = 12


class Killed(BaseException):
    pass


class Life(RuleBasedStateMachine):
    lived = 0

    def __init__(self):
        super().__init__()
        self.world, self.folder = World(), Path(tempfile.mkdtemp())
        self.converter = Converter(self.folder)
        self.converter.adapter = self.world.convert
        self.bug_of = {}  # by finding, as of when it was last seen failing
        self.accepted = {}  # each entry of the baseline, with its bug and the cases that this then reached
        self.reach_of = {}
        self.recorded = {}  # each recorded case, with its outcome and with what was amiss with it then
        self.commits = itertools.count(2)

    @initialize(bugs=st.lists(BUGS, min_size=1, max_size=3), versioned=st.booleans(), seed=SEEDS)
    def begin(self, bugs, versioned, seed):
        self.world.bugs, self.versioned = dict.fromkeys(bugs, 0), versioned
        self.run(seed)

    def teardown(self):
        """Whatever came last is put to the test too."""
        try:
            if hasattr(self, "versioned"):
                self.run(0)
                Life.lived += 1
        finally:
            shutil.rmtree(self.folder)

    def commit(self):
        if self.versioned:
            self.converter.version = f"{next(self.commits)}.0"

    def pick(self, number, names):
        return sorted(names)[number % len(names)]

    @rule(name=BUGS)
    def add_a_bug(self, name):
        self.world.bugs[name] = 0
        self.commit()

    @precondition(lambda self: self.world.bugs)
    @rule(number=st.integers(0, 5))
    def fix(self, number):
        del self.world.bugs[self.pick(number, self.world.bugs)]
        self.commit()

    @precondition(lambda self: self.world.bugs)
    @rule(number=st.integers(0, 5), way=st.integers(0, 1))
    def half_fix(self, number, way):
        name = self.pick(number, self.world.bugs)
        self.world.bugs[name] = self.world.bugs[name] or 1 + way % (len(REGIONS[name]) - 1)
        self.commit()

    @precondition(lambda self: self.world.bugs.keys() - {"rounding"})  # that would decline every case
    @rule(number=st.integers(0, 5))
    def decline_or_take_again(self, number):
        self.world.declined ^= {self.pick(number, self.world.bugs.keys() - {"rounding"})}
        self.commit()

    @precondition(lambda self: self.recorded)
    @rule(seed=SEEDS)
    def slip_in_a_second_mistake_or_take_it_out(self, seed):
        self.world.bugs.setdefault("scrambled", 0)
        self.world.twisted ^= True
        self.commit()
        self.run(seed)

    @precondition(lambda self: self.recorded)
    @rule()
    def refuse_a_sound_feature_or_take_it_again(self):
        self.world.refuses_zeros ^= True
        self.commit()

    @rule()
    def record(self):
        self.converter.command("baseline", "record", "-b", "toy.py:toy")
        self.read_the_baseline()

    def has_got_worse(self, case):
        """For certain. A flaky bug may spare it, and a slight error may lie near the tolerance."""
        (outcome, then), now = self.recorded[case], self.world.behaviour(case)
        if "flaky" in then | now or outcome.outcome == "unsteady":
            return False
        return bool(now - {"rounding"}) if not then else now == then | {"twisted"} != then

    @rule(seed=SEEDS)
    def run(self, seed, state=".difftest"):
        before = self.open_findings(state)
        self.world.shown.clear()
        result = self.converter.run("--state", state, seed=seed, cases=CASES)
        assert result["exit"] in (0, 1) or "declined every case" in result["said"], result["said"]
        if result["exit"] == 0:
            assert not any(map(self.has_got_worse, self.recorded)), result["said"]
            assert self.world.shown <= {bug for bug, _ in self.accepted.values()}, result["said"]
        self.check(result)
        named = {one["id"] for group in ("findings", "fixed", "not_rechecked") for one in result[group]}
        with Store(self.folder / state) as store:
            assert {store.history().aliases.get(name, name) for name in before} <= named, result["said"]

    @rule()
    def add_to_the_baseline(self):
        self.converter.command("baseline", "add")
        self.read_the_baseline()

    @precondition(lambda self: self.accepted)
    @rule()
    def prune(self):
        result = self.converter.json("baseline", "prune", "-b", "toy.py:toy")
        for name in result["fixed"]:
            assert not self.world.reach(self.accepted[name][0]), result["said"]
        self.read_the_baseline()

    @rule(seed=SEEDS, events=st.integers(1, 40))
    def kill_a_run(self, seed, events):
        """The store is left as it was after so many events."""
        count, note = itertools.count(), recording._Recorder.note

        def dying(recorder, event):
            if not isinstance(event, recording.Quiet) and next(count) >= events:
                raise Killed
            note(recorder, event)

        with mock.patch.object(recording._Recorder, "note", dying), contextlib.suppress(Killed):
            self.converter.run(seed=seed, cases=CASES)
        self.check_the_store()

    @rule(seed=SEEDS, afresh=st.booleans())
    def merge_two_jobs(self, seed, afresh):
        for number, job in enumerate(("a", "b")):
            shutil.rmtree(self.folder / job, ignore_errors=True)
            if not (afresh and number):
                shutil.copytree(self.folder / ".difftest", self.folder / job)
            self.run(seed + number, job)
        failing = {self.bug_of[name] for job in "ab" for name in self.open_findings(job)}
        self.converter.json("merge", "a", "b")
        assert failing <= {self.bug_of[name] for name in self.check_the_store()}

    def read_the_baseline(self):
        entries = read_baseline(self.folder / "difftest-baseline.toml")
        self.accepted = {
            entry.id: self.accepted.get(entry.id) or (self.bug_of[entry.id], self.reach_of[entry.id])
            for entry in entries
        }
        record = OutcomeRecords(self.folder / "difftest-baseline.toml").of("toy")
        for case, outcome in record.outcomes.items() if record else ():
            if case not in self.recorded or self.recorded[case][0] != outcome:
                self.recorded[case] = outcome, self.world.behaviour(case)

    def open_findings(self, state):
        with Store(self.folder / state) as store:
            findings = (one for one in store.findings() if one.complete and not one.regression)
            return {one.id: one for one in findings if one.status != "fixed"}

    def note(self, name, case, outputs):
        culprits = self.world.culprits(case)
        bugs = {culprits.get(output) for output in outputs or ["error"]}
        assert None not in bugs, f"{name} is a false alarm"
        self.bug_of[name] = bug = self.bug_of[name] if self.bug_of.get(name) in bugs else min(bugs)
        self.reach_of[name] = self.world.reach(bug)

    def check(self, result):
        findings = [one for one in result["findings"] if "regression" not in one]
        for regression in (one["regression"] for one in result["findings"] if one not in findings):
            case = Case.from_dict(regression["cases"][0])
            assert self.world.behaviour(case) != self.recorded[case][1], result["said"]
        for one in findings:
            self.note(one["id"], Case.from_dict(one["case"]), one["outputs"])
        for one in result["fixed"]:
            if one["id"] in self.bug_of:
                assert not self.world.reach(self.bug_of[one["id"]]), result["said"]
        self.check_once_each([one["id"] for one in findings], result["said"])

    def check_the_store(self):
        findings = self.open_findings(".difftest")
        for name, one in findings.items():
            if name not in self.bug_of:
                self.note(name, one.case, one.verdict.outputs)
        self.check_once_each(
            [name for name in findings if self.reach_of[name] == self.world.reach(self.bug_of[name])], ""
        )
        return findings

    def check_once_each(self, names, said):
        """An entry of the baseline stays beside a finding of the same bug only if that has spread since."""
        outgrown = {
            name for name, (bug, reach) in self.accepted.items() if not self.world.reach(bug) <= reach
        }
        bugs = [self.bug_of[name] for name in names if name not in outgrown]
        assert len(bugs) == len(set(bugs)), f"{list(zip(names, bugs, strict=False))}\n{said}"


@pytest.mark.parametrize("shard", range(SHARDS))
def test_no_history_hides_a_bug_calls_it_fixed_or_reports_it_twice(shard):
    settings = hypothesis.settings(
        max_examples=HISTORIES // SHARDS,
        stateful_step_count=10,
        deadline=None,
        database=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    before = Life.lived
    run_state_machine_as_test(hypothesis.seed(shard)(Life), settings=settings)
    assert Life.lived - before >= HISTORIES // SHARDS


@contextlib.contextmanager
def one_life(**beginning):
    life = Life()
    life.begin(**beginning)
    yield life
    life.teardown()


def test_a_merge_knows_a_bug_by_the_case_that_another_job_has_moved_it_to():
    with one_life(bugs=["zeroed", "negated"], versioned=False, seed=9) as life:
        life.half_fix(number=0, way=1)
        life.merge_two_jobs(afresh=True, seed=10)
        assert sorted(map(life.bug_of.get, life.open_findings(".difftest"))) == ["negated", "zeroed"]


def test_a_fixed_flaky_entry_that_comes_back_is_known_again():
    with one_life(bugs=["flaky"], versioned=False, seed=1) as life:
        life.add_to_the_baseline()
        life.fix(number=0)
        life.run(seed=0)
        life.add_a_bug(name="flaky")


def test_reduction_does_not_slide_onto_a_known_flaky_bug():
    with one_life(bugs=["zeroed", "flaky"], versioned=True, seed=1) as life:
        life.add_a_bug(name="raises")
        life.add_to_the_baseline()
        life.merge_two_jobs(afresh=False, seed=2)
        assert sorted(map(life.bug_of.get, life.open_findings(".difftest"))) == ["flaky", "raises", "zeroed"]


def test_a_second_mistake_and_a_refusal_behind_a_known_bug_are_seen():
    with one_life(bugs=["scrambled"], versioned=False, seed=1) as life:
        life.add_to_the_baseline()
        life.slip_in_a_second_mistake_or_take_it_out(seed=2)
        assert any(map(life.has_got_worse, life.recorded))
        life.record()
        assert not any(map(life.has_got_worse, life.recorded))
        life.refuse_a_sound_feature_or_take_it_again()
        assert any(map(life.has_got_worse, life.recorded))
