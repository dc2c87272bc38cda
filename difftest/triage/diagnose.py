"""Name the variant of the reference that reproduces a backend's wrong numbers, if exactly one does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from difftest import data
from difftest.adapter import Declaration
from difftest.case import Case
from difftest.compare import judged_part
from difftest.data import Array, Arrays
from difftest.edits import edited
from difftest.finding import Sign, Trigger
from difftest.tolerance import Expectation
from difftest.triage.subject import Probe
from difftest.triage.variants import Variant, variants
from difftest.verdict import Verdict

# Large enough, and different enough from each other, that unrelated variants stop agreeing by chance.
_TELLING_SIZES: tuple[dict[str, int], ...] = (
    {"hidden_size": 3, "input_size": 2, "steps": 4, "batch": 2},
    {"hidden_size": 2, "input_size": 3, "steps": 3, "batch": 3, "layers": 2},
    {},
)
# A variant must be this much closer to the numbers than the reference is.
_CLOSER = 0.1


class Trial:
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


def diagnose(
    case: Case,
    trigger: Trigger,
    outputs: frozenset[str],
    probe: Probe,
    other_triggers: Callable[[Case], list[Trigger]],
) -> Variant | None:
    """The one variant that gives `outputs` as the backend does, on `case` and on another that fails."""

    def matching(other: Case, candidates: Iterable[Variant]) -> list[Variant]:
        verdict = probe(other)
        trial = Trial(other, probe.subject.declaration, verdict.calls[-1])
        # Outputs that are wrong and not ours may be another bug's.
        compared = [name for name in other.output_names if name in outputs or name not in verdict.outputs]
        return [variant for variant in candidates if trial.reproduces(variant, verdict, compared)]

    def comparable(other: Case) -> bool:
        verdict = probe(other)
        return verdict.kind in ("value", "shape") and bool(outputs & set(verdict.outputs))

    if not comparable(case):
        return None
    candidates = matching(case, variants().values())
    for other in _other_cases(case, trigger, probe, other_triggers):
        if not candidates:
            break
        if comparable(other) and len(candidates := matching(other, candidates)) == 1:
            return candidates[0]
    return None


def _other_cases(
    case: Case, trigger: Trigger, probe: Probe, other_triggers: Callable[[Case], list[Trigger]]
) -> Iterator[Case]:
    """Larger cases that have this bug and no further known one."""
    for number, sizes in enumerate(_TELLING_SIZES, start=1):
        other = edited(case, probe.space, seed=case.seed + number) or case
        for name, size in sizes.items():
            larger = edited(other, probe.space, **{name: max(size, getattr(other, name))})
            inside = larger and probe.subject.admits(larger) and probe.space.meets(larger, trigger)
            if larger and inside and other_triggers(larger) == other_triggers(case):
                other = larger
        yield other
