"""What a verdict on a user's model covers: a pass is worth only what it exercised."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from difftest.case.hashed import Arrays
from difftest.case.kinds import show
from difftest.case.sources import PYTORCH
from difftest.judging.wording import listed
from difftest.usermodel.survey import Survey, options_in_words
from difftest.usermodel.workloads import Workload

_MOST_NAMED = 3  # branches, and sets of shapes


def shapes_in_words(inputs: Arrays) -> str:
    return ", ".join(f"{name} {list(array.shape)}" for name, array in inputs.items())


def reach_document(workloads: Sequence[Workload], branches: Sequence[str]) -> dict[str, Any]:
    reaches = [one.reach for one in workloads]
    taken = {name for reach in reaches for name in reach.branches}
    calls = {shapes_in_words(one.sample.calls[0]): one.sample.calls[0] for one in workloads}
    return {
        "shapes": [{name: list(array.shape) for name, array in call.items()} for call in calls.values()],
        "steps": sorted({steps for reach in reaches for steps in reach.steps}),
        "batch": sorted({rows for reach in reaches for rows in reach.rows}),
        "padding": any(reach.padded for reach in reaches),
        "branches": [name for name in branches if name in taken],
        "other_branches": [name for name in branches if name not in taken],
    }


def reach_lines(workloads: Sequence[Workload], branches: Sequence[str]) -> list[str]:
    covered = reach_document(workloads, branches)
    sizes = [
        _counts(covered["steps"], "{} step", "{} steps"),
        _counts(covered["batch"], "batch size {}", "batch size {}"),
        "padded rows" if covered["padding"] else "no padding",
    ]
    shapes = list(dict.fromkeys(shapes_in_words(one.sample.calls[0]) for one in workloads))
    more = f"; and {len(shapes) - _MOST_NAMED} more" if shapes[_MOST_NAMED:] else ""
    lines = [
        f"covered: {'; '.join(filter(None, sizes))}",
        f"  inputs: {'; '.join(shapes[:_MOST_NAMED]) + more if shapes[1:] else f'only {shapes[0]}'}",
    ]
    most_steps = list(map(max, zip(*(one.reach.steps for one in workloads), strict=False)))
    if 1 in most_steps and max(most_steps) > 1:
        lines.append("  One recurrent layer made only 1 step in each call.")
    if taken := len(covered["branches"]):
        others = covered["other_branches"]
        named = ", ".join(others[:_MOST_NAMED]) + (", ..." if others[_MOST_NAMED:] else "")
        lines.append(f"  branches: {taken} of {taken + len(others)}" + (f"; not {named}" if others else ""))
    elif covered["other_branches"]:
        lines.append("  branches: it is not known which are taken")
    return lines


def coverage_document(survey: Survey) -> dict[str, Any]:
    return {
        **reach_document(survey.workloads, survey.found.trial.original.branches),
        "options": survey.judged_options,
        "other_options": survey.untried_options,
    }


def coverage_lines(survey: Survey) -> list[str]:
    if not survey.workloads:
        return []
    found = survey.found
    if found.verdict.failed and not found.losses:
        options = f"; {options_in_words(survey.options)}" if survey.options else ""
        return [f"it fails with: {shapes_in_words(found.failing_call)}{options}"]
    lines = reach_lines(survey.workloads, found.trial.original.branches)
    if any(survey.judged_options):
        lines.append(f"  options: {'; and '.join(map(options_in_words, survey.judged_options))}")
    if others := [f"{name}={show(one)}" for name, values in survey.untried_options.items() for one in values]:
        lines.append(f"  not tried: {', '.join(others)}. --option NAME=VALUE sets one")
    if found.sample.source == PYTORCH:
        lines.append(
            "  A module is converted at the sizes of its inputs, so no other size or branch was tried."
        )
    return lines


def _counts(counts: Sequence[int], singular: str, plural: str) -> str:
    if len(counts) == 1:
        return "only " + (singular if counts[0] == 1 else plural).format(counts[0])
    return plural.format(listed(list(map(str, counts)))) if counts else ""
