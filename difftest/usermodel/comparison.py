"""Hold a backend against the trusted one on a whole model, and say what goes wrong first."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from difftest.case.conditions import phrase
from difftest.case.hashed import Arrays
from difftest.case.own import OwnCase, generated, holding
from difftest.case.sources import SOURCES
from difftest.judging.formats import Format
from difftest.judging.int8 import INT8
from difftest.judging.loss import Loss
from difftest.judging.symptoms import symptoms_in
from difftest.judging.verdict import INCONCLUSIVE, PASSED, UNSUPPORTED, Verdict
from difftest.judging.whole import differences, distances, largest_of
from difftest.judging.wording import is_refusal, refusal_in
from difftest.modelfiles.lifting import with_free_axes
from difftest.modelfiles.sample import Layer, Sample
from difftest.network.readings import readings_of
from difftest.search.similar_cases import DYNAMIC, nearest_supported
from difftest.usermodel.original import Original, Part, Probes, first_case
from difftest.usermodel.own_failure import gravity
from difftest.usermodel.precision import FLOAT32, UNKNOWN, rounding_behind
from difftest.usermodel.trial import Lifted, Trial, doubt_about, open_loop
from difftest.usermodel.trusted import Trusted
from difftest.usermodel.workloads import Workload
from difftest.worker.outcome import Outcome

# The error of a recurrent layer that a tolerance provides for. Saturated gates may leak more, in each step.
_SIMULATED_GAP = 2e-7


@dataclass
class Comparison:
    trial: Trial
    verdict: Verdict
    sample: Sample  # as few of the calls as show the failure
    difference: float | None = None  # the largest, over all calls and outputs
    difference_in: str = ""  # the output that has it
    at_value: float = 0.0  # the trusted number there
    was_pinned: bool = False  # the model's free axes were given fixed sizes
    precision: Format | None = None  # the format whose rounding accounts for the failure
    part: Part | None = None
    lifted: Lifted | None = None
    losses: list[Loss] = field(default_factory=list)  # of each output, where they are judged as quantised
    remarks: list[str] = field(default_factory=list)

    @property
    def first_wrong(self) -> tuple[str, str] | None:
        """Its name and kind."""
        named = self.lifted.layer if self.lifted else self.part
        return (named.name, named.kind) if named else None

    @property
    def failing_call(self) -> Arrays:
        return self.sample.calls[: len(self.verdict.calls)][-1]

    @property
    def is_ruined_by_rounding(self) -> bool:
        return self.verdict.failed and bool(self.losses) and all(one.is_explained for one in self.losses)

    def withdraw(self, status: str, reason: str) -> None:
        self.verdict = Verdict(status, reason=reason, versions=self.verdict.versions)
        self.part = self.lifted = None


def compared(trial: Trial, whole: Sample, pin: bool = False, with_layers: bool = True) -> Comparison:
    """With `pin`, free axes get fixed sizes at once. Without `with_layers`, a pass is taken as it is."""
    runner = trial.runner
    trial.progress.begin(f"running the whole model on {runner.name}")
    found, layers = _with_fixed_sizes(trial, whole) if pin else _as_it_is(trial, whole)
    assert found is not None
    verdict, is_same_format = found.verdict, runner.declaration.source == whole.source
    may_mind_free_axes = verdict.status == UNSUPPORTED or (
        verdict.fault and _disclaims_free_axes(trial, layers)
    )
    if may_mind_free_axes and is_same_format and not pin:
        again, their_layers = _with_fixed_sizes(trial.afresh(), whole)
        if again and (again.verdict.status, symptoms_in(again.verdict)) != (
            verdict.status,
            symptoms_in(verdict),
        ):
            found, layers = again, their_layers
    if trial.yardstick.oracle:  # it knows no part of the model
        return found
    if found.verdict.failed and found.losses:
        found.lifted = None if found.is_ruined_by_rounding else trial.wrong_layer(_with_numbers(layers))
    elif found.verdict.failed:
        trial.progress.begin("looking for the first part that goes wrong")
        _locate(found)
    elif with_layers:
        _try_layers(found, layers)
    return found


def _as_it_is(trial: Trial, whole: Sample) -> tuple[Comparison, list[Layer]]:
    runner = trial.runner
    layers = trial.layers_run(whole)
    whole = dataclasses.replace(whole, case=first_case(layers))
    if runner.declaration.source != whole.source:
        reason = f"it starts from {SOURCES[runner.declaration.source].title}"
        return Comparison(trial, Verdict(UNSUPPORTED, reason=reason, versions=runner.versions), whole), layers
    found = run_whole(trial, whole)
    if found.verdict.fault:
        _excuse_refusals(found, layers)
    return found, layers


def _with_fixed_sizes(trial: Trial, whole: Sample) -> tuple[Comparison | None, list[Layer]]:
    """None if the model has no free axes."""
    if not (fixed := trial.original.pinned(whole)):
        return None, []
    trial.original, sample = fixed
    found, layers = _as_it_is(trial, sample)
    found.was_pinned = True
    found.remarks.append(
        "It does not take the model's free axes, so it got a copy with fixed sizes each time."
    )
    return found, layers


def _disclaims_free_axes(trial: Trial, layers: list[Layer]) -> bool:
    space, declaration = trial.runner.space, trial.runner.declaration
    cases = [with_free_axes(trial.as_run(layer.case), layer.free) for layer in layers if layer.case]
    if all(space.values(name) == [False] for name in DYNAMIC) or any(
        map(declaration.reason_to_decline, cases)
    ):
        return True
    return any(limit.axis in DYNAMIC for case in cases for limit in space.violations(case))


def run_whole(trial: Trial, whole: Sample, fresh: bool = False) -> Comparison:
    """The file as it is, in one conversion."""
    outcome = trial.outcome(whole, fresh)
    found = _judged(trial, whole, outcome)
    verdict = found.verdict
    expected = trial.truth(whole).results
    if np.isfinite(errors := distances(outcome.results, expected)).all():
        call, place = divmod(int(errors.argmax()), errors.shape[1])
        found.difference, found.difference_in = float(errors.max()), whole.outputs[place]
        if found.difference:
            right = expected[call][place]
            found.at_value = float(
                right.flat[np.abs(differences(outcome.results[call][place], right)).argmax()]
            )
        if verdict.kind == "value" and not found.losses:
            found.precision = rounding_behind(trial, whole, outcome.results)
    if found.precision is FLOAT32:  # as in a Winograd convolution
        found.precision = None
        found.withdraw(PASSED, "")
        found.remarks.append("It rounds more than the trusted backend, but far less than half precision.")
    elif found.precision is UNKNOWN:
        found.precision = None
        wrong = verdict.mismatches[0]
        found.withdraw(
            INCONCLUSIVE, f"{wrong.output} {wrong.detail}, which may be a less exact algorithm's rounding"
        )
    return found


def _judged(trial: Trial, whole: Sample, outcome: Outcome) -> Comparison:
    if trial.is_quantised:
        verdict, losses = trial.by_its_losses(whole, outcome)
        found = Comparison(trial, verdict, whole, losses=losses)
        if (
            verdict.failed
            and losses
            and trial.yardstick.lowered.is_calibrated
            and not trial.yardstick.has_real_inputs
        ):
            wrong = verdict.mismatches[0]
            found.withdraw(
                INCONCLUSIVE,
                f"{wrong.output} {wrong.detail}; but the file is calibrated for data that generated inputs "
                "need not resemble. Give real ones with --inputs",
            )
        return found
    found = Comparison(trial, trial.whole_verdict(whole, outcome), whole)
    if trial.original.storage.precision == INT8:
        # Two right runtimes may round a quantised file's inner values to different steps.
        verdict, losses = (
            trial.by_its_losses(whole, outcome) if found.verdict.kind == "value" else (found.verdict, [])
        )
        if verdict.passed:
            found = Comparison(trial, verdict, whole, losses=losses)
    return found


def unfit_as_truth(original: Original, workloads: Sequence[Workload]) -> str:
    """Why the trusted backend's outputs of these calls cannot be relied on, if they cannot."""
    trusted = original.trusted
    if doubt := doubt_about(workloads):
        return doubt
    if any(
        np.isnan(array).any() for one in workloads for own in trusted.results(one.sample) for array in own
    ):
        return f"the model gives NaN on {trusted.name}. Give it other inputs with --inputs"
    for layer in original.layers(open_loop(original, workloads[0].sample, 2)):
        if _trusted_is_wrong(trusted, layer):
            return f"{trusted.name} gets {layer.name} wrong. Name another backend to trust with --against"
    return ""


