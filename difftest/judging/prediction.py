"""What a wrong variant of the reference would give, held against the reference and a backend."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.judging.compare import judged_part
from difftest.judging.distortion import WrongValues
from difftest.judging.signs import Sign
from difftest.judging.tolerance import Expectation
from difftest.judging.variants import Variant
from difftest.judging.verdict import Verdict
from difftest.network import data

# A variant must be this much closer to the numbers than the reference is.
_CLOSER = 0.1


class Prediction:
    """One call of one case, on which variants are compared with the reference and with a backend."""

    def __init__(self, case: Case, declaration: Declaration, which: str = data.FIRST_CALL) -> None:
        self._expectation = Expectation(case, data.weights(case), which, declaration.tolerance)
        self._padding = declaration.padding
        self._computed: dict[str, Arrays] = {}

    def predicted_signs(self, variant: Variant) -> frozenset[Sign]:
        """What would be wrong if the backend were `variant`."""
        signs = set()
        for name, array in self._outputs(variant).items():
            expected = self._expectation.outputs[name]
            if array.shape != expected.shape:
                signs.add(Sign("shape", name))
            elif not _distance(array, expected) <= self._expectation.base_tolerance(name):
                signs.add(Sign("value", name))
        return frozenset(signs)

    def shape_of(self, variant: Variant, output: str) -> tuple[int, ...]:
        return self._outputs(variant)[output].shape

    def reproduces(self, variant: Variant, verdict: Verdict, outputs: Iterable[str]) -> bool:
        errors = {mismatch.output: mismatch.error for mismatch in verdict.mismatches}
        for name in outputs:
            predicted, actual = self._outputs(variant)[name], verdict.actual[name]
            if predicted.shape != actual.shape or actual.dtype != self._expectation.case.dtype:
                return False
            distance = _distance(predicted, actual)
            if (error := errors.get(name)) and not distance <= _CLOSER * error:
                return False
            near = distance <= self._expectation.base_tolerance(name)
            if not (near or distance <= (self._expectation.tolerance(name) or 0.0)):
                return False
        return True

    def wrong_values(self, verdict: Verdict, name: str) -> WrongValues | None:
        """Those of one output; None unless it has the right shape and is finite."""
        tolerance = next(
            (one.tolerance for one in verdict.mismatches if one.output == name and one.error), None
        )
        if tolerance is None or name not in verdict.actual:
            return None
        expected, actual = self._expectation.outputs[name], verdict.actual[name].astype(np.float64)
        wrong = np.abs(actual - expected) > tolerance
        return WrongValues(expected[wrong], actual[wrong], tolerance)

    def _outputs(self, variant: Variant) -> Arrays:
        if variant.name not in self._computed:
            expectation = self._expectation
            outputs = variant.compute(expectation.case, expectation.weights, expectation.inputs)
            self._computed[variant.name] = {
                name: judged_part(
                    expectation.case, name, array, expectation.outputs[name].shape, self._padding
                )
                for name, array in outputs.items()
            }
        return self._computed[variant.name]


def _distance(first: Array, second: Array) -> float:
    return float(np.abs(first.astype(np.float64) - second).max())
