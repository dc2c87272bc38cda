"""Tell precision that a backend has lowered from a mistake of the same size."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np

from difftest.case.hashed import Array
from difftest.inquiry.trial import Trial
from difftest.inquiry.trusted import Refused
from difftest.judging.formats import FORMATS, Format
from difftest.judging.whole import Results, differences, distances, scale_of
from difftest.modelfiles.sample import Jitter, Sample

# docs/models.md gives the reasons.
_NUDGES = (1, 2, 3)
_MOST_TIMES_NOISE, _BETWEEN_FORMATS = 10, 0.25
_FINER_THAN_HALF = 0.02  # float16 has an eighth of the errors of bfloat16
_MOST_LOWERED = 0.1  # the root mean square of the errors, as a share of the largest value
_UNRELATED, _COMPARABLE = 0.5, 0.2
FLOAT32 = Format("float32", lambda array: array.astype(np.float32), 2.0**-24)


def rounding_behind(trial: Trial, sample: Sample, results: Results) -> Format | None:
    """The format whose rounding gives these errors; None for a mistake.

    A mistake follows the weights smoothly. Rounding errors start afresh once those move a little.
    """
    trusted, coarse = trial.original.trusted, FORMATS["bfloat16"]
    expected = trusted.results(sample)
    scales = np.array([list(map(scale_of, outputs)) for outputs in expected]).max(axis=0)
    nudged: dict[Sample, Results] = {}
    for other in (dataclasses.replace(sample, jitter=Jitter(coarse.unit, seed)) for seed in _NUDGES):
        with contextlib.suppress(Refused):
            if np.isfinite(distances(right := trusted.results(other), expected)).all():
                nudged[other] = right
    own, noise = (
        _errors(results, expected, scales),
        [_errors(one, expected, scales) for one in nudged.values()],
    )
    most = _MOST_TIMES_NOISE * np.abs(noise).max(initial=coarse.unit)
    if not nudged or np.abs(own).max() > most or _size(own) > _MOST_LOWERED:
        return None
    afresh = 0
    for other, right in nudged.items():
        if np.isfinite(distances(moved := trial.outcome(other).results, right)).all():
            errors = _errors(moved, right, scales)
            afresh += _size(own - errors) > _UNRELATED * _size(own) and _size(errors) > _COMPARABLE * _size(
                own
            )
    if 2 * afresh < len(nudged):
        return None
    if np.abs(own).max() < _FINER_THAN_HALF * np.abs(noise).max():
        return FLOAT32
    return coarse if _size(own) > _BETWEEN_FORMATS * _size(np.ravel(noise)) else FORMATS["float16"]


def _size(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _errors(results: Results, expected: Results, scales: Sequence[float]) -> Array:
    calls = zip(results, expected, strict=True)
    triples = (triple for pair in calls for triple in zip(*pair, scales, strict=True))
    return np.concatenate([differences(actual, right).ravel() / scale for actual, right, scale in triples])