def _with_numbers(layers: Sequence[Layer]) -> list[Layer]:
    return [layer for layer in layers if layer.numbers]


def _excuse_refusals(found: Comparison, layers: list[Layer]) -> None:
    """An error is no bug where the backend does not claim to take this model."""
    trial = found.trial
    fault, space = found.verdict.fault, trial.runner.space
    assert fault is not None
    cases = (nearest_supported(trial.as_run(layer.case), space) for layer in layers if layer.case)
    message = fault.key_line or fault.message
    printed = found.verdict.log.partition("Traceback (")[0]  # some converters only print their reason
    if fault.kind != "exception":
        return
    if limits := next(filter(None, map(space.violations, cases)), None):
        found.withdraw(UNSUPPORTED, f"it supports only {phrase(limits)}, and raises: {message}")
    elif refusal := message if is_refusal(fault) else refusal_in(f"{fault.message}\n{printed}"):
        found.withdraw(UNSUPPORTED, refusal)
    elif flaw := trial.original.flaw():
        found.withdraw(INCONCLUSIVE, f"it raises {fault.exception} ({message}), but {flaw}")


def _try_layers(found: Comparison, layers: list[Layer]) -> None:
    """Where the whole model has told nothing; or has passed, perhaps as both sides make one mistake."""
    trial, suspects = found.trial, _with_numbers(layers)
    if found.verdict.passed:
        suspects = [layer for layer in suspects if _trusted_is_wrong(trial.original.trusted, layer)]
    if not (lifted := trial.wrong_layer(suspects)):
        return
    why = (
        f"{trial.original.trusted.name} gets this layer wrong too"
        if found.verdict.passed
        else found.verdict.reason
    )
    found.remarks.append(f"This is the layer's verdict, as the whole model tells nothing: {why}.")
    found.verdict, found.lifted, found.difference = lifted.verdict, lifted, None


