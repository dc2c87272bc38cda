"""Converter by feature: right, refused, wrong or untested, from the cases counted and the bugs known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from difftest.case.axes import AXES
from difftest.case.conditions import Condition, one_of
from difftest.case.grammar import read_conditions
from difftest.case.space import expressible, is_plain
from difftest.findings.finding import Finding
from difftest.judging.signs import WRONG_NUMBERS
from difftest.judging.verdict import FAILED, PASSED, UNSUPPORTED

RIGHT, WRONG, ERROR, REFUSED, HIDDEN, UNTESTED = "right", "wrong", "error", "refused", "hidden", "untested"
MEANINGS = {
    RIGHT: "no known bug needs the feature, and this many cases with it passed",
    WRONG: "a bug that needs the feature gives wrong results, with no error",
    ERROR: "a bug that needs the feature raises, crashes or hangs",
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
Tallies = Mapping[str, Mapping[str, int]]  # by feature, its cases by status


class Standing(NamedTuple):
    state: str
    cases: Mapping[str, int]
    findings: tuple[Finding, ...] = ()

    @property
    def count_text(self) -> str:
        passed, failed = self.cases.get(PASSED, 0), self.cases.get(FAILED, 0)
        if self.state == RIGHT:
            return f"{passed:,} of {passed + failed:,}" if failed else f"{passed:,}"
        if self.state in (WRONG, ERROR):
            return f"{failed:,} of {passed + failed:,}" * bool(failed)
        return {REFUSED: f"{self.cases.get(UNSUPPORTED, 0):,}", HIDDEN: f"{failed:,}"}.get(self.state, "")


class Table(NamedTuple):
    title: str
    features: list[str]
    rows: dict[str, list[Standing | None]]  # None where the backend's source has no such feature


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


def standings(tallies: Tallies, findings: Iterable[Finding], source: str) -> dict[str, Standing]:
    """Of one backend, for the features that it claims or that its source can express."""
    needs = [(finding, _needed(finding, tallies)) for finding in findings]
    return {
        name: _standing(tallies.get(name, {}), tuple(finding for finding, needed in needs if name in needed))
        for name, feature in FEATURES.items()
        if name in tallies or any(map(feature.accepts, expressible(source).values(feature.axis)))
    }


def tables(rows: Mapping[str, Mapping[str, Standing]]) -> list[Table]:
    made = []
    for title, features in _TABLES.items():
        cells = {name: [row.get(feature) for feature in features] for name, row in rows.items()}
        made.append(Table(title, list(features), {name: row for name, row in cells.items() if any(row)}))
    return [table for table in made if table.rows]


def is_silent(finding: Finding) -> bool:
    return any(sign.kind in (*WRONG_NUMBERS, "shape", "overwrite") for sign in finding.pattern.signs)


def _standing(cases: Mapping[str, int], findings: tuple[Finding, ...]) -> Standing:
    if findings:
        return Standing(WRONG if any(map(is_silent, findings)) else ERROR, cases, findings)
    states = ((PASSED, RIGHT), (FAILED, HIDDEN), (UNSUPPORTED, REFUSED))
    return Standing(next((state for status, state in states if cases.get(status)), UNTESTED), cases)


def _bands(feature: Condition) -> list[str]:
    return [band for band, value in AXES[feature.axis].bands().items() if feature.accepts(value)]


def _needed(finding: Finding, claimed: Tallies) -> set[str]:
    """The features that its triggers ask for. One that asks for none counts against the cells it can meet."""
    own = [one_of(axis, [getattr(finding.case, axis)]) for axis in {one.axis for one in FEATURES.values()}]
    needed: set[str] = set()
    for trigger in finding.pattern.triggers or [own]:
        met = {name: FEATURES[name].axis for name in claimed if _can_meet(FEATURES[name], trigger)}
        asked = {name for name, axis in met.items() if not _allows(trigger, axis, AXES[axis].default)}
        needed |= asked or {name for name, axis in met.items() if axis == "cell"}
    return needed


def _can_meet(feature: Condition, trigger: Sequence[Condition]) -> bool:
    return any(_allows([feature, *trigger], feature.axis, value) for value in AXES[feature.axis].values)


def _allows(trigger: Sequence[Condition], axis: str, value: Any) -> bool:
    return all(one.accepts(value) for one in trigger if one.axis == axis and is_plain(one))
