"""Where a format's specification can be read in two ways. A backend may follow either."""

from collections.abc import Callable
from itertools import combinations

from difftest.case import Case
from difftest.case.rows import live_rows
from difftest.network.activations import FUNCTIONS

Reading = frozenset[str]  # the points on which it takes the second way
USUAL: Reading = frozenset()

CLIPS_CELL_STATE = "clip also bounds the cell state on its way into the last activation"
INPUT_FROM_FORGET = "input_forget derives the input gate from the forget gate"
EMPTY_ROW_KEEPS_STATE = "a row of length 0 ends in its initial state, and not in zeros"
HOLDS_INITIAL_STATE = "until its first live step, a row's output is its initial state, and not zeros"
ROUNDS_PARAMETERS = "alpha and beta are rounded to float32"


def _repeats_before_any_output(case: Case) -> bool:
    repeats = case.returns == "last" or not case.zero_output_for_mask
    has_state = case.initial_state == "random" or case.stateful
    return repeats and has_state and not all(map(all, live_rows(case)))


_OPEN_POINTS: dict[str, Callable[[Case], bool]] = {
    CLIPS_CELL_STATE: lambda case: bool(case.clip) and case.cell.startswith("lstm"),
    INPUT_FROM_FORGET: lambda case: case.coupled_gates,
    EMPTY_ROW_KEEPS_STATE: lambda case: case.zero_lengths and case.initial_state == "random",
    HOLDS_INITIAL_STATE: _repeats_before_any_output,
    ROUNDS_PARAMETERS: lambda case: (
        case.dtype == "float64" and case.activations in FUNCTIONS and bool(FUNCTIONS[case.activations].usual)
    ),
}


def open_points(case: Case) -> list[str]:
    return [point for point, applies in _OPEN_POINTS.items() if applies(case)]


def readings_of(case: Case) -> list[Reading]:
    """The usual one first."""
    points = open_points(case)
    return [frozenset(some) for count in range(len(points) + 1) for some in combinations(points, count)]
