"""How a run's time is divided."""

from types import SimpleNamespace

import pytest

from difftest.campaign import timing


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(timing, "time", clock)
    return clock


def test_a_backend_without_a_case_borrows_from_later_turns_until_it_has_one(clock):
    own = timing.Timetable(100, False, 1).for_lane(2)
    clock.now = 40
    longer = own.while_nothing_is_judged()
    assert own.reduction == 50 < longer.new_cases <= longer.cases <= longer.reduction <= 75
    clock.now = 10
    assert own.once_judging() == own


def test_the_last_turn_keeps_to_the_limit(clock):
    own = timing.Timetable(100, False, 1).for_lane(1)
    clock.now = 80
    assert own.while_nothing_is_judged() == own == own.once_judging()
