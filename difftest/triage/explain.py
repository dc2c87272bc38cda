"""Complete a reduced finding: its trigger, signature, nearest passing case, timings and diagnosis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from difftest.case import Case, has_extreme_numbers
from difftest.case.axes import AXES, COUNTS, SIZE_NAMES
from difftest.case.conditions import Condition, is_erratic
from difftest.case.cost import is_large, nominal_seconds
from difftest.case.edits import edited
from difftest.case.kinds import Choice
from difftest.findings.finding import ALWAYS, Finding, Trigger, converter_versions
from difftest.findings.known import KnownBugs
from difftest.findings.matching import JudgedCase
from difftest.findings.signature import Signature, is_grosser, message_of
from difftest.judging.borderline import NEAR_THE_TOLERANCE
from difftest.judging.distortion import Distortion, WrongValues, fitted
from difftest.judging.prediction import Prediction
from difftest.judging.symptoms import Symptom, akin, symptoms_in
from difftest.judging.variants import Variant, variants
from difftest.triage.diagnose import diagnose
from difftest.triage.erratic import known_region, region_if_erratic
from difftest.triage.evidence import MOST_TRIGGERS, Effort, Evidence
from difftest.triage.moves import has_kinks, reseeded, undoings, widened
from difftest.triage.precision import lowered_precision
from difftest.triage.subject import Probe

_SEEDS_TO_TELL_LUCK = 4
_SEEDS_FOR_A_FIT = 2
_MOST_UNDOINGS = 12  # of one condition, for a variant's scope
_SHAPE_AXES = (*COUNTS, *(name for name, axis in AXES.items() if isinstance(axis, Choice) and axis.shapes))


def explanations(
    finding: Finding, probe: Probe, known: KnownBugs, steady: bool, effort: Effort
) -> Iterator[Finding]:
    """`finding`, each time with more known of it. `steady` says that any worker shows it every time."""
    # How large its error may be, and how its numbers are wrong, is learnt from the cases that show it.
    sought = replace(finding, signature=Signature(finding.signature.symptoms, message_of(finding.verdict)))
    evidence = Evidence(sought, probe, known, effort)
    data_dependent = steady and effort != Effort.BRISK and _needs_luck(sought, probe, known)
    explore = steady and not data_dependent and not finding.is_costly
    region = known_region(sought, probe, known) if explore else None
    if not explore:
        evidence.take_simpler_cases()
    elif not region:
        evidence.explore()
        region = region_if_erratic(sought, evidence.triggers()[0], probe, known)
    triggers = (region,) if region else evidence.triggers()
    finding = _with_triggers(replace(finding, erratic=bool(region)), triggers, probe)
    wrong = _wrong_outputs(finding, probe, known)
    signature = replace(
        sought.signature,
        symptoms=_symptoms_seen(finding, probe, evidence.screened),
        error=_largest_error(finding, wrong) if finding.reproduces == ALWAYS else finding.signature.error,
        data_dependent=data_dependent,
    )
    finding = replace(finding, signature=signature)
    if finding.verdict.kind == "timeout":
        yield finding  # each timing may take the whole limit
        finding = replace(finding, timings=tuple(_timings(finding, probe)))
    if finding.reproduces != ALWAYS or finding.verdict.fault:
        yield finding
        return
    trigger = finding.triggers[0]
    variant = diagnose(finding.case, trigger, signature.outputs, probe, known.triggers_met, evidence.screened)
    if not variant:
        yield _with_a_distortion(finding, wrong, probe, known)
        return
    sought = replace(sought, signature=replace(sought.signature, variant=variant.name), scope=trigger)
    # Wrong values that the diagnosed mistake cannot cause are another bug's, and may widen the trigger.
    seen = (known.judged(case, probe(case)) for case in list(probe.verdicts))
    if (
        explore
        and not region
        and any(one.is_beyond_the_diagnosis(sought) and one.symptoms & signature.symptoms for one in seen)
    ):
        evidence = Evidence(sought, probe, known, effort)
        evidence.explore()
        finding = _with_triggers(finding, evidence.triggers(), probe)
        wrong = _wrong_outputs(finding, probe, known)
    signature = replace(signature, variant=variant.name)
    exact = all(judged.numbers_follow(signature, name) for judged, name in wrong)
    yield replace(
        finding,
        signature=replace(signature, exact=exact),
        scope=_scope(finding, variant, probe),
        diagnosis=variant.description,
    )


def narrowed(finding: Finding, probe: Probe, others: KnownBugs, miss: Case | None) -> Finding:
    """`finding`, with its first trigger fitted again. `miss` meets that, and is free of the bug."""
    before, *rest = finding.triggers
    evidence = Evidence(finding, probe, others, Effort.SINGLY, within=before)
    evidence.explore()
    miss = miss and edited(miss, probe.space, masking=finding.case.masking)
    # Padding may spare a case by leaving a row too short, which no trigger can say. And what is learnt from
    # one case might shut out failures that an entry of the baseline covers.
    if miss and not (probe.space.value(miss, "padded") or finding.known):
        evidence.learn_from(miss)
    first, *more = evidence.triggers(MOST_TRIGGERS)
    triggers = (before if set(first) == set(before) else first, *more, *rest)
    return with_triggers(finding, tuple(dict.fromkeys(triggers)), probe)


def with_triggers(finding: Finding, triggers: tuple[Trigger, ...], probe: Probe) -> Finding:
    """With all that follows from them."""
    changed = _with_triggers(finding, triggers, probe)
    if changed.trigger == finding.trigger:
        return replace(changed, nearest_passing=finding.nearest_passing or changed.nearest_passing)
    variant = variants().get(finding.signature.variant or "")
    return replace(changed, scope=_scope(changed, variant, probe) if variant else ())


def is_borne_out(finding: Finding, probe: Probe, shows: Callable[[Case], bool | None]) -> bool:
    """Whether each free case inside the trigger, or that a condition rests on alone, stays so reseeded."""
    if any(map(is_erratic, trigger := finding.triggers[0])):
        return False
    free: dict[Trigger, list[Case]] = {unmet: [] for unmet in ((), *zip(trigger))}
    for case in list(probe.verdicts):
        unmet = tuple(condition for condition in trigger if not probe.space.meets(case, [condition]))
        if unmet in free and shows(case) is False:
            free[unmet].append(case)
    doubtful = [
        min(cases, key=nominal_seconds)
        for unmet, cases in free.items()
        if cases and not (unmet and cases[1:])
    ]
    return not any(shows(other) for case in doubtful for other in reseeded(case, 1))


def _needs_luck(finding: Finding, probe: Probe, known: KnownBugs) -> bool:
    case = finding.case
    if finding.verdict.fault:
        return False
    if has_extreme_numbers(case):
        return True
    if has_kinks(case):
        return not any(known.shows(finding, other, probe(other)) for other in reseeded(case))
    others = reseeded(case, _SEEDS_TO_TELL_LUCK)
    if any(known.shows(finding, other, probe(other)) is False for other in others):
        return True
    margins = (probe(other).margin_in(finding.signature.outputs) for other in (case, *others))
    return max(margins) < NEAR_THE_TOLERANCE


def _with_triggers(finding: Finding, triggers: tuple[Trigger, ...], probe: Probe) -> Finding:
    # Taking something away says more than putting something else in.
    ordered = sorted(triggers[0], key=lambda condition: probe.space.meets(Case(), [condition]))
    undone = (other for condition in ordered for other in undoings(finding.case, condition, probe.space))
    return replace(
        finding,
        triggers=triggers,
        checked_with=converter_versions(finding.verdict.versions),
        nearest_passing=next((one for one in undone if one in probe.verdicts and probe(one).passed), None),
    )


def _symptoms_seen(finding: Finding, probe: Probe, screened: list[Case]) -> frozenset[Symptom]:
    """The minimal case's, and those that the same outputs showed at other sizes."""
    symptoms, space = finding.signature.symptoms, probe.space
    fixed = [name for name in space.axes if name not in _SHAPE_AXES]
    for other, verdict in probe.verdicts.items():
        resized = all(space.value(other, name) == space.value(finding.case, name) for name in fixed)
        if resized or other in screened:
            symptoms |= symptoms_in(verdict) & akin(finding.signature.symptoms)
    return symptoms


