"""`Trial`: verdicts of one backend on a user's model, on parts of it, and on its layers as cases."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from difftest.case import Case
from difftest.case.conditions import OPTION_PREFIX, Condition
from difftest.case.edits import edited
from difftest.case.hashed import Array, Arrays
from difftest.case.own import OwnCase, holding
from difftest.case.sources import PYTORCH
from difftest.errors import BackendError
from difftest.judging.formats import FORMATS
from difftest.judging.int8 import INT8
from difftest.judging.loss import Loss, judge_quantised, with_rounded_outputs
from difftest.judging.tolerance import HALF_ROUNDINGS
from difftest.judging.verdict import Verdict
from difftest.judging.whole import RELATIVE_TOLERANCE, Truth, judge_whole
from difftest.modelfiles.lifting import with_free_axes
from difftest.modelfiles.sample import Layer, Sample
from difftest.runtime.runner import Runner
from difftest.search.similar_cases import nearest_supported
from difftest.usermodel.original import Original
from difftest.usermodel.own_failure import OwnFailure
from difftest.usermodel.trusted import Refused
from difftest.usermodel.workloads import Workload
from difftest.usermodel.yardstick import Yardstick
from difftest.worker.outcome import Outcome


class Lifted(NamedTuple):
    """A layer as a case that the backend gets wrong."""

    layer: Layer
    case: OwnCase
    verdict: Verdict
    required: tuple[Condition, ...]  # where it lies outside `supports`


def _reshaped(outcome: Outcome, truth: Truth) -> Outcome:
    """With the expected shapes, where only axes of size 1 differ."""

    def like(actual: Array, expected: Array) -> Array:
        return (
            actual.reshape(expected.shape) if actual.squeeze().shape == expected.squeeze().shape else actual
        )

    pairs = zip(outcome.results, truth.results, strict=False)
    results = [list(map(like, own, right)) if len(own) == len(right) else own for own, right in pairs]
    return dataclasses.replace(outcome, results=results)


def _shapes(call: Arrays) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in call.values())


def _likely_steps(call: Arrays) -> int:
    """Of a model in which no recurrent layer was recognised."""
    return next((max(array.shape[:2]) for array in call.values() if array.ndim == 3), 0)


def doubt_about(workloads: Sequence[Workload]) -> str:
    if random := next((one.reach.random for one in workloads if one.reach.random), None):
        return (
            f"the model draws random numbers ({random}), and no two runtimes draw the same. "
            "Give it those as an input"
        )
    return ""


def open_loop(original: Original, sample: Sample, count: int) -> Sample:
    """The first calls, each with the trusted states in place of the backend's own."""
    results = [dict(zip(sample.outputs, one, strict=True)) for one in original.trusted.results(sample)]
    later = (
        inputs | {name: before[output].astype(inputs[name].dtype) for name, output in sample.carry.items()}
        for inputs, before in zip(sample.calls[1:count], results, strict=False)
    )
    return dataclasses.replace(sample, calls=(sample.calls[0], *later), carry={})


