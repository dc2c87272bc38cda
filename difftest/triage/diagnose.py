"""Name the variant of the reference that reproduces a backend's wrong numbers, if exactly one does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from difftest.case import Case
from difftest.case.edits import edited
from difftest.findings.finding import Trigger
from difftest.judging.prediction import Prediction
from difftest.judging.variants import Variant, variants
from difftest.judging.verdict import Verdict
from difftest.triage.subject import Probe

# Large enough, and different enough from each other, that unrelated variants stop agreeing by chance.
_TELLING_SIZES: tuple[dict[str, int], ...] = (
    {"hidden_size": 3, "input_size": 2, "steps": 4, "batch": 2},
    {"hidden_size": 2, "input_size": 3, "steps": 3, "batch": 3, "layers": 2},
    {},
)


def diagnose(
    case: Case,
    trigger: Trigger,
    outputs: frozenset[str],
    probe: Probe,
    other_triggers: Callable[[Case], list[Trigger]],
    seen: Iterable[Case],
) -> Variant | None:
    """The one variant that gives `outputs` as the backend does, on `case` and on another that fails."""
    candidates = matching(case, outputs, probe, variants().values())
    for other in seen if candidates else ():  # they cost no call, and their features may spoil the match
        if len(left := matching(other, outputs, probe, candidates)) == 1:
            return left[0]
    for other in _other_cases(case, trigger, probe, other_triggers):
        if not candidates:
            break
        comparable = _is_comparable(probe(other), outputs)
        if comparable and len(candidates := matching(other, outputs, probe, candidates)) == 1:
            return candidates[0]
    return None


def matching(
    case: Case, outputs: frozenset[str], probe: Probe, candidates: Iterable[Variant]
) -> list[Variant]:
    """Those that give the backend's numbers."""
    if not _is_comparable(verdict := probe(case), outputs):
        return []
    prediction = Prediction(case, probe.subject.declaration, verdict.calls[-1])
    # Outputs that are wrong and not ours may be another bug's.
    compared = [name for name in case.output_names if name in outputs or name not in verdict.outputs]
    return [variant for variant in candidates if prediction.reproduces(variant, verdict, compared)]


def _is_comparable(verdict: Verdict, outputs: frozenset[str]) -> bool:
    return verdict.kind in ("value", "shape") and bool(outputs & set(verdict.outputs))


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
