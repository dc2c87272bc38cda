"""What `inspect` and `compare` say of a user's model, in the terminal and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from difftest.case import changed_fields, describe
from difftest.case.conditions import phrase
from difftest.findings.documents import document_of
from difftest.findings.facts import versions_line
from difftest.judging.wording import evidence, symptom
from difftest.modelfiles.sample import Layer
from difftest.reporting.console import Terminal, style_of
from difftest.reporting.model_coverage import coverage_document, coverage_lines, shapes_in_words
from difftest.usermodel.known_bugs import OTHER_FORMAT, Hit
from difftest.usermodel.survey import Survey
from difftest.usermodel.workloads import Workload

BUG, PRECISION = "bug", "lowered precision"


def calls_in_words(workloads: Sequence[Workload], given: bool) -> str:
    sample = workloads[0].sample
    origin = "your" if given else "generated"
    words = f"{len(sample.calls)} calls on {origin} inputs: {shapes_in_words(sample.calls[0])}"
    if workloads[1:]:
        words += ", and more at other sizes"
    if sample.carry:
        words += "; carrying " + ", ".join(f"{output} to {name}" for name, output in sample.carry.items())
    return words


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
        "cause": (PRECISION if found.precision else BUG) if found.verdict.failed else None,
        "precision": found.precision and found.precision.name,
        "difference": found.difference,
        "difference_in": found.difference_in if found.difference else None,
        "options": survey.options,
        "covered": coverage_document(survey),
        "first_wrong": name and {"name": name, "kind": kind, "case": case},
        "remarks": found.remarks,
    }


def show_survey(terminal: Terminal, backend: str, survey: Survey) -> None:
    found = survey.found
    verdict, lines = found.verdict, evidence(found.verdict)
    size = f"{found.difference or 0:.2g} in {found.difference_in}"
    if abs(found.at_value) >= 2:
        size += f", at a value of {found.at_value:.3g}"
    if verdict.passed and not found.difference:
        summary = "passed: there is no difference"
    elif verdict.passed:
        summary = f"passed: the largest difference is {size}, which is rounding"
    elif not verdict.failed:
        summary = f"{verdict.status}: {verdict.reason}"
    elif half := found.precision:
        summary = f"failed: lowered precision, and no sign of a bug. It is off by up to {size}"
        lines.append(f"It rounds about as {half.name} does, which would hide a slight bug{half.remedy}.")
    else:
        summary = f"failed: {symptom(verdict)}" + (
            f", from call {len(verdict.calls)} on" if verdict.calls[1:] else ""
        )
    terminal.say(f"{backend}: {summary}", style_of(verdict))
    if first := found.first_wrong:
        lines.append("first goes wrong at: {} ({})".format(*first))
    if lifted := found.lifted:
        lines.append(f"  as a case: {describe(lifted.case)}")
        judge = "it fails by itself too" if lifted.verdict.fault else "the float64 reference confirms it"
        lines.append(f"  {judge}: {symptom(lifted.verdict)}")
    elif verdict.failed and not found.precision:
        lines.append("  No recurrent layer shows it as a case." if first else "No part fails by itself.")
        if not verdict.fault:
            lines.append("  So no reference says which side is wrong. --against gives a second opinion.")
    for line in (*lines, *coverage_lines(survey), *found.remarks):
        terminal.say(f"  {line}")
    terminal.say(f"  versions: {versions_line(verdict.versions)}", "dim")