def _for_the_trusted(trusted: Trusted, layer: Layer) -> OwnCase:
    assert layer.case is not None
    case = dataclasses.replace(nearest_supported(layer.case, trusted.runner.space), options=trusted.options)
    return holding(case, layer.numbers)


def _trusted_is_wrong(trusted: Trusted, layer: Layer) -> bool:
    if not (layer.case and layer.numbers):
        return False
    verdict = trusted.runner.verdict(_for_the_trusted(trusted, layer))
    return bool({*verdict.outputs} & {*layer.used})


def _locate(found: Comparison) -> None:
    trial, verdict, whole = found.trial, found.verdict, found.sample
    original, failure = trial.original, trial.own_failure(verdict)

    def fails(sample: Sample) -> bool | None:
        return trial.shows(sample, failure)

    earlier = open_loop(original, whole, count := len(verdict.calls))
    last = dataclasses.replace(earlier, calls=earlier.calls[-1:])
    alone = count == 1 or fails(last)
    like = trial.own_failure(dataclasses.replace(verdict, calls=verdict.calls[:1])) if alone else failure
    lifted: dict[tuple[str, ...], Lifted | None] = {}

    def wrong_layer(*layers: Layer) -> Lifted | None:
        if (key := tuple(layer.name for layer in layers)) not in lifted:
            lifted[key] = trial.wrong_layer(layers, like)
        return lifted[key]

    if alone or fails(earlier):
        found.sample = last if alone else earlier
        found.part = original.culprit(
            found.sample, Probes(fails, lambda layer: bool(wrong_layer(layer)), trial.is_harmless)
        )
        if not alone:
            found.remarks.append(
                f"Call {count} is right when it is made first, so an earlier one leaves something behind."
            )
    else:
        found.sample = dataclasses.replace(whole, calls=whole.calls[:count])
        found.remarks.append("Each call is right when it gets the trusted states, so small errors add up.")
    suspects = found.part.layers if found.part else original.layers(last)
    found.lifted = wrong_layer(*_with_numbers(suspects))
    doubts = () if found.lifted or verdict.fault else (_doubt(found, layer) for layer in suspects)
    if doubt := next(filter(None, doubts), None):
        found.withdraw(INCONCLUSIVE, f"its outputs differ from those of {original.trusted.name}, but {doubt}")


def _doubt(found: Comparison, layer: Layer) -> str | None:
    """Why the two sides may differ in a layer that the backend gets right by the float64 reference."""
    if not (layer.case and layer.numbers):
        return None
    trial = found.trial
    if _trusted_is_wrong(trial.original.trusted, layer):
        return f"that is the side which gets {layer.name} wrong. Name another with --against"
    if readings := readings_of(layer.case)[1:]:
        return f"the specification of {layer.name} leaves open whether {min(readings[0])}"
    if trial.runner.declaration.padding != "zeros" and layer.case.masking != "none":
        return f"it promises nothing for the padding of {layer.name}"
    is_alone = not found.part or found.part.kind == layer.kind
    may_be_rounding = is_alone and not found.precision and found.verdict.kind == "value"
    if may_be_rounding and gravity(found.verdict) * _SIMULATED_GAP <= _gap_in(trial, layer):
        return f"{layer.name} magnifies rounding as far"
    return None


def _gap_in(trial: Trial, layer: Layer) -> float:
    """How far the two sides differ in the layer by itself."""
    case = _for_the_trusted(trial.original.trusted, layer)
    trusted = trial.original.trusted.runner.verdict(case).actual
    as_run = holding(trial.as_run(dataclasses.replace(generated(case), traced_at=None)), layer.numbers)
    own = trial.case_verdict(as_run, trial.beyond_supports(as_run)).actual
    names = (name for name in own if name in trusted and own[name].shape == trusted[name].shape)
    return max((largest_of(differences(own[name], trusted[name])) for name in names), default=0)
