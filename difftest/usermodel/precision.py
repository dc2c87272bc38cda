"""Tell precision that a backend has lowered from a mistake of the same size."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable

import numpy as np

from difftest.case.hashed import Array
from difftest.judging.formats import FORMATS, Format
from difftest.judging.whole import Results, differences, distances, largest_of
from difftest.modelfiles.jitter import Jitter
from difftest.modelfiles.sample import Sample
from difftest.usermodel.trial import Trial
from difftest.usermodel.trusted import Refused

# docs/models.md gives the reasons.
_NUDGES = (1, 2, 3)
_FAINT = 2.0**-21  # four roundings in float32
_MOST_TIMES_NOISE, _BETWEEN_FORMATS = 10, 0.25
_FINER_THAN_HALF = 0.02  # float16 has an eighth of the errors of bfloat16
_LESS_EXACT = 16  # times each number's own tolerance
_MOST_LOWERED = 0.1  # the root mean square of the errors, as a share of the outputs' size
_UNRELATED, _COMPARABLE = 0.5, 0.2
_OUTLIER = 100  # times the median: such as a masked logit
FLOAT32 = Format("float32", lambda array: array.astype(np.float32), 2.0**-24)
# Too coarse for some small numbers, and too fine for half precision.
UNKNOWN = FLOAT32._replace(name="unknown")


def rounding_behind(trial: Trial, sample: Sample, results: Results) -> Format | None:
    """The format whose rounding gives these errors; None for a mistake.

    A mistake follows the weights smoothly. Rounding errors start afresh once those move a little.
    """
    trusted, coarse, truth = trial.original.trusted, FORMATS["bfloat16"], trial.truth(sample)
    expected = truth.results
    tolerances = _flat(expected, truth.tolerance)
    errors = _errors(results, expected)
    is_slight = bool((np.abs(errors) <= _LESS_EXACT * tolerances).all())
    if trial.yardstick.oracle:  # which has no nudged model
        if not is_slight:
            return None
        return FLOAT32 if _scatters(trial, sample, results, errors, tolerances) else UNKNOWN
    scales = np.where(tolerances, tolerances, 1) if is_slight else _scales(expected)
    nudged: dict[Sample, Results] = {}
    for other in (dataclasses.replace(sample, jitter=Jitter(coarse.unit, seed)) for seed in _NUDGES):
        with contextlib.suppress(Refused):
            if np.isfinite(distances(right := trusted.results(other), expected)).all():
                nudged[other] = right
    own, noise = errors / scales, np.ravel([_errors(one, expected) / scales for one in nudged.values()])
    most = _MOST_TIMES_NOISE * np.abs(noise).max(initial=coarse.unit)
    if not nudged or not (is_slight or (np.abs(own).max() <= most and _size(own) <= _MOST_LOWERED)):
        return None
    # Only the wrong numbers tell: the others have rounding errors whatever else is amiss.
    afresh, wrong = 0, np.abs(errors) > tolerances
    for other, right in nudged.items():
        if np.isfinite(distances(moved := trial.outcome(other).results, right)).all():
            later = _errors(moved, right) / scales
            is_unrelated = _size((own - later)[wrong]) > _UNRELATED * _size(own[wrong])
            afresh += is_unrelated and _size(later) > _COMPARABLE * _size(own)
    if 2 * afresh < len(nudged):
        return None
    if is_slight:
        return FLOAT32
    if np.abs(own).max() < _FINER_THAN_HALF * np.abs(noise).max():
        return UNKNOWN
    return coarse if _size(own) > _BETWEEN_FORMATS * _size(noise) else FORMATS["float16"]


def _scatters(trial: Trial, sample: Sample, results: Results, errors: Array, tolerances: Array) -> bool:
    """Whether the backend's own wrong numbers move as far, under a nudge that should move them far less."""
    wrong, afresh = np.abs(errors) > tolerances, 0
    for seed in _NUDGES:
        moved = trial.outcome(dataclasses.replace(sample, jitter=Jitter(_FAINT, seed))).results
        if np.isfinite(distances(moved, results)).all():
            afresh += _size(_errors(moved, results)[wrong]) > _UNRELATED * _size(errors[wrong])
    return 2 * afresh > len(_NUDGES)


def _size(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _flat(results: Results, of: Callable[[int, int], Array]) -> Array:
    """One number for each of `results`, from a function of the call and the output."""
    return np.concatenate(
        [of(call, place).ravel() for call in range(len(results)) for place in range(len(results[0]))]
    )


def _errors(results: Results, expected: Results) -> Array:
    return _flat(expected, lambda call, place: differences(results[call][place], expected[call][place]))


def _scales(expected: Results) -> Array:
    """For each number, the largest of its output that is no outlier; or its own size, if that is larger."""
    usual = []
    for arrays in zip(*expected, strict=True):
        sizes = np.abs(np.concatenate([array.ravel().astype(np.float64) for array in arrays]))
        sizes = sizes[sizes > 0]
        usual.append(largest_of(sizes[sizes <= _OUTLIER * max(1, np.median(sizes))]) if sizes.size else 1)
    return _flat(
        expected, lambda call, place: np.fmax(np.abs(expected[call][place] * 1.0), usual[place] or 1)
    )
