"""What `inspect` and `compare` say of a user's model, in the terminal and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from difftest.case import changed_fields, describe
from difftest.case.conditions import phrase
from difftest.findings.documents import document_of
from difftest.findings.facts import versions_line
from difftest.judging.int8 import INT8
from difftest.judging.loss import percent
from difftest.judging.wording import evidence, listed, symptom
from difftest.modelfiles.sample import Layer
from difftest.reporting.console import Terminal, style_of
from difftest.reporting.model_coverage import coverage_document, coverage_lines, reach_lines, shapes_in_words
from difftest.usermodel.comparison import Comparison
from difftest.usermodel.examination import Examination
from difftest.usermodel.known_bugs import OTHER_FORMAT, Hit
from difftest.usermodel.survey import BOTH, EXPORT, RUNTIME, Survey
from difftest.usermodel.workloads import Workload

BUG, PRECISION = "bug", "lowered precision"
_AT_FAULT = {EXPORT: "the export", RUNTIME: "the runtime", BOTH: "both the export and the runtime"}
_MOST_CHARACTERS = 110  # of a reason, in the table


def _calls_in_words(workloads: Sequence[Workload], given: bool) -> str:
    sample = workloads[0].sample
    origin = "your" if given else "generated"
    words = f"{len(sample.calls)} calls on {origin} inputs: {shapes_in_words(sample.calls[0])}"
    if workloads[1:]:
        words += ", and more at other sizes"
    if sample.carry:
        words += "; carrying " + ", ".join(f"{output} to {name}" for name, output in sample.carry.items())
    return words


def show_examination(terminal: Terminal, model: str, examination: Examination, in_full: bool) -> None:
    """Unless `in_full`, a right export gets one line."""
    calls = _calls_in_words(examination.workloads, examination.yardstick.has_real_inputs)
    for line in (f"{model} against {examination.against}, {calls}", *examination.notes):
        terminal.say(line, "dim")
    if own := examination.of_the_export:
        name = f"the export, on {own.found.trial.runner.name}"
        if in_full or not own.found.verdict.passed or own.found.remarks:
            show_survey(terminal, name, own)
        else:
            terminal.say(survey_lines(name, own)[0], "green")


def layer_document(layer: Layer, hits: Sequence[Hit], titles: dict[str, str]) -> dict[str, Any]:
    findings = [
        {"id": one.id, "backend": one.backend, "title": titles[one.id], "provided": provided, "route": route}
        for one, provided, route in hits
    ]
    case = layer.case and changed_fields(layer.case)
    return {
        "name": layer.name,
        "kind": layer.kind,
        "case": case,
        "problem": layer.problem,
        "findings": findings,
    }


def show_layer(terminal: Terminal, layer: Layer, hits: Sequence[Hit], titles: dict[str, str]) -> None:
    terminal.say(f"\n{layer.name} ({layer.kind})", "bold")
    terminal.say(f"  case: {describe(layer.case)}" if layer.case else f"  no case: {layer.problem}")
    for finding, provided, route in sorted(hits, key=lambda hit: (bool(hit.provided), hit.finding.backend)):
        if route != OTHER_FORMAT:
            is_sure = not (provided or finding.has_rough_trigger)
            label = "hit by " if is_sure else "may hit"
            line = f"  {label}  {finding.id}  {finding.backend}: {titles[finding.id]}"
            terminal.say(
                line + (f"  [if {phrase(provided)}]" if provided else ""), "red" if is_sure else "yellow"
            )
    if others := [f"{hit.finding.id} ({hit.finding.backend})" for hit in hits if hit.route == OTHER_FORMAT]:
        terminal.say(f"  In another format, such a layer would meet: {', '.join(others)}", "dim")


def survey_document(backend: str, survey: Survey) -> dict[str, Any]:
    found = survey.found
    name, kind = found.first_wrong or (None, None)
    case = changed_fields(found.lifted.case) if found.lifted else None
    return {
        "backend": backend,
        **document_of(found.verdict),
        "cause": (PRECISION if _precision(found) else BUG) if found.verdict.failed else None,
        "precision": _precision(found),
        "at_fault": survey.at_fault,
        "losses": [{**one._asdict(), "growth": dict(one.growth)} for one in found.losses],
        "difference": found.difference,
        "difference_in": found.difference_in if found.difference else None,
        "options": survey.options,
        "covered": coverage_document(survey),
        "first_wrong": name and {"name": name, "kind": kind, "case": case},
        "remarks": found.remarks,
    }


def _precision(found: Comparison) -> str | None:
    return INT8 if found.is_ruined_by_rounding else found.precision and found.precision.name


def largest_difference(found: Comparison) -> str:
    size = f"{found.difference or 0:.2g} in {found.difference_in}"
    return f"{size}, at a value of {found.at_value:.3g}" if abs(found.at_value) >= 2 else size


def _summary(found: Comparison) -> str:
    """It follows the status."""
    verdict = found.verdict
    if not (verdict.passed or verdict.failed):
        return verdict.reason
    if found.is_ruined_by_rounding or (found.losses and verdict.passed):
        worst = max(found.losses, key=lambda one: one.share)
        loss = f"rounding to int8 costs {percent(worst.share)} in {worst.output}"
        accepted = percent(found.trial.yardstick.most_loss)
        return (
            f"{loss}, within the {accepted} accepted"
            if verdict.passed
            else f"{loss}, over the {accepted} accepted"
        )
    if found.losses:
        wrong = [one.output for one in found.losses if not one.is_explained]
        return f"wrong values in {listed(wrong)}, beyond rounding to int8"
    if verdict.passed:
        is_exact = not found.difference
        return (
            "there is no difference"
            if is_exact
            else f"the largest difference is {largest_difference(found)}, which is rounding"
        )
    if found.precision:
        return f"lowered precision, and no sign of a bug. It is off by up to {largest_difference(found)}"
    if shapes_in_words(found.failing_call) != shapes_in_words(found.sample.calls[0]):
        return f"{symptom(verdict)}, with {shapes_in_words(found.failing_call)}"
    return symptom(verdict) + (f", from call {len(verdict.calls)} on" if verdict.calls[1:] else "")


def _loss_lines(found: Comparison) -> Iterator[str]:
    for loss in found.losses:
        bound = f"the {percent(loss.rounding)} that rounding explains"
        if loss.is_explained or loss.share > loss.rounding:
            judgement = f"{'within' if loss.is_explained else 'beyond'} {bound}"
        else:
            judgement = "and in places by more than rounding explains"
        yield f"{loss.output} is off by {percent(loss.share)} (at most {loss.largest_error:.2g}), {judgement}"
        if loss.growth[1:]:
            yield "  " + ", ".join(f"{percent(share)} {where}" for where, share in loss.growth)
    if found.is_ruined_by_rounding:
        yield "Quantise by channel, or leave the sensitive layers in float. --max-loss accepts a larger loss."


def survey_lines(backend: str, survey: Survey) -> list[str]:
    """The first has the verdict."""
    found = survey.found
    verdict = found.verdict
    lines = list(_loss_lines(found)) or evidence(verdict)
    if survey.at_fault and not found.is_ruined_by_rounding:
        lines.insert(0, f"at fault: {_AT_FAULT[survey.at_fault]}")
    if half := found.precision:
        lines.append(f"It rounds about as {half.name} does, which would hide a slight bug{half.remedy}.")
    if first := found.first_wrong:
        lines.append("first goes wrong at: {} ({})".format(*first))
    if lifted := found.lifted:
        lines.append(f"  as a case: {describe(lifted.case)}")
        judge = "it fails by itself too" if lifted.verdict.fault else "the float64 reference confirms it"
        lines.append(f"  {judge}: {symptom(lifted.verdict)}")
    elif verdict.failed and not (found.precision or found.losses or found.trial.yardstick.oracle):
        lines.append("  No recurrent layer shows it as a case." if first else "No part fails by itself.")
        if not (verdict.fault or survey.at_fault):
            lines.append("  So no reference says which side is wrong. --against gives a second opinion.")
    details = (*lines, *coverage_lines(survey), *found.remarks)
    return [f"{backend}: {verdict.status}: {_summary(found)}", *(f"  {line}" for line in details)]


def show_survey(terminal: Terminal, backend: str, survey: Survey, export: Survey | None = None) -> None:
    """What has been said of a wrong `export` is not repeated."""
    first, *details = survey_lines(backend, survey)
    if export and export.at_fault and survey.at_fault == EXPORT:
        said = survey_lines("", export)
        details = [line for line in details if line not in said or line.startswith("  at fault")]
    terminal.say(first, style_of(survey.found.verdict))
    for line in details:
        terminal.say(line)
    terminal.say(f"  versions: {versions_line(survey.found.verdict.versions)}", "dim")


def show_table(terminal: Terminal, surveys: Mapping[str, Survey]) -> None:
    """Those that get the model right come first."""

    def row(name: str) -> tuple[str, ...]:
        survey = surveys[name]
        found = survey.found
        versions = (
            f"{one} {own}" for one, own in found.verdict.versions.items() if one not in ("python", "numpy")
        )
        fault = found.verdict.fault
        message = fault.key_line if fault and fault.kind == "exception" else ""
        reason = f"it raises: {message}" if message else _summary(found)
        details = [textwrap.shorten(reason, _MOST_CHARACTERS, placeholder=" ...")]
        details += ["first at {} ({})".format(*found.first_wrong)] if found.first_wrong else []
        details += [f"at fault: {_AT_FAULT[survey.at_fault]}"] if survey.at_fault else []
        details += ["only with fixed sizes"] if found.was_pinned and found.verdict.passed else []
        return name, next(versions, ""), found.verdict.status, "; ".join(details)

    names = sorted(surveys, key=lambda name: surveys[name].found.verdict.exit_status)
    terminal.console.print(terminal.table(("backend", "version", "verdict", "why"), map(row, names)))
    if passed := next((one for one in surveys.values() if one.found.verdict.passed), None):
        terminal.say(f"\nA pass {reach_lines(passed.workloads, ())[0].replace('covered:', 'covers')}.", "dim")
