"""The calls that are made to one converted model. Each has a name, from which its data is hashed."""

from dataclasses import replace
from functools import lru_cache

from difftest.case import Case, rows

EXAMPLE = "example"  # no call: what the converter sees
FIRST_CALL, SECOND_CALL = _FIRST_TWO = ("first", "second")


def call_names(case: Case) -> tuple[str, ...]:
    return first_calls(case.calls)


def first_calls(count: int) -> tuple[str, ...]:
    return (*_FIRST_TWO, *(f"call {number}" for number in range(3, count + 1)))[:count]


def calls_before(which: str) -> int:
    if which == EXAMPLE:
        return 0
    return _FIRST_TWO.index(which) if which in _FIRST_TWO else int(which.removeprefix("call ")) - 1


def is_reset_before(case: Case, which: str) -> bool:
    """Every second call, so that the others show the state being carried again."""
    return case.stateful_with == "reset" and calls_before(which) % 2 == 1


def calls_carried_into(case: Case, which: str) -> tuple[str, ...]:
    """The calls before `which` whose state reaches it."""
    earlier = call_names(case)[: calls_before(which)]
    if case.stateful_with == "reset":
        return () if is_reset_before(case, which) else earlier[-1:]
    # In Keras, a state that is given takes the place of the one that the layer has kept.
    is_kept = case.stateful and case.initial_state == "none"
    return earlier if is_kept or case.later_calls == "streamed" else ()


def as_called(case: Case, which: str) -> Case:
    """The case that has the shape and the rows of this call in all its calls."""
    return _varied(case, calls_before(which)) if case.later_calls == "varied" and which != EXAMPLE else case


def standing_for(case: Case, which: str) -> Case:
    """A case whose calls are alike, and that has the features of this call."""
    if case.later_calls != "streamed":
        return as_called(case, which)
    return replace(
        case, later_calls="alike", initial_state="random" if calls_before(which) else case.initial_state
    )


@lru_cache(maxsize=64)
def _varied(case: Case, number: int) -> Case:
    if not number:
        return replace(case, later_calls="alike")
    sizes, traced = {}, {}
    for name in ("steps", "batch"):
        own = getattr(case, name)
        example = case.traced_at[name] if case.traced_at else own
        # The converter has seen the example's size, so no size between the two is beyond it.
        other = own + 1 if example == 1 != own else example
        sizes[name] = (own, other, own, (own + other) // 2)[number % 4]
        traced[name] = own if sizes[name] == example else example
    live = _other_rows(case, number, **sizes)
    padding = {"lengths": {"lengths": list(map(sum, live))}, "mask": {"mask": live}}.get(case.masking, {})
    return replace(case, later_calls="alike", traced_at=case.traced_at and traced, **sizes, **padding)  # type: ignore[arg-type]


def _other_rows(case: Case, number: int, steps: int, batch: int) -> rows.Rows:
    """No empty row, gap or lack of a full row is added, since `supports` may forbid those."""
    own, other = rows.live_rows(case), []
    for index in range(batch):
        row = own[(index + number) % len(own)]
        length = sum(row) and (sum(row) - 1 - number * (index + 1)) % steps + 1
        filled = [1] * length + [0] * (steps - length)
        turn = number % steps if rows.TRAITS["gaps"].holds([row]) else 0
        other.append(filled[turn:] + filled[:turn])
    if not case.short_rows:
        max(other, key=sum)[:] = [1] * steps
    return other
