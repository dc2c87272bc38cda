"""How a run's time is divided."""

from types import SimpleNamespace

import pytest

from difftest import Case
from difftest.campaign import timing
from difftest.runtime.pool import Pool
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits, Target


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(timing, "time", clock)
    return clock


def test_a_backend_without_a_case_borrows_from_later_turns_until_it_has_one(clock):
    own = timing.Timetable(100, False, 1).for_backend(2)
    clock.now = 40
    longer = own.while_nothing_is_judged()
    assert own.reduction == 50 < longer.new_cases <= longer.cases <= longer.reduction <= 75
    clock.now = 10
    assert own.once_judging() == own


def test_the_last_turn_keeps_to_the_limit(clock):
    own = timing.Timetable(100, False, 1).for_backend(1)
    clock.now = 80
    assert own.while_nothing_is_judged() == own == own.once_judging()


def test_a_listing_raises_the_time_for_each_step_unless_a_limit_is_set():
    def seconds(backend, limits, steps):
        with Pool(1, limits) as pool:
            return Runner(pool, Target(backend)).limits.seconds_for(Case(steps=steps))

    for backend, each in (("torch", 1), ("torch-compile", 10)):
        assert seconds(backend, Limits(), 6) - seconds(backend, Limits(), 1) == pytest.approx(5 * each)
    assert seconds("torch-compile", Limits(timeout=7), 6) == 7