class Trial:
    def __init__(
        self,
        original: Original,
        runner: Runner,
        options: Mapping[str, Any],
        deadline: float,
        workloads: Sequence[Workload],
        yardstick: Yardstick,
    ) -> None:
        self.original, self.runner, self.options, self.deadline = original, runner, options, deadline
        self.progress, self._workloads, self.yardstick = original.progress, workloads, yardstick
        self._oracle = yardstick.oracle or original.trusted
        # A runtime may give an inner value one more axis, which shows only because a cut exposes it.
        self._minds_unit_axes = False
        self._precision = runner.space.values("precision")[0]
        precisions = (self._precision, yardstick.lowered.precision)
        self.is_quantised = INT8 in precisions  # and the outputs that it is held against are not
        halves = (HALF_ROUNDINGS * FORMATS[one].unit for one in precisions if one in FORMATS)
        self._relative = max([runner.declaration.tolerance or 0, *halves]) or RELATIVE_TOLERANCE

    def afresh(self) -> Trial:
        return Trial(self.original, self.runner, self.options, self.deadline, self._workloads, self.yardstick)

    @property
    def is_over(self) -> bool:
        return time.monotonic() > self.deadline

    def truth(self, sample: Sample) -> Truth:
        return self._oracle.truth(sample, self._relative, doubt_about(self._workloads))

    def layers_run(self, sample: Sample) -> list[Layer]:
        """Held against anything else, a file need not run on the trusted backend."""
        try:
            return self.original.layers(open_loop(self.original, sample, len(sample.calls)))
        except Refused:
            if not self.yardstick.oracle:
                raise
            return self.original.declared_layers()

    def as_run(self, case: Case) -> Case:
        """With the options of this trial, and the precision that the backend declares."""
        space = self.runner.space
        case = space.normalized(dataclasses.replace(case, options=self.options))
        return edited(case, space, precision=self._precision) or case

    def outcome(self, sample: Sample, fresh: bool = False) -> Outcome:
        outcome = self.runner.outcome_of(
            dataclasses.replace(sample, case=self.as_run(sample.case)), fresh=fresh
        )
        if outcome.mistake:
            raise BackendError(outcome.mistake)
        return outcome

    def whole_verdict(self, sample: Sample, outcome: Outcome) -> Verdict:
        truth = self.truth(sample)
        verdict = judge_whole(truth, outcome)
        self._minds_unit_axes = (
            verdict.kind == "shape" and not judge_whole(truth, _reshaped(outcome, truth)).failed
        )
        return verdict

    def by_its_losses(self, sample: Sample, outcome: Outcome) -> tuple[Verdict, list[Loss]]:
        truth, reach = self.truth(sample), self._oracle.int8_reach(sample)
        if self.yardstick.lowered.is_calibrated:
            reach = with_rounded_outputs(reach, truth.results)
        known = {_shapes(one.sample.calls[0]): max(one.reach.steps, default=0) for one in self._workloads}
        steps = [known.get(_shapes(call)) or _likely_steps(call) for call in sample.calls]
        return judge_quantised(truth, reach, outcome, steps, bool(sample.carry), self.yardstick.most_loss)

    def own_failure(self, whole: Verdict) -> OwnFailure:
        return OwnFailure(whole, self.original.names)

    def shows(self, sample: Sample, failure: OwnFailure, as_it_stands: bool = False) -> bool | None:
        """None if that cannot be told. Unless `as_it_stands`, axes of size 1 are overlooked."""
        if self.is_over:
            return None
        try:
            truth, outcome = self.truth(sample), self.outcome(sample)
        except (Refused, BackendError):  # an adapter may know the whole model's inputs by name
            return None
        if failure.whole.fault and not outcome.fault:
            return False
        judged = outcome if as_it_stands or self._minds_unit_axes else _reshaped(outcome, truth)
        return failure.is_in_a_cut(judge_whole(truth, judged, hasty=True))

    def is_harmless(self, start: Sample, rest: Sample) -> bool:
        """Whether the trusted backend ends up right when it goes on from this one's outputs of `start`."""
        try:
            truth = self.truth(start)
            outcome = _reshaped(self.outcome(start), truth)
            verdict = judge_whole(truth, outcome)
            read = rest.calls[0].keys() - {*self.original.whole.outputs}
            if verdict.kind != "value" or outcome.fault or not {*verdict.outputs} <= read:
                return False
            given = (dict(zip(start.outputs, outputs, strict=True)) for outputs in outcome.results)
            calls = tuple(
                {name: own.get(name, array).astype(array.dtype) for name, array in inputs.items()}
                for inputs, own in zip(rest.calls, given, strict=True)
            )
            results = self.original.trusted.results(dataclasses.replace(rest, calls=calls))
            return judge_whole(self.truth(rest), Outcome(list(map(list, results)))).passed
        except (Refused, BackendError):
            return False

    def beyond_supports(self, case: Case) -> tuple[Condition, ...]:
        space = self.runner.space
        beyond = (one.axis for one in space.violations(case) if not one.axis.startswith(OPTION_PREFIX))
        return tuple(Condition(name, "==", space.value(case, name)) for name in dict.fromkeys(beyond))

    def case_verdict(self, case: Case, required: Sequence[Condition] = ()) -> Verdict:
        return self.runner.as_found(required, None).verdict(case)

    def wrong_layer(self, layers: Sequence[Layer], like: OwnFailure | None = None) -> Lifted | None:
        """The first that fails by itself. Without a failure to be `like`, only wrong outputs count."""
        for layer in layers:
            for case, required in self._renderings(layer, len(layers), like.whole if like else None):
                verdict = self.case_verdict(own := holding(case, layer.numbers), required)
                unused = verdict.outputs and not {*verdict.outputs} & {*layer.used}
                if not unused and (like.is_in_a_case(verdict) if like else verdict.mismatches):
                    return Lifted(layer, own, verdict.limited_to(layer.used), required)
        return None

    def _renderings(
        self, layer: Layer, depth: int, like: Verdict | None
    ) -> Iterator[tuple[Case, tuple[Condition, ...]]]:
        """First within `supports`. A backend that has taken the model is then also given what that has."""
        if not layer.case:
            return
        space, calls = self.runner.space, len(like.calls) if like else 1
        nearest = exact = nearest_supported(self.as_run(layer.case), space)
        if self.original.whole.source != PYTORCH:  # a module is converted at the shapes of its calls
            exact = with_free_axes(nearest, layer.free)
        # A layer may make outputs that nothing reads.
        complete = edited(exact, space, returns="all", final_states="both") or exact
        ways = [nearest, exact, complete] if like else [nearest]
        if like and calls > 1:
            ways += filter(
                None, (edited(exact, space, calls=calls, later_calls=how) for how in ("alike", "streamed"))
            )
        ways += filter(None, [edited(exact, space, layers=depth)] if like and depth > 1 else [])
        for case in dict.fromkeys(ways):
            required = self.beyond_supports(case)
            if like or not required:
                yield case, required
