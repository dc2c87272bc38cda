"""A report's title: one plain sentence that names the layer, what goes wrong, where and when.

It names all that the trigger needs, or else says that only some such models fail.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from difftest.backends.stages import KERAS_MODEL, ONNX_MODEL
from difftest.case import Case
from difftest.case.axes import AXES, COUNTS, INCIDENTAL
from difftest.case.conditions import OPTION_PREFIX, Condition, axis_value, is_erratic
from difftest.case.kinds import ANY, Choice
from difftest.case.rows import TRAITS
from difftest.export.words import Words, joint_clause, with_article
from difftest.findings.blame import owner_at_fault
from difftest.findings.entry import MISSING_FEATURE
from difftest.findings.facts import is_unusual
from difftest.findings.finding import FLAKY, SEQUENCE, Finding
from difftest.findings.signature import SLIGHT_ERROR
from difftest.judging.variants import variants
from difftest.judging.wording import later_call, listed

LONGEST = 100
HEDGE = ", in some cases"
_IN_ANY_REAL_MODEL = {"steps": 2, "hidden_size": 3, "input_size": 3}


def api_of(findings: Sequence[Finding]) -> str:
    """Of one cause. Keras is named without its framework if the bug shows on several."""
    lead = findings[0]
    if not (owner := owner_at_fault(lead)):
        return lead.blame.stage if lead.blame else lead.backend
    stages = {(one.blame.stage, owner_at_fault(one)) for one in findings if one.blame}
    return KERAS_MODEL if sum(stage == KERAS_MODEL for stage, _ in stages) > 1 else owner.api


def makes_a_broken_model(finding: Finding) -> bool:
    """Keras runs its own models, so there the error is simply its own."""
    return bool(finding.blame and finding.blame.wrong_model and finding.blame.stage != KERAS_MODEL)


def on_which_call(finding: Finding) -> str:
    """For an error that the first call does not get. A stateful layer implies several calls."""
    is_later = finding.verdict.fault and finding.verdict.calls[1:] and not finding.case.stateful
    return f" on {later_call(finding.verdict)}" if is_later else ""


def fitting(text: str) -> str:
    return textwrap.shorten(text, LONGEST, placeholder=" ...")


def title(words: Words, label: str = "", is_tested: bool = True) -> str:
    """Unless the trigger `is_tested`, the bug may need more than it says."""
    finding = words.finding
    conditions = [_as_in(finding.case, finding, one) for one in _telling(words)]
    if not is_tested:  # that a bug needs what is usual may only seem so
        conditions = [one for one in conditions if is_unusual(one, finding)]
    erratic = list(dict.fromkeys(words.name(one.axis) for one in finding.trigger or () if is_erratic(one)))
    endings = {
        on_which_call(finding): True,
        " after an earlier conversion": finding.reproduces == SEQUENCE,
        f", depending on {listed(erratic)}": erratic,
        ", for certain values": finding.signature.data_dependent,
    }
    ending = "".join(filter(endings.get, endings))
    is_hedged = "," in ending or finding.reproduces == FLAKY

    def sentence(count: int, names_outputs: bool, names_api: bool) -> str:
        hedge = "" if is_hedged or (is_tested and count == len(conditions)) else HEDGE
        return _sentence(words, label, conditions[:count], names_outputs, names_api) + ending + hedge

    # A report goes to the project's own tracker, so an API that only bears the project's name can go early.
    is_projects = bool(finding.blame and finding.blame.project in words.api)
    counts, namings = range(len(conditions), -1, -1), ((True, True), (False, True), (False, not is_projects))
    sentences = [sentence(count, *naming) for count in counts for naming in namings]
    sentences += [sentence(count, False, False) for count in counts]
    return next((one for one in sentences if len(one) <= LONGEST), fitting(sentences[-1]))


def _sentence(
    words: Words, label: str, conditions: list[Condition], names_outputs: bool, names_api: bool
) -> str:
    finding, fault = words.finding, words.finding.verdict.fault
    api = finding.blame.project if finding.blame and not names_api else words.api
    terms = [one for one in (*words.route_terms(), *map(words.term, conditions)) if one[1] not in api]
    adjectives, features, clauses = (
        [text for kind, text in terms if kind == one] for one in ("", "with", "when")
    )
    layer = " ".join([*dict.fromkeys(adjectives), words.layer()])
    layer += f" with {listed(list(dict.fromkeys(features)))}" if features else ""
    sometimes = "sometimes " if finding.reproduces == FLAKY else ""
    if label == MISSING_FEATURE:
        start = f"{api} does not support {with_article(layer)}"
    elif fault and makes_a_broken_model(finding):
        start = f"{api} makes a broken model of {with_article(layer)}"
    elif fault:
        start = f"{api} {sometimes}{_failing(words)} {with_article(layer)}"
    else:
        start = f"{layer} {sometimes}{effect(words, names_outputs)}" + (f" in {api}" if names_api else "")
    if not (fault or label == MISSING_FEATURE) or start.startswith("the "):
        start = re.sub(r"^[a-z][a-z0-9-]* ", lambda word: word[0].capitalize(), start)
    return start + (f" when {listed(clauses)}" if clauses else "")


def _failing(words: Words) -> str:
    fault = words.finding.verdict.fault
    assert fault is not None
    name = fault.exception.lstrip("_")
    if name == "ChildProcessError":  # the converter is a program of its own
        return "crashes on"
    if fault.program:
        return f"{'crashes' if fault.kind == 'crash' else 'fails'} ({name}) on"
    return {
        "exception": "fails on"
        if name.lower().removeprefix(words.api) in ("error", "exception")
        else f"raises {name} for",
        "crash": "crashes on",  # by which signal may differ from run to run
        "timeout": "does not finish in time for",
        "memory": "runs out of memory for",
        "overwrite": "overwrites the input of",
    }.get(fault.kind, "prints without end for")


def circumstances(words: Words) -> list[str]:
    return [*words.route_clauses(), *map(words.clause, _telling(words))]


def effect(words: Words, names_outputs: bool = True) -> str:
    """What the layer does, for a failure without an error."""
    finding = words.finding
    verdict, error = finding.verdict, finding.verdict.error_in(finding.verdict.outputs)
    if variant := variants().get(finding.signature.variant or ""):
        return words.filled(variant.effect)
    everything = not names_outputs or len(verdict.outputs) == len(finding.case.output_names)
    outputs = "its outputs" if everything else listed([words.name(name) for name in verdict.outputs])
    if verdict.kind == "shape":
        wrong = next(one for one in verdict.mismatches if one.kind == "shape")
        what = "dtype" if wrong.is_of_dtype else "shape"
        return (
            f"gives {words.name(wrong.output)} the wrong {what}"
            if wrong.output
            else "has the wrong number of outputs"
        )
    if verdict.kind == "state_leak":
        return "gives wrong values on " + later_call(verdict).replace("a second", "its second")
    if verdict.kind == "nonfinite":
        return f"gives NaN or infinity for {outputs}"
    rounded = finding.diagnosis or (finding.case.dtype == "float64" and error and error < SLIGHT_ERROR**2)
    return "loses precision" if rounded else "gives wrong values" + ("" if everything else f" for {outputs}")


def _telling(words: Words) -> list[Condition]:
    """The conditions that the layer's name and the effect leave unsaid, the most unusual first."""
    finding = words.finding
    erratic = {one.axis for one in finding.trigger or () if is_erratic(one)}
    said = ["cell", "form", *erratic, *(["calls"] if finding.verdict.kind == "state_leak" else [])]
    conditions = [
        one
        for one in finding.sure_conditions
        if one.axis not in said
        and not goes_without_saying(one, finding)
        and (words.has_options if one.axis.startswith(OPTION_PREFIX) else not _is_implied(one, finding))
    ]
    if any(one.axis in TRAITS or one.axis == "mask_from" for one in conditions):
        conditions = [one for one in conditions if one.axis != "masking"]
    if any(one.axis == "given_states" for one in conditions):
        conditions = [one for one in conditions if one.axis != "initial_state"]

    def rank(one: Condition) -> tuple[bool, bool, bool]:
        is_size = one.axis in COUNTS
        return not (is_size or is_unusual(one, finding)), is_size, one.axis not in INCIDENTAL

    return sorted(conditions, key=rank)


