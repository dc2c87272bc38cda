"""What a wrong variant of the reference would give, held against the reference and a backend."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection

import numpy as np

from difftest.backends.adapter import Declaration
from difftest.case import Case
from difftest.case.calls import FIRST_CALL
from difftest.case.hashed import Array, Arrays
from difftest.judging.compare import judged_part
from difftest.judging.distortion import WrongValues
from difftest.judging.symptoms import Symptom
from difftest.judging.tolerance import FLOAT64_FACTOR, TOO_SENSITIVE, Expectation, expectations
from difftest.judging.variants import Call, Variant
from difftest.judging.verdict import Verdict
from difftest.network import data
from difftest.network.readings import Reading
from difftest.network.terms import given

# A variant must be this much closer to the numbers than the reference is.
_CLOSER = 0.1
_UNREST_MARGIN = 100  # one run in float32 gives only a rough measure of what rounding does


class Prediction:
    """One call of one case, on which variants are compared with the reference and with a backend."""

    def __init__(self, case: Case, declaration: Declaration, which: str = FIRST_CALL) -> None:
        self._readings = list(expectations(case, data.weights(case), which, declaration.tolerance))
        # A streamed call is wrong in its numbers only if it is so when given the right states.
        self._inputs = given(case, which) if case.later_calls == "streamed" else self._readings[0].inputs
        self._padding = declaration.padding
        self._computed: dict[tuple[str, Reading, str], Arrays] = {}

    def predicted_symptoms(self, variant: Variant) -> frozenset[Symptom]:
        """What would be wrong if the backend were `variant`, whichever reading it follows."""
        symptoms: set[Symptom] = set()
        for own in self._readings:
            against_each = [_symptoms(self._outputs(variant, own), other) for other in self._readings]
            if all(against_each):
                symptoms.update(*against_each)
        return frozenset(symptoms)

    def shape_of(self, variant: Variant, output: str) -> tuple[int, ...]:
        return self._outputs(variant, self._readings[0])[output].shape

    def reproduces(self, variant: Variant, verdict: Verdict, outputs: Collection[str]) -> bool:
        errors = {mismatch.output: mismatch.error for mismatch in verdict.mismatches}

        def gives(name: str, way: Variant, expectation: Expectation) -> bool:
            predicted, actual = self._outputs(way, expectation)[name], verdict.actual[name]
            if predicted.shape != actual.shape or actual.dtype != expectation.case.dtype:
                return False
            distance = _distance(predicted, actual)
            if (error := errors.get(name)) and not distance <= _CLOSER * error:
                return False
            return distance <= expectation.base_tolerance(name) or distance <= (
                expectation.tolerance(name) or 0
            )

        return any(
            all(gives(name, way, expectation) for name in outputs)
            for way, expectation in itertools.product(variant.ways, self._readings)
        )

    def may_round_to(self, variant: Variant, verdict: Verdict, name: str) -> bool:
        """A mistake may make a calm case overflow or turn chaotic. Its very numbers cannot be had then."""
        actual = verdict.actual[name]
        for expectation in self._readings:
            exact, rounded = (
                self._outputs(variant, expectation, dtype)[name] for dtype in ("float64", "float32")
            )
            noise = _distance(rounded, exact)
            noise *= FLOAT64_FACTOR if actual.dtype == "float64" and noise < TOO_SENSITIVE else 1
            if exact.shape == actual.shape and (
                not math.isfinite(noise) or _distance(actual, exact) <= _UNREST_MARGIN * noise
            ):
                return True
        return False

    def wrong_values(self, verdict: Verdict, name: str) -> WrongValues | None:
        """Those of one output; None unless it has the right shape and is finite."""
        tolerance = next(
            (one.tolerance for one in verdict.mismatches if one.output == name and one.error), None
        )
        if tolerance is None or name not in verdict.actual:
            return None
        actual = verdict.actual[name].astype(np.float64)
        expected = min((one.outputs[name] for one in self._readings), key=lambda one: _distance(one, actual))
        wrong = np.abs(actual - expected) > tolerance
        return WrongValues(expected[wrong], actual[wrong], tolerance)

    def _outputs(self, variant: Variant, expectation: Expectation, dtype: str = "float64") -> Arrays:
        if (key := (variant.name, expectation.reading, dtype)) not in self._computed:
            case = expectation.case
            outputs = variant.compute(
                Call(case, expectation.weights, self._inputs, expectation.reading, dtype)
            )
            self._computed[key] = {
                name: judged_part(expectation, name, array, self._padding) for name, array in outputs.items()
            }
        return self._computed[key]


def _symptoms(outputs: Arrays, expectation: Expectation) -> set[Symptom]:
    symptoms = set()
    for name, array in outputs.items():
        expected = expectation.outputs[name]
        if array.shape != expected.shape:
            symptoms.add(Symptom("shape", name))
        elif not _distance(array, expected) <= expectation.base_tolerance(name):
            symptoms.add(Symptom("value", name))
    return symptoms


def _distance(first: Array, second: Array) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.abs(first.astype(np.float64) - second).max())