def _wrong_outputs(finding: Finding, probe: Probe, known: KnownBugs) -> list[tuple[JudgedCase, str]]:
    """Each output in which the bug has shown, with its case."""
    return [
        (known.judged(case, verdict), symptom.where)
        for case, verdict in probe.verdicts.items()
        if verdict.failed and probe.space.meets(case, finding.triggers[0])
        for symptom in sorted(akin(finding.signature.symptoms) & known.unexplained(case, verdict))
    ]


def _largest_error(finding: Finding, wrong: list[tuple[JudgedCase, str]]) -> float | None:
    """Leaving out those so far above the minimal case's that they may be another bug's."""
    errors = [(judged.case, judged.verdict.error_in([name]) or 0) for judged, name in wrong]
    alike = {finding.case, *reseeded(finding.case, _SEEDS_TO_TELL_LUCK)}
    own = max([finding.signature.error or 0, *(error for case, error in errors if case in alike)])
    return max([own, *(error for _, error in errors if not is_grosser(error, own))]) or None


def _with_a_distortion(
    finding: Finding, wrong: list[tuple[JudgedCase, str]], probe: Probe, known: KnownBugs
) -> Finding:
    """For wrong numbers that no variant gives."""
    values = [judged.prediction.wrong_values(judged.verdict, name) for judged, name in wrong]
    finite = list(filter(None, values)) if all(values) else []
    if finite and not finding.signature.data_dependent:
        distortion = fitted(finite) or _own_distortion(finding.case, wrong, probe, known)
        finding = replace(finding, signature=replace(finding.signature, distortion=distortion))
    return replace(finding, diagnosis=lowered_precision(finding, finite, probe))


