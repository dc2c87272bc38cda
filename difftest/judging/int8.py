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
# up so that no sum saturates. Libraries differ in their grids, so several are tried.
_USUAL_GRIDS = np.linspace(52, 75, 8)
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

    def explains(self, name: str, errors: Array, base: float, scale: float) -> bool:
        """Whether rounding usually gives such errors, and they are small enough to show a right converter."""
        bound = base + _MARGIN * self._usual[name]
        is_telling = (
            bound <= _CALM * scale or errors.mean() <= _MOST_MEAN_ERROR * np.abs(self._exact[name]).mean()
        )
        return bool(errors.max() <= bound and is_telling)

    def reach(self, name: str) -> float:
        """No rounding moves the output further."""
        return _MARGIN * float(np.max([self._usual[name], self._coarser[name]]))

    @cached_property
    def _usual(self) -> dict[str, float]:
        return self._largest_errors(_USUAL_GRIDS)

    @cached_property
    def _coarser(self) -> dict[str, float]:
        return self._largest_errors(_COARSER_GRIDS)

    def _largest_errors(self, grids: Array) -> dict[str, float]:
        results = [_OnAGrid(self._case, self._weights, self._reading, one)(self._inputs) for one in grids]
        with np.errstate(all="ignore"):
            return {
                name: float(np.max([np.abs(own[name] - exact).max() for own in results]))
                for name, exact in self._exact.items()
            }
