"""Cases inside a finding's trigger. If they pass it is too wide; if they fail the bug is not gone."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

from difftest.case import Case
from difftest.case.axes import SIZE_NAMES
from difftest.case.edits import edited
from difftest.case.rules import axes_in
from difftest.findings.finding import Finding
from difftest.triage.subject import Subject

_MIXED = 8


def samples_inside(finding: Finding, subject: Subject) -> Iterator[Case]:
    """First those that change many axes of its case at once, then those that change one."""
    space, own = subject.space, finding.case
    bounded = {name for condition in finding.trigger or () for name in axes_in(condition, space.axes)}
    values: dict[str, list[Any]] = {axis.name: list(axis.values) for axis in space.choices_around(own)}
    for name in SIZE_NAMES:
        size = getattr(own, name)
        values[name] = [size + 1, size + 2, 4 * size] if name in bounded else [size + 1, size + 2]
    values["seed"] = [own.seed + 1, own.seed + 2]

    def changed(case: Case, name: str, value: Any) -> Case:
        other = edited(case, space, **{name: value})
        inside = other and subject.admits(other) and finding.trigger_met_by(other, space) is not None
        return other if other and inside else case

    def mixed(number: int) -> Case:
        case, dice = own, random.Random(number)
        for name, options in values.items():
            if name in bounded or dice.random() < 0.4:
                case = changed(case, name, options[int(dice.random() * len(options))])
        return case

    single = (changed(own, name, value) for name, options in values.items() for value in options)
    return (case for case in dict.fromkeys([*map(mixed, range(_MIXED)), *single]) if case != own)