def _own_distortion(
    case: Case, wrong: list[tuple[JudgedCase, str]], probe: Probe, known: KnownBugs
) -> Distortion | None:
    """That of `case`, if those that do not follow it follow one of another kind: that is a second bug."""

    def values(cases: Iterable[Case]) -> list[WrongValues]:
        failures = (known.judged(other, probe(other)) for other in cases if probe(other).kind == "value")
        found = (one.prediction.wrong_values(one.verdict, name) for one in failures for name in outputs)
        return [one for one in found if one]

    outputs = sorted({name for _, name in wrong})
    if not (own := fitted(values([case, *reseeded(case)]))):
        return None
    odd = [judged.case for judged, _ in wrong if not all(map(own.gives, values([judged.case])))]
    odd = [one for one in odd if not is_large(one) or is_large(case)]
    odd.sort(key=lambda one: (has_kinks(one), nominal_seconds(one)))
    other = fitted(values([*odd, *reseeded(odd[0], _SEEDS_FOR_A_FIT)])) if odd else None
    return own if other and other.kind != own.kind else None


def _timings(finding: Finding, probe: Probe) -> Iterator[tuple[str, int, float | None]]:
    for name in (condition.axis for condition in finding.triggers[0] if condition.axis in SIZE_NAMES):
        top = getattr(finding.case, name)
        sizes = range(1, top + 1) if top <= 8 else sorted({1, top // 8, top // 4, top // 2, top - 1, top})
        for size in sizes:
            verdict = probe(edited(finding.case, probe.space, **{name: size}))
            if verdict.passed or verdict.failed:
                yield name, size, None if verdict.kind == "timeout" else round(verdict.seconds, 2)


def _scope(finding: Finding, variant: Variant, probe: Probe) -> Trigger:
    """The first trigger, less the conditions without which `variant` equals the reference anyway."""

    def matters(condition: Condition) -> bool:
        others = list(islice(undoings(finding.case, condition, probe.space), _MOST_UNDOINGS))
        # Whether the variant shows in one tiny case with a kink is a matter of luck.
        wide = (widened(other, probe.space) for other in others if has_kinks(other))
        predictions = (
            Prediction(other, probe.subject.declaration) for other in (*others[:1], *filter(None, wide))
        )
        return not others or any(prediction.predicted_symptoms(variant) for prediction in predictions)

    return tuple(filter(matters, finding.triggers[0]))
