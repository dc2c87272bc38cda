"""What a case is likely to cost, from its sizes alone."""

from typing import NamedTuple

from difftest.case import Case, unrolled_cells, weight_count
from difftest.case.axes import COUNTS, SIZE_NAMES


class Work(NamedTuple):
    cells: int
    weights: int
    products: int  # of two numbers, in one call


def work_of(case: Case) -> Work:
    weights = weight_count(case)
    return Work(unrolled_cells(case), weights, weights * case.steps * case.batch)


def nominal_seconds(case: Case) -> float:
    """For the reference and a converter written in NumPy. Only the ratio of two such figures is used."""
    cells, weights, products = work_of(case)
    values = cells * case.batch * case.hidden_size
    return 8e-3 + 4e-8 * weights + case.calls * (8e-5 * cells + 5e-8 * values + 2e-10 * products)


def is_too_long_yet(case: Case, cases_so_far: int) -> bool:
    """A slow converter should show its common bugs before it is given a long case."""
    return unrolled_cells(case) > 4 + 2 * cases_so_far


def is_large(case: Case) -> bool:
    """Whether a size is beyond those that are drawn unasked."""
    return any(getattr(case, name) > COUNTS[name].values[-1] for name in SIZE_NAMES)
