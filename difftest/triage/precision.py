"""Tell that a converter computes in half precision unasked. No variant gives such numbers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from difftest.case import Case
from difftest.case.edits import edited, roomy_sizes
from difftest.findings.finding import Finding
from difftest.judging.distortion import WrongValues
from difftest.judging.formats import FORMATS, Format, half_format
from difftest.judging.tolerance import Expectation, InFormat
from difftest.judging.wording import listed
from difftest.network import data
from difftest.triage.subject import Probe

_MOST_ROUNDINGS = 40  # a converter that computes in such a format is off by several
_LEAST_ROUNDED_VALUES = 3
_NUDGE = 1 + 2.0**-17  # float32 tells it from 1, and half precision nearly never does
_NUDGED_SEEDS = 3
_MOST_RATIO = 4  # between its error and a format's. Those of the two formats differ by 8


def lowered_precision(finding: Finding, values: list[WrongValues], probe: Probe) -> str | None:
    """`values` are the wrong ones of every case that showed the bug."""
    verdict, error = finding.verdict, finding.signature.error
    if finding.case.precision != "full" or half_format(finding.case):
        return None
    if halved := [
        name for name in verdict.outputs if name in verdict.actual and verdict.actual[name].dtype == "f2"
    ]:
        return f"reduced precision: {_are(halved)} returned as float16{FORMATS['float16'].remedy}"
    plausible = [
        half for half in reversed(FORMATS.values()) if error and error <= _MOST_ROUNDINGS * half.unit
    ]
    actual = np.concatenate([[], *(wrong.actual for wrong in values)])
    for half in plausible if len(np.unique(actual)) >= _LEAST_ROUNDED_VALUES else ():
        if np.array_equal(half.cast(actual), actual):
            return f"reduced precision: {_are(list(verdict.outputs))} rounded to {half.name}{half.remedy}"
    rounds = plausible and not finding.signature.data_dependent and _ignores_low_bits(finding.case, probe)
    if rounds and (like := _format_with_such_errors(finding.case, probe)):
        return f"reduced precision: it computes with about the precision of {like.name}{like.remedy}"
    return None


def _are(outputs: list[str]) -> str:
    return f"{listed(outputs)} {'are' if outputs[1:] else 'is'}"


def _ignores_low_bits(case: Case, probe: Probe) -> bool:
    """A slight mistake in float32 has errors of the same size, but follows the weights' last bits."""
    for seed in range(case.seed, case.seed + _NUDGED_SEEDS):
        first, second = (
            probe(replace(case, seed=seed, weight_scale=case.weight_scale * by)) for by in (1, _NUDGE)
        )
        comparable = first.kind == second.kind == "value" and first.calls == second.calls
        if comparable and all(np.array_equal(own, second.actual[name]) for name, own in first.actual.items()):
            return True
    return False


def _format_with_such_errors(case: Case, probe: Probe) -> Format | None:
    if (
        not (wide := edited(case, probe.space, **roomy_sizes(case)))
        or (verdict := probe(wide)).kind != "value"
    ):
        return None
    right = Expectation(wide, data.weights(wide), verdict.calls[-1])

    def misfit(half: Format) -> float:
        rounded = InFormat(right.case, right.weights, right.reading, half)(right.inputs)
        own, its = (
            math.hypot(*(np.linalg.norm(outputs[name] - right.outputs[name]) for name in verdict.outputs))
            for outputs in (verdict.actual, rounded)
        )
        return max(own / its, its / own) if its else math.inf

    nearest = min(FORMATS.values(), key=misfit)
    return nearest if misfit(nearest) <= _MOST_RATIO else None
