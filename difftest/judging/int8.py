"""What dynamic quantisation to 8 bits does to one call, whichever way a library goes about it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.network.readings import Reading
from difftest.network.reference import Reference

INT8 = "int8"
STEP = 1 / 127  # of a tensor's largest value
# Steps on each side of zero. 63 is the coarsest scheme in use: one scale for a whole tensor, and a bit given
# up so that no sum saturates. 127 is the finest. Libraries differ, so several grids are tried.
_USUAL_GRIDS = (*np.linspace(52, 75, 8), 110, 127)
# A state may tip over on a grid that was not tried. Coarser ones find where it can.
_COARSER_GRIDS = np.linspace(20, 51, 24)
_MARGIN = 2
_CALM = 0.25  # of an output's scale. A larger bound alone would let wrong numbers pass
_MOST_MEAN_ERROR = 0.2  # so beyond that, the mean error must stay under this share of the mean value


class _OnAGrid(Reference):
    def __init__(self, case: Case, weights: Arrays, reading: Reading, levels: float) -> None:
        super().__init__(case, weights, reading=reading)
        self._levels = levels

    def product(self, values: Array, matrix: Array) -> Array:
        return super().product(self._quantized(values), self._quantized(matrix))

    def _quantized(self, array: Array) -> Array:
        step = np.abs(array).max() / self._levels
        return np.asarray(np.rint(array / step) * step) if step else array


class Int8Rounding:
    def __init__(self, case: Case, weights: Arrays, reading: Reading, inputs: Arrays, exact: Arrays) -> None:
        self._case, self._weights, self._reading = case, weights, reading
        self._inputs, self._exact = inputs, exact

    def explains(self, name: str, actual: Array, base: float, scale: float) -> bool:
        """Whether rounding usually moves the output so far, and it still shows a right converter."""
        exact, bound = self._exact[name], base + _MARGIN * self._largest_error(name, self._usual)
        if not np.abs(actual - exact).max() <= bound:
            return False
        # Beside a loud frame an ordinary one is rounded to zero, on every grid alike.
        results = (exact, *(outputs[name] for outputs in self._usual))
        is_near_one = (
            np.abs(actual - one).mean() <= _MOST_MEAN_ERROR * np.abs(one).mean() for one in results
        )
        return bound <= _CALM * scale or any(is_near_one)

    def reach(self, name: str) -> float:
        """No rounding moves the output further."""
        return _MARGIN * self._largest_error(name, [*self._usual, *self._coarser])

    @cached_property
    def _usual(self) -> list[Arrays]:
        return list(map(self._outputs_on, _USUAL_GRIDS))

    @cached_property
    def _coarser(self) -> list[Arrays]:
        return list(map(self._outputs_on, _COARSER_GRIDS))

    def _outputs_on(self, levels: float) -> Arrays:
        return _OnAGrid(self._case, self._weights, self._reading, levels)(self._inputs)

    def _largest_error(self, name: str, results: list[Arrays]) -> float:
        with np.errstate(all="ignore"):
            return float(np.max([np.abs(outputs[name] - self._exact[name]).max() for outputs in results]))
