"""`Distortion`: wrong values that follow from the right ones, by which one bug is told from another."""

from typing import NamedTuple

import numpy as np

from difftest.case.hashed import Array

KINDS = ("constant", "offset", "factor")
_SLACK = 0.01  # of the error
_LEAST_VALUES = 3  # any distortion fits one value


class WrongValues(NamedTuple):
    expected: Array
    actual: Array
    tolerance: float


class Distortion(NamedTuple):
    kind: str
    number: float

    def gives(self, wrong: WrongValues, slack: float = 0) -> bool:
        expected, actual, tolerance = wrong
        predicted = {"offset": expected + self.number, "factor": expected * self.number}
        distance = np.abs(predicted.get(self.kind, self.number) - actual) - slack
        # A tenth of the tolerance, or an error that barely passes it would fit anything.
        return bool(np.all(distance <= np.maximum(tolerance / 10, _SLACK * np.abs(actual - expected))))


def fitted(samples: list[WrongValues]) -> Distortion | None:
    """The distortion that gives all these values, if there are enough of them to tell."""
    if len({value for sample in samples for value in sample.expected[:_LEAST_VALUES]}) < _LEAST_VALUES:
        return None
    expected = np.concatenate([sample.expected for sample in samples])
    actual = np.concatenate([sample.actual for sample in samples])
    with np.errstate(all="ignore"):
        numbers = (np.median(values) for values in (actual, actual - expected, actual / expected))
        candidates = (Distortion(kind, float(f"{n:.4g}")) for kind, n in zip(KINDS, numbers, strict=True))
        return next((one for one in candidates if all(map(one.gives, samples))), None)
