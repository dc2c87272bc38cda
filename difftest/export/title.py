"""A report's title: one plain sentence that names the layer, what goes wrong, where and when."""

from __future__ import annotations

import re

from difftest.case import Case
from difftest.case.axes import AXES, COUNTS
from difftest.case.conditions import OPTION_PREFIX, Condition, axis_value, is_erratic
from difftest.case.kinds import Choice
from difftest.case.rows import TRAITS
from difftest.export.words import Words, joint_clause, with_article
from difftest.findings.blame import owner_at_fault
from difftest.findings.entry import MISSING_FEATURE
from difftest.findings.facts import is_unusual
from difftest.findings.finding import FLAKY, SEQUENCE, Finding
from difftest.findings.signature import SLIGHT_ERROR
from difftest.judging.variants import variants
from difftest.judging.wording import later_call, listed

_MOST_CLAUSES, _ENOUGH_CLAUSES = 3, 2


def api_of(finding: Finding) -> str:
    """What the project's users call the part that is at fault."""
    stage = finding.blame.stage if finding.blame else finding.backend
    return owner.api if (owner := owner_at_fault(finding)) else stage


def title(words: Words, label: str = "") -> str:
    finding = words.finding
    api, layer, fault = api_of(finding), words.layer(), finding.verdict.fault
    sometimes = "sometimes " if finding.reproduces == FLAKY else ""
    if label == MISSING_FEATURE:
        start = f"{api} does not support {with_article(layer)}"
    elif fault and finding.blame and finding.blame.wrong_model:
        start = f"{api} makes a broken model of {with_article(layer)}"
    elif fault and fault.exception == "ChildProcessError":  # the converter is a program of its own
        start = f"{api} crashes on {with_article(layer)}"
    elif fault and fault.program:
        verb = "crashes" if fault.kind == "crash" else "fails"
        start = f"{api} {sometimes}{verb} ({fault.exception}) on {with_article(layer)}"
    elif fault:
        verb = {
            "exception": f"raises {fault.exception.lstrip('_')} for",
            "crash": f"kills the process ({fault.exception}) for",
            "timeout": "does not finish in time for",
            "memory": "runs out of memory for",
            "overwrite": "overwrites the input of",
        }.get(fault.kind, "prints without end for")
        start = f"{api} {sometimes}{verb} {with_article(layer)}"
    else:
        start = f"{layer} {sometimes}{effect(words)} in {api}"
    start = re.sub(r"^(the|hand-written|layer-norm|tanh) ", lambda word: word[0].capitalize(), start)
    clauses = circumstances(words)[:_MOST_CLAUSES]
    erratic = [words.name(one.axis) for one in finding.trigger or () if is_erratic(one)]
    endings = {
        f" when {listed(clauses)}": clauses,
        f", depending on {listed(list(dict.fromkeys(erratic)))}": erratic,
        ", after an earlier conversion in the same process": finding.reproduces == SEQUENCE,
        ", for certain values": finding.signature.data_dependent and not finding.sure_conditions,
    }
    return start + "".join(filter(endings.get, endings))


def circumstances(words: Words) -> list[str]:
    return [*words.route_clauses(), *map(words.clause, _telling(words.finding))]


def effect(words: Words) -> str:
    """What the layer does, for a failure without an error."""
    finding = words.finding
    verdict, error = finding.verdict, finding.verdict.error_in(finding.verdict.outputs)
    if variant := variants().get(finding.signature.variant or ""):
        return words.filled(variant.effect)
    everything = len(verdict.outputs) == len(finding.case.output_names) > 1
    outputs = "its outputs" if everything else listed([words.name(name) for name in verdict.outputs])
    if verdict.kind == "shape":
        wrong = next(one for one in verdict.mismatches if one.kind == "shape")
        what = "dtype" if "dtype" in wrong.detail else "shape"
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


def _telling(finding: Finding) -> list[Condition]:
    """The conditions that the layer's name and the effect leave unsaid, with the case's own values."""
    case = finding.case
    erratic = {one.axis for one in finding.trigger or () if is_erratic(one)}
    said = ["cell", "form", *erratic, *(["calls"] if finding.verdict.kind == "state_leak" else [])]
    conditions = [
        _as_in(case, finding, one)
        for one in finding.sure_conditions
        if one.axis not in said
        and not (finding.signature.variant and one.axis not in {other.axis for other in finding.scope})
    ]
    if any(one.axis in TRAITS for one in conditions):
        conditions = [one for one in conditions if one.axis != "masking"]
    unusual = [one for one in conditions if is_unusual(one, finding)]
    unusual.sort(key=lambda one: one.axis in COUNTS)  # a title may have no room for all
    # Of what holds by default, only a demand for that very value tells anything.
    usual = [one for one in conditions if one not in unusual and one in (finding.trigger or ())]
    fills = len(usual) == 1 and len(unusual) < _ENOUGH_CLAUSES and usual[0].axis != "masking"
    return [*unusual, *usual] if fills or not unusual else unusual


def _as_in(case: Case, finding: Finding, condition: Condition) -> Condition:
    name = condition.axis
    if joint_clause(condition) and not condition.holds(Case(), finding.options):
        return condition
    if isinstance(AXES.get(name), Choice) or name.startswith(OPTION_PREFIX):
        return Condition(name, "==", axis_value(case, name, finding.options))
    return condition
