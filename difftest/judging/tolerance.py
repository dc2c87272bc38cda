"""What a case should give, and how far a correct implementation may be from it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.network import data
from difftest.network.readings import USUAL, Reading, readings_of
from difftest.network.reference import Reference

# All relative to max(1, largest expected value). docs/verdicts.md gives the reasons.
BASE_TOLERANCE = 1e-5
NOISE_MARGIN = 20
TOO_SENSITIVE = 1e-2
FLOAT32_EPSILON = 2.0**-23
FLOAT64_FACTOR = 2.0**-29  # float64 has 29 more bits than float32
_JUMP_MARGIN = 1e-5  # a value this near to where an activation jumps may be rounded to either side


class _Noisy(Reference):
    """Float64, with an error the size of float32's rounding added to every operation."""

    def __init__(self, case: Case, weights: Arrays, reading: Reading, seed: int) -> None:
        super().__init__(case, weights, reading=reading)
        self._shift = _JUMP_MARGIN * (-1) ** seed
        self._random = np.random.RandomState(seed)  # the generator whose stream NumPy never changes

    def rounded(self, values: Array) -> Array:
        noise = self._random.uniform(-FLOAT32_EPSILON, FLOAT32_EPSILON, values.shape)
        return np.asarray(values + noise * np.maximum(1, np.abs(values)))

    def function(self, name: str, values: Array, parameters: tuple[float, ...]) -> Array:
        if name == "thresholded_relu":
            parameters = (parameters[0] + self._shift,)
        return super().function(name, values, parameters)


class Expectation:
    """The reference's outputs for one call of one case, with their tolerances."""

    def __init__(
        self,
        case: Case,
        weights: Arrays,
        which: str,
        declared_tolerance: float | None = None,
        reading: Reading = USUAL,
    ) -> None:
        self.case = case
        self.weights = weights
        self.inputs = data.inputs(case, which)
        self.reading = reading
        self.outputs = Reference(case, weights, reading=reading)(self.inputs)
        if declared_tolerance is not None:
            self._precision = declared_tolerance / BASE_TOLERANCE
        else:
            self._precision = FLOAT64_FACTOR if case.dtype == "float64" else 1.0

    def is_finite(self, name: str) -> bool:
        return bool(np.isfinite(self.outputs[name]).all())

    def base_tolerance(self, name: str) -> float:
        """The part that costs nothing to work out. Most correct outputs are within it."""
        return BASE_TOLERANCE * self._scale(name) * self._precision

    def tolerance(self, name: str) -> float | None:
        """The whole tolerance, or None if rounding alone moves this output too far to judge it."""
        noise = NOISE_MARGIN * self._rounding_errors[name]
        # Checked before float64's factor: a chaotic case amplifies float64's rounding beyond any linear rule.
        limit = max(TOO_SENSITIVE, 10 * BASE_TOLERANCE * self._precision) * self._scale(name)
        if not noise * max(1.0, self._precision) <= limit:
            return None
        return max(self.base_tolerance(name), noise * self._precision)

    def relative(self, error: float, tolerance: float) -> float:
        """`error`, less what the size of the values and the case's sensitivity add to any error."""
        return float(f"{error * BASE_TOLERANCE * self._precision / tolerance:.3g}")

    def _scale(self, name: str) -> float:
        return max(1.0, float(np.abs(self.outputs[name]).max()))

    @cached_property
    def _rounding_errors(self) -> dict[str, float]:
        case, weights, reading = self.case, self.weights, self.reading
        variants = (
            Reference(case, weights, "float32", reading),
            *(_Noisy(case, weights, reading, seed) for seed in (1, 2)),
        )
        runs = [variant(self.inputs) for variant in variants]
        with np.errstate(all="ignore"):
            return {
                name: float(np.max([np.abs(run[name] - exact).max() for run in runs]))
                for name, exact in self.outputs.items()
            }


def expectations(case: Case, weights: Arrays, which: str, tolerance: float | None) -> Iterator[Expectation]:
    """One for each way in which the specification can be read."""
    return (Expectation(case, weights, which, tolerance, reading) for reading in readings_of(case))
