"""One verdict for a backend, over the sizes and options that a user's model is tried with."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from difftest.backends.adapter import Declaration
from difftest.case.kinds import known_value, show
from difftest.case.sources import ONNX
from difftest.errors import InvalidInput, suggest
from difftest.judging.verdict import FAILED, INCONCLUSIVE, PASSED, UNSUPPORTED
from difftest.runtime.runner import Runner
from difftest.search.similar_cases import DYNAMIC
from difftest.usermodel.comparison import Comparison, compared
from difftest.usermodel.original import Original
from difftest.usermodel.trial import Trial
from difftest.usermodel.workloads import Workload
from difftest.usermodel.yardstick import Yardstick

Options = Mapping[str, Any]
EXPORT, RUNTIME, BOTH = "export", "runtime", "both"
_GRAVEST_FIRST = (FAILED, INCONCLUSIVE, PASSED, UNSUPPORTED)


@dataclass(frozen=True)
class Survey:
    found: Comparison  # the one that decides
    options: Options  # its own
    workloads: Sequence[Workload]  # those that were judged under them
    judged_options: Sequence[Options]
    untried_options: Mapping[str, Sequence[Any]]
    at_fault: str | None = None  # where a file is held against its original or a record


def options_in_words(options: Options) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in options.items())


def _route_options(declaration: Declaration) -> dict[str, tuple[Any, ...]]:
    """`opset` says only how a case is written as a graph. A file has its own."""
    options = declaration.space.options
    return {name: options[name] for name in options if (name, declaration.source) != ("opset", ONNX)}


def _chosen(texts: Sequence[str], declaration: Declaration) -> dict[str, Any]:
    declared, chosen = _route_options(declaration), dict[str, Any]()
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InvalidInput(f"--option takes NAME=VALUE, as in dynamo=true, not {text!r}.")
        if name not in declared:
            hint = "The file has its own." if name in declaration.space.options else suggest(name, declared)
            raise InvalidInput(f"{declaration.name} has no option {name!r} for a model. {hint}")
        if chosen.setdefault(name, known := known_value(name, value, declared[name])) != known:
            raise InvalidInput(f"--option gives {name} two values. Keep one.")
    return chosen


def option_sets(texts: Sequence[str], declaration: Declaration) -> list[Options]:
    """An option that is not chosen is tried at the backend's default, and then at its library's."""
    chosen = _chosen(texts, declaration)
    ours = {name: values[0] for name, values in _route_options(declaration).items()} | chosen
    theirs = {**ours, **declaration.library_defaults, **chosen}
    return [ours] if theirs == ours else [ours, theirs]


def surveyed(
    original: Original,
    runner: Runner,
    workloads: Sequence[Workload],
    option_texts: Sequence[str] = (),
    seconds: float | None = None,
    yardstick: Yardstick | None = None,
) -> Survey:
    declaration, deadline = runner.declaration, time.monotonic() + (seconds or math.inf)
    declared, sets = _route_options(declaration), option_sets(option_texts, declaration)
    tried: list[tuple[Options, Comparison, Sequence[Workload]]] = []
    for options in sets:
        trial = Trial(original, runner, options, deadline, workloads, yardstick or Yardstick())
        tried.append((options, *_at_each_size(trial, workloads)))
        if tried[-1][1].verdict.failed or declaration.source != original.whole.source:
            break
    options, found, covered = min(tried, key=lambda one: _severity(one[1]))
    for others, other, _ in tried:
        if other.verdict.status != found.verdict.status:
            changed = {name: value for name, value in others.items() if value != options[name]}
            outcome = ": ".join(filter(None, (other.verdict.status, other.verdict.reason)))
            found.remarks.append(f"With {options_in_words(changed)} the verdict is {outcome}")
    judged = [own for own, one, _ in tried if one.verdict.status != UNSUPPORTED]
    untried = {
        name: left
        for name, values in declared.items()
        if (left := [value for value in values if all(own[name] != value for own, _, _ in tried)])
    }
    return Survey(found, options, covered, judged, untried)


def _severity(found: Comparison) -> tuple[int, float]:
    return _GRAVEST_FIRST.index(found.verdict.status), -max(
        (one.share for one in found.losses), default=found.difference or 0
    )


def _at_each_size(trial: Trial, workloads: Sequence[Workload]) -> tuple[Comparison, Sequence[Workload]]:
    """The first that does not pass, or else that with the largest difference; and what was judged."""
    first, *others = (one.sample for one in workloads)
    takes_free_axes = all(True in trial.runner.space.values(name) for name in DYNAMIC)
    if others and takes_free_axes and not first.carry:
        # One conversion must then serve every size, in any order.
        calls = (first.calls[0], *(other.calls[0] for other in others), *first.calls[1:])
        found = compared(trial.afresh(), dataclasses.replace(first, calls=calls))
        if found.verdict.status != UNSUPPORTED and not found.was_pinned:
            return found, workloads[: len(found.verdict.calls)] if found.verdict.failed else workloads
    passed: list[Comparison] = []
    for count, workload in enumerate(workloads):
        pinned = any(one.was_pinned for one in passed)
        found = compared(trial.afresh(), workload.sample, pinned, with_layers=not count)
        if not found.verdict.passed:
            if passed:
                found.remarks.append("It passes at the sizes that were tried before.")
            return found, workloads[: count + (found.verdict.status != UNSUPPORTED)]
        passed.append(found)
    found = min(passed, key=_severity)
    found.remarks = list(dict.fromkeys(remark for one in passed for remark in one.remarks))
    return found, workloads
