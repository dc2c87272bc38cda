"""Converter by feature: right, refused, wrong or untested, from the cases counted and the bugs known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from difftest.case import Case
from difftest.case.axes import AXES
from difftest.case.conditions import OPTION_PREFIX, Condition, one_of
from difftest.case.grammar import read_conditions
from difftest.case.kinds import Choice
from difftest.case.remaining import has_cases
from difftest.case.rows import TRAITS
from difftest.case.space import Space, expressible, is_plain
from difftest.findings.finding import Finding, Trigger
from difftest.judging.symptoms import WRONG_NUMBERS
from difftest.judging.verdict import FAILED, PASSED, UNSUPPORTED

RIGHT, WRONG, ERROR, REFUSED, HIDDEN, UNTESTED = "right", "wrong", "error", "refused", "hidden", "untested"
FEW, _ENOUGH_CASES = "few", 10
MEANINGS = {
    RIGHT: "no known bug needs the feature, and this many cases with it passed",
    FEW: "the same, but fewer than ten passed",
    WRONG: "a bug that needs the feature gives wrong results, and raises no error",
    ERROR: "a bug that needs the feature raises, crashes or hangs",
    "*": "the bug needs something else too, which its report names",
    REFUSED: "every case with it was declined",
    HIDDEN: "every judged case with it failed, through a bug that needs something else",
    UNTESTED: "no case with it was judged; the backend may not claim it",
}
_TABLES = {
    "Layers": {
        "LSTM": "cell = lstm",
        "GRU": "cell = gru",
        "RNN": "cell in [rnn_tanh, rnn_relu]",
        "stacked": "layers >= 2",
        "reverse": "direction = reverse",
        "bidirectional": "direction = bidirectional",
        "no bias": "not bias",
        "projection": "projection",
        "own loop": "form != fused",
    },
    "Inputs and the graph": {
        "batch first": "layout = batch_first",
        "lengths": "masking = lengths",
        "mask": "masking = mask",
        "initial state": "initial_state != none",
        "dynamic steps": "dynamic_steps",
        "dynamic batch": "dynamic_batch",
        "float64": "dtype = float64",
        "layer before": "front != none",
        "layer after": "head != none",
    },
    "Attributes of ONNX and Keras": {
        "activations": "activations != default",
        "clip": "clip != 0",
        "peepholes": "peepholes",
        "coupled gates": "coupled_gates",
        "GRU reset before": "gru_reset = before",
        "merge mode": "merge != concat",
        "stateful": "stateful",
    },
}
FEATURES = {
    name: next(read_conditions(text, AXES)) for table in _TABLES.values() for name, text in table.items()
}
_FEATURE_AXES = {feature.axis for feature in FEATURES.values()}
Tallies = Mapping[str, Mapping[str, int]]  # by feature, its cases by status


class Support(NamedTuple):
    state: str
    cases: Mapping[str, int]
    findings: tuple[Finding, ...] = ()
    combined: bool = False  # its worst bug needs more than the feature

    @property
    def word(self) -> str:
        return self.state + ("*" if self.combined else "")

    @property
    def count_text(self) -> str:
        status = {RIGHT: PASSED, FEW: PASSED, REFUSED: UNSUPPORTED, HIDDEN: FAILED}.get(self.state)
        return f"{self.cases[status]:,}" if status else ""


class Table(NamedTuple):
    title: str
    features: list[str]
    rows: dict[str, list[Support | None]]  # None where the backend's source has no such feature


def tallies_of(coverage: Mapping[str, Any]) -> dict[str, Counter[str]]:
    """Of the features that the backend claims."""
    tallies = {}
    for name, feature in FEATURES.items():
        bands = coverage.get("values", {}).get(feature.axis, {})
        own = [bands[band] for band in _bands(feature) if bands.get(band, {}).get("supported")]
        if own:
            statuses = (PASSED, FAILED, UNSUPPORTED)
            tallies[name] = Counter({status: sum(counts[status] for counts in own) for status in statuses})
    return tallies


def support_by_feature(tallies: Tallies, findings: Iterable[Finding], source: str) -> dict[str, Support]:
    """Of one backend, for the features that it claims or that its source can express."""
    names = [
        name
        for name, feature in FEATURES.items()
        if name in tallies or any(map(feature.accepts, expressible(source).values(feature.axis)))
    ]
    needs = [(finding, _needed(finding, tallies or names)) for finding in findings]
    return {
        name: _support(
            tallies.get(name, {}), [(one, needed[name]) for one, needed in needs if name in needed]
        )
        for name in names
    }


def tables(rows: Mapping[str, Mapping[str, Support]]) -> list[Table]:
    made = []
    for title, features in _TABLES.items():
        cells = {name: [row.get(feature) for feature in features] for name, row in rows.items()}
        made.append(Table(title, list(features), {name: row for name, row in cells.items() if any(row)}))
    return [table for table in made if table.rows]


def _raises_nothing(finding: Finding) -> bool:
    return any(sign.kind in (*WRONG_NUMBERS, "shape", "overwrite") for sign in finding.signature.symptoms)


def _support(cases: Mapping[str, int], bugs: Sequence[tuple[Finding, bool]]) -> Support:
    if bugs:
        combined, loud = min((combined, not _raises_nothing(finding)) for finding, combined in bugs)
        return Support(ERROR if loud else WRONG, cases, tuple(finding for finding, _ in bugs), combined)
    states = (
        (PASSED, RIGHT if cases.get(PASSED, 0) >= _ENOUGH_CASES else FEW),
        (FAILED, HIDDEN),
        (UNSUPPORTED, REFUSED),
    )
    return Support(next((state for status, state in states if cases.get(status)), UNTESTED), cases)


def _bands(feature: Condition) -> list[str]:
    return [band for band, value in AXES[feature.axis].bands().items() if feature.accepts(value)]


def _needed(finding: Finding, claimed: Iterable[str]) -> dict[str, bool]:
    """The features that its triggers ask for, each with whether they ask for more.

    A trigger that asks for nothing unusual counts against the cells that can meet it.
    """
    own = tuple(one_of(axis, [getattr(finding.case, axis)]) for axis in _FEATURE_AXES)
    asking = {trigger: _unusual_axes(trigger, finding) for trigger in finding.triggers or [own]}
    if not all(asking.values()):  # the plainest model has the bug, so no feature is to blame
        asking = {trigger: axes for trigger, axes in asking.items() if axes <= {"cell"}}
    needed: dict[str, bool] = {}
    for trigger, axes in asking.items():
        for name in _met(trigger, claimed, axes if axes - {"cell"} else {"cell"}):
            needed[name] = needed.get(name, True) and bool(axes - {FEATURES[name].axis})
    return needed


def _unusual_axes(trigger: Trigger, finding: Finding) -> set[str]:
    """Sizes do not count, since any real model has several steps, rows and units."""
    axes = {
        "masking" if one.axis in TRAITS else one.axis
        for one in trigger
        if not one.holds(Case(), finding.options)
    }
    return {
        axis
        for axis in axes
        if axis in _FEATURE_AXES or axis.startswith(OPTION_PREFIX) or isinstance(AXES.get(axis), Choice)
    }


def _met(trigger: Trigger, claimed: Iterable[str], axes: set[str]) -> list[str]:
    space = Space().narrowed(one for one in trigger if one.axis in AXES and is_plain(one))
    return [
        name
        for name in claimed
        if FEATURES[name].axis in axes and has_cases(space.narrowed([FEATURES[name]]))
    ]