def _is_implied(condition: Condition, finding: Finding) -> bool:
    """By the diagnosis: that clip is ignored says that it is set."""
    return bool(finding.signature.variant) and condition.axis not in {one.axis for one in finding.scope}


def goes_without_saying(condition: Condition, finding: Finding) -> bool:
    """Whether any ordinary model meets it."""
    axis = AXES.get(condition.axis)
    if condition.operator == ">=" and isinstance(condition.value, int):
        return condition.value <= _IN_ANY_REAL_MODEL.get(condition.axis, 0)
    if is_unusual(condition, finding):
        return False
    if not isinstance(axis, Choice):
        return condition.axis in TRAITS
    if axis.name == "layout" and ONNX_MODEL in finding.verdict.route:  # no exporter writes the other
        return True
    if axis.detail_of and axis.dialects:  # the frameworks differ in their default
        return False
    return all(map(condition.accepts, axis.values if axis.standard is ANY else axis.standard))


def _as_in(case: Case, finding: Finding, condition: Condition) -> Condition:
    name = condition.axis
    if joint_clause(condition) and not condition.holds(Case(), finding.options):
        return condition
    if isinstance(AXES.get(name), Choice) or name.startswith(OPTION_PREFIX):
        return Condition(name, "==", axis_value(case, name, finding.options))
    return condition
