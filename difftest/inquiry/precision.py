"""Tell precision that a backend has lowered from a mistake of the same size."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from difftest.case.hashed import Array
from difftest.inquiry.trial import Trial
from difftest.judging.formats import FORMATS, Format
from difftest.judging.whole import Results, differences, distances, scale_of
from difftest.modelfiles.sample import Jitter, Sample

# docs/models.md gives the reasons.
_NUDGES = (1, 2, 3)
_MOST_TIMES_NOISE, _BETWEEN_FORMATS = 10, 0.45
_MOST_LOWERED = 0.5
_UNRELATED, _COMPARABLE = 0.5, 0.2


def lowered_precision(trial: Trial, sample: Sample, results: Results) -> Format | None:
    """A mistake follows the weights smoothly. Rounding errors start afresh once those move a little."""
    trusted, coarse = trial.original.trusted, FORMATS["bfloat16"]
    expected = trusted.results(sample)
    errors, noise = distances(results, expected), trusted.noise(sample, coarse.unit)
    scales = np.array([list(map(scale_of, outputs)) for outputs in expected]).max(axis=0)
    worst, allowed = errors.max(axis=0), np.maximum(noise.max(axis=0), coarse.unit * scales)
    if not (worst <= np.minimum(_MOST_TIMES_NOISE * allowed, _MOST_LOWERED * scales)).all():
        return None
    own, afresh = _errors(results, expected, scales), 0
    for seed in _NUDGES:
        nudged = dataclasses.replace(sample, jitter=Jitter(coarse.unit, seed))
        moved, right = trial.outcome(nudged).results, trusted.results(nudged)
        if np.isfinite(distances(moved, right)).all():
            other = _errors(moved, right, scales)
            size, other_size, change = (np.linalg.norm(one) for one in (own, other, own - other))
            afresh += bool(change > _UNRELATED * size and other_size > _COMPARABLE * size)
    if 2 * afresh < len(_NUDGES):
        return None
    ratio = np.linalg.norm(errors / scales) / np.linalg.norm(np.maximum(noise / scales, coarse.unit / 4))
    return coarse if ratio > _BETWEEN_FORMATS else FORMATS["float16"]


def _errors(results: Results, expected: Results, scales: Sequence[float]) -> Array:
    calls = zip(results, expected, strict=True)
    triples = (triple for pair in calls for triple in zip(*pair, scales, strict=True))
    return np.concatenate([differences(actual, right).ravel() / scale for actual, right, scale in triples])
