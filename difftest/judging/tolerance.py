"""What a case should give, and how far a correct implementation may be from it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from difftest.case import Case
from difftest.case.calls import as_called
from difftest.case.hashed import Array, Arrays
from difftest.case.own import OwnCase
from difftest.judging.formats import Format, half_format
from difftest.judging.int8 import INT8, STEP, Int8Rounding
from difftest.network import data
from difftest.network.readings import USUAL, Reading, readings_of
from difftest.network.reference import Reference

# All relative to max(1, largest expected value). docs/verdicts.md gives the reasons.
BASE_TOLERANCE = 1e-5
NOISE_MARGIN = 20
TOO_SENSITIVE = 1e-2
FLOAT32_EPSILON = 2.0**-23
FLOAT64_FACTOR = 2.0**-29  # float64 has 29 more bits than float32
HALF_ROUNDINGS = 8  # in half precision, the base tolerance: one step of a cell rounds about so often
_MOST_HALF_ROUNDINGS, _TOO_SENSITIVE_IN_HALF = 256, 0.25
_REACH_MARGIN = 100
_LARGEST_FACTOR = 1e19  # float32 holds the product of two such numbers
_JUMP_MARGIN = 1e-5  # a value this near to where an activation jumps may be rounded to either side


class _Noisy(Reference):
    """Float64, with an error the size of a rounding added to every operation."""

    def __init__(self, case: Case, weights: Arrays, reading: Reading, seed: int) -> None:
        super().__init__(case, weights, reading=reading)
        half = half_format(case)
        self._epsilon = half.unit if half else FLOAT32_EPSILON
        self._shift = max(_JUMP_MARGIN, HALF_ROUNDINGS * self._epsilon) * (-1) ** seed
        self._random = np.random.RandomState(seed)  # the generator whose stream NumPy never changes
        is_own = isinstance(case, OwnCase)
        self._has_large_terms = (
            is_own or bool(half) or case.frames == "loud" or case.weight_spread == "trained"
        )
        # Training holds forget gates open, and so does a growing cell state through a peephole.
        # An approximate sigmoid then errs the same way in every step.
        bias = FLOAT32_EPSILON * (-1) ** seed
        self._gate_bias = bias if is_own or case.peepholes else 0
        # Nor does a gate forget its error if another function lets it reach 1 in size, or more.
        self._gate_factor = 1 + bias if case.activation_place in ("gates", "all") else 1

    def rounded(self, values: Array) -> Array:
        return self._moved(values, np.maximum(1, np.abs(values)))

    def product(self, values: Array, matrix: Array) -> Array:
        exact = super().product(values, matrix)
        # Large terms may cancel, and leave their rounding in a small sum.
        return (
            self._moved(exact, np.sqrt(super().product(values**2, matrix**2)))
            if self._has_large_terms
            else exact
        )

    def _moved(self, values: Array, size: Array) -> Array:
        return np.asarray(values + self._random.uniform(-self._epsilon, self._epsilon, values.shape) * size)

    def activate(self, place: str, values: Array, suffix: str) -> Array:
        return super().activate(place, values, suffix) * (self._gate_factor if place == "gates" else 1)

    def function(self, name: str, values: Array, parameters: tuple[float, ...]) -> Array:
        if name == "thresholded_relu":
            parameters = (parameters[0] + self._shift,)
        return np.asarray(super().function(name, values, parameters) + self._gate_bias * (name == "sigmoid"))


class _InFloat32(Reference):
    """A threshold turns NaN into 0, so the outputs alone do not show that something overflowed."""

    overflowed = False

    def rounded(self, values: Array) -> Array:
        self.overflowed |= not np.isfinite(values).all()
        return values

    def __call__(self, inputs: Arrays) -> Arrays:
        outputs = super().__call__(inputs)
        return {name: array * np.nan for name, array in outputs.items()} if self.overflowed else outputs


class InFormat(Reference):
    """With the weights, the inputs and the result of every operation rounded to a format."""

    def __init__(self, case: Case, weights: Arrays, reading: Reading, half: Format) -> None:
        super().__init__(case, {name: half.cast(array) for name, array in weights.items()}, reading=reading)
        self._cast = half.cast

    def everything(self, inputs: Arrays) -> Arrays:
        return super().everything(
            {name: self._cast(array) if array.dtype.kind == "f" else array for name, array in inputs.items()}
        )

    def rounded(self, values: Array) -> Array:
        return self._cast(values)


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
        self.case = case = as_called(case, which)
        self.weights = weights
        self.inputs = data.inputs(case, which)
        self.reading = reading
        self.outputs = Reference(case, weights, reading=reading)(self.inputs)
        self._half = half_format(case)
        is_int8 = case.precision == INT8
        self._int8 = Int8Rounding(case, weights, reading, self.inputs, self.outputs) if is_int8 else None
        if self._half:
            self._precision = max(declared_tolerance or 0, HALF_ROUNDINGS * self._half.unit) / BASE_TOLERANCE
        elif is_int8:
            self._precision = max(declared_tolerance or 0, STEP) / BASE_TOLERANCE
        elif declared_tolerance is not None:
            self._precision = declared_tolerance / BASE_TOLERANCE
        else:
            self._precision = FLOAT64_FACTOR if case.dtype == "float64" else 1.0

    def is_finite(self, name: str) -> bool:
        return bool(np.isfinite(self.outputs[name]).all())

    def base_tolerance(self, name: str) -> float:
        """The part that costs nothing to work out. Most correct outputs are within it."""
        return BASE_TOLERANCE * self._scale(name) * self._precision

    def is_clearly_right(self, name: str, actual: Array, error: float) -> bool:
        """In int8 the tolerance only says what is clearly wrong, and between the two nothing can be told."""
        base = self.base_tolerance(name)
        if error <= base:
            return True
        if self._int8:
            return self._int8.explains(name, actual, base, self._scale(name))
        return error <= (self.tolerance(name) or 0)

    def tolerance(self, name: str) -> float | None:
        """The whole tolerance, or None if rounding alone moves this output too far to judge it."""
        if self._int8:
            bound = self.base_tolerance(name) + self._int8.reach(name)
            fits_float32 = np.isfinite(self._rounding_errors[name]) and self._scale(name) < _LARGEST_FACTOR
            return bound if fits_float32 and bound <= self._scale(name) else None
        noise = NOISE_MARGIN * self._rounding_errors[name]
        if self._half:  # the noise is that of the format already
            limit = min(_TOO_SENSITIVE_IN_HALF, _MOST_HALF_ROUNDINGS * self._half.unit) * self._scale(name)
            return max(self.base_tolerance(name), noise) if noise <= limit else None
        # Checked before float64's factor: a chaotic case amplifies float64's rounding beyond any linear rule.
        limit = max(TOO_SENSITIVE, 10 * BASE_TOLERANCE * self._precision) * self._scale(name)
        if not noise * max(1.0, self._precision) <= limit:
            return None
        return max(self.base_tolerance(name), noise * self._precision)

    def reach_of_rounding(self, name: str) -> float | None:
        """For an output without a tolerance: an error that chaos cannot give. None if it may overflow."""
        moved = self._rounding_errors[name] + (self._int8.reach(name) if self._int8 else 0)
        reach = _REACH_MARGIN * (self._scale(name) + moved)
        is_float16 = self._half and self._half.name == "float16"
        largest = float(np.finfo(np.float16).max) if is_float16 else _LARGEST_FACTOR
        return reach if reach < largest else None

    def relative(self, error: float, tolerance: float) -> float:
        """`error`, less what the size of the values and the case's sensitivity add to any error."""
        return float(f"{error * BASE_TOLERANCE * self._precision / tolerance:.3g}")

    def _scale(self, name: str) -> float:
        return max(1.0, float(self.outputs[name].max()), -float(self.outputs[name].min()))

    @cached_property
    def _rounding_errors(self) -> dict[str, float]:
        case, weights, reading = self.case, self.weights, self.reading
        variants = (
            InFormat(case, weights, reading, self._half)
            if self._half
            else _InFloat32(case, weights, "float32", reading),
            *(_Noisy(case, weights, reading, seed) for seed in (1, 2)),
        )
        with np.errstate(all="ignore"):
            errors = [
                [np.abs(array - self.outputs[name]).max() for name, array in variant(self.inputs).items()]
                for variant in variants
            ]
        return dict(zip(self.outputs, map(float, np.max(errors, axis=0)), strict=True))


def expectations(case: Case, weights: Arrays, which: str, tolerance: float | None) -> Iterator[Expectation]:
    """One for each way in which the specification can be read."""
    return (
        Expectation(case, weights, which, tolerance, reading)
        for reading in readings_of(as_called(case, which))
    )
