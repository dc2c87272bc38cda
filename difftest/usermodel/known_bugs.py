"""Which known findings would hit a layer of a user's model, by their triggers alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from difftest.backends.catalogue import BUILT_IN, starting_from
from difftest.backends.specs import split_via
from difftest.case import Case
from difftest.case.axes import AXES, OF_THE_ROWS
from difftest.case.conditions import OPTION_PREFIX, Condition
from difftest.case.rules import axes_in
from difftest.case.sources import KERAS, ONNX, PYTORCH
from difftest.findings.finding import Finding, Trigger
from difftest.modelfiles.sample import Layer

SAME_FORMAT, EXPORTED, OTHER_FORMAT = "same format", "exported to this format", "other format"
_OF_THE_CALLS = ("frames", "weight_spread", "weight_scale", "calls", "later_calls", "from_batch_one")


class Hit(NamedTuple):
    finding: Finding
    provided: Trigger  # what the calls, or the converter's options, must add
    route: str


def route_of(finding: Finding, source: str) -> str:
    """A user's own backend is taken to start from their model's format."""
    own, exporter = split_via(finding.backend)
    if not exporter and (own not in BUILT_IN or own in starting_from(source)):
        return SAME_FORMAT
    if exporter and source == (KERAS if exporter == "tf2onnx" else PYTORCH):
        return SAME_FORMAT
    is_past_the_exporter = not any(
        symptom.where.startswith("convert") for symptom in finding.signature.symptoms
    )
    runs_a_graph = source == ONNX and (exporter or "onnx" in BUILT_IN[own].modules)
    return EXPORTED if runs_a_graph and is_past_the_exporter else OTHER_FORMAT


def hits_on(layer: Layer, source: str, findings: Iterable[Finding]) -> Iterator[Hit]:
    if not (case := layer.case):
        return
    for finding in findings:
        outputs = finding.signature.outputs & {"y", "h_n", "c_n"}
        if (finding.attachment and finding.attachment.graph) or (outputs and not outputs & {*layer.used}):
            continue
        unmet = (
            tuple(one for one in trigger if not one.holds(case, finding.options) or _is_option(one, finding))
            for trigger in finding.triggers
        )
        possible = [some for some in unmet if all(_may_come_true(one, case, layer) for one in some)]
        if possible:
            yield Hit(finding, min(possible, key=len), route_of(finding, source))


def _is_option(condition: Condition, finding: Finding) -> bool:
    """Where the default is not on record, it cannot be said to hold."""
    name = condition.axis.removeprefix(OPTION_PREFIX)
    return name != condition.axis and name not in finding.options and name in finding.case.options


def _may_come_true(condition: Condition, case: Case, layer: Layer) -> bool:
    if condition.axis.startswith(OPTION_PREFIX) or condition.axis in _OF_THE_CALLS:
        return True
    if condition.axis in OF_THE_ROWS:
        return case.masking != "none"
    if condition.axis == "initial_state":
        return case.initial_state != "none" and (condition.accepts("zeros") or condition.accepts("random"))
    if condition.axis.startswith("dynamic_"):
        return condition.axis.removeprefix("dynamic_") in layer.free
    return condition.axis in ("front", "head", "wiring") or bool({*axes_in(condition, AXES)} & {*layer.free})
