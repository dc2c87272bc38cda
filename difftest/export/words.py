"""Cases and conditions in plain words, with the names that a project's own users know."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from difftest.backends.catalogue import listing_of
from difftest.backends.specs import split_via
from difftest.backends.stages import ONNX_MODEL
from difftest.case import Case
from difftest.case.axes import AXES, COUNTS
from difftest.case.conditions import OPTION_PREFIX, Condition, axis_value, is_erratic
from difftest.case.kinds import Choice, show
from difftest.case.rows import TRAITS, Trait
from difftest.case.sources import ONNX, PYTORCH, WRITTEN_OUT
from difftest.case.space import expressible
from difftest.export.vocabulary import (
    DIALECT_TERMS,
    EXPORTER_CLAUSES,
    EXPORTER_TERMS,
    NAMES,
    OPTION_CLAUSES,
    OPTION_TERMS,
    ROUTE_SETTINGS,
    TERMS,
)
from difftest.findings.finding import Finding
from difftest.judging.wording import listed
from difftest.network.activations import FUNCTIONS
from difftest.network.keras_model import LAYERS
from difftest.network.onnx_graph import OPERATORS

_PLACES_OF_A_CELL = {"scan": "in a Scan", "onnx_loop": "in a Loop", "unrolled": "in plain operators"}
_RELATIONS = {
    "==": "is",
    "!=": "is not",
    ">=": "is at least",
    "<=": "is at most",
    ">": "is above",
    "<": "is below",
}


class Words(NamedTuple):
    finding: Finding
    dialect: str
    has_layer: bool = True  # False if the script shows the bug with a linear layer in its place
    api: str = ""  # what the project's users call the part that is at fault

    @property
    def has_options(self) -> bool:
        """A script that builds an exported graph by hand has no exporter to give an option to."""
        is_one_node = self.dialect == ONNX and expressible(ONNX).admits(self.finding.case)
        return ONNX_MODEL in self.finding.verdict.route or not is_one_node

    def name(self, thing: str) -> str:
        if thing == "y" and self.finding.case.returns == "last":
            return "the last output"
        return NAMES[self.dialect].get(thing) or NAMES["pytorch"].get(thing, thing)

    def filled(self, text: str) -> str:
        """`text`, with names in place of {y}, {lengths} and the like."""
        return text.format_map({thing: self.name(thing) for thing in NAMES["pytorch"]})

    def cell(self, cell: str) -> str:
        name = (LAYERS if self.dialect == "keras" else OPERATORS).get(cell, "layer-norm LSTM")
        name = "rf.LSTM" if self.finding.adapter == "returnn-frontend" else name
        if cell == "rnn_tanh" and self.finding.case.activations != "default":
            return name
        return {"rnn_relu": f"ReLU {name}", "rnn_tanh": f"tanh {name}"}.get(cell, name)

    def function(self, name: str) -> str:
        return (FUNCTIONS[name].keras if self.dialect == "keras" else None) or FUNCTIONS[name].onnx

    def layer(self) -> str:
        case = self.finding.case
        if not self.has_layer and (case.front, case.head) != ("none", "none"):
            return "model"  # the bug lies in what surrounds the layer
        if not self.has_layer:
            return "Dense layer" if self.dialect == "keras" else "Linear layer"
        if case.form in WRITTEN_OUT:
            return f"{self.cell(case.cell)} cell {_PLACES_OF_A_CELL[case.form]}"
        by_hand = case.form != "fused" or (case.masking == "mask" and self.dialect == "pytorch")
        return (
            ("hand-written " if by_hand else "")
            + self.cell(case.cell)
            + (" decoder" if case.form == "decoder" else "")
        )

    def without_implied(self, conditions: list[Condition]) -> list[Condition]:
        """A layer's plain name means the built-in one, which in PyTorch and ONNX takes no mask."""
        is_masked = any(
            one.axis == "mask_from" or (one.axis in TRAITS and one.accepts(True)) for one in conditions
        )
        if self.dialect == "keras" and is_masked:
            conditions = [one for one in conditions if one.axis != "masking"]  # lengths become a mask too
        if (built_in := Condition("form", "==", "fused")) not in conditions:
            return conditions
        others = [one for one in conditions if one != built_in]
        if self.dialect in ("pytorch", "onnx"):
            no_mask = joint_clause(Condition("masking", "!=", "mask"))
            others = [one for one in others if joint_clause(one) != no_mask]
        return others or [built_in]

    def route_clauses(self) -> list[str]:
        setting, exporter = self._route()
        return list(filter(None, [setting and f"it is run with {setting}", EXPORTER_CLAUSES.get(exporter)]))

    def route_terms(self) -> list[tuple[str, str]]:
        setting, exporter = self._route()
        return [one for one in (("", EXPORTER_TERMS.get(exporter, "")), ("with", setting)) if one[1]]

    def _route(self) -> tuple[str, str]:
        """What sets the route apart within its project, and the exporter of a graph that is right."""
        blame = self.finding.blame
        exporter = None if blame and blame.wrong_model else split_via(self.finding.adapter)[1]
        return ROUTE_SETTINGS.get((self.finding.adapter, blame.project if blame else ""), ""), exporter or ""

    def term(self, condition: Condition) -> tuple[str, str]:
        """In the fewest words, and the word that joins those to the layer's name. An adjective has none."""
        name, operator, bound = condition
        if name in COUNTS and operator in (">=", "<=", "==") and isinstance(bound, int):
            if name == "layers" and bound == 1 + (operator == ">="):
                return "", "stacked" if operator == ">=" else "single-layer"
            size = {"batch": "batch size", "steps": "length"}.get(name) or self.name(name)
            return "with", f"{size} {'=' if bound == 1 or operator == '==' else operator} {bound}"
        if (
            not isinstance(AXES.get(name), Choice)
            and name not in TRAITS
            and not name.startswith(OPTION_PREFIX)
        ):
            return "when", self.clause(condition)
        value = axis_value(self.finding.case, name, self.finding.options)
        terms = {**TERMS.get(name, {}), **DIALECT_TERMS.get(self.dialect, {}).get(name, {})}
        if name == "activations" and value in FUNCTIONS:
            terms = {value: self.function(value)}
        elif name.startswith(OPTION_PREFIX) and listing_of(self.finding.adapter):
            option = name.removeprefix(OPTION_PREFIX)
            terms = OPTION_TERMS.get(option) or {value: f"{option}={value}"}
        if value not in terms:
            return "when", self.clause(condition)
        term = terms[value]
        return ("", term.removesuffix(" {}")) if term.endswith(" {}") else ("with", self.filled(term))

    def clause(self, condition: Condition) -> str:
        name, operator, value = condition
        if is_erratic(condition):
            own = axis_value(self.finding.case, name, self.finding.options)
            return (
                f"{self.name(name)} is {own} or one of some others (it depends on {name}, by no clear rule)"
            )
        if isinstance(axis := AXES.get(name), Choice):
            values = [one for one in self._values_of(axis) if condition.accepts(one)] or [value]
            if name == "activations" and len(values) > len(axis.values) / 2 and "default" not in values:
                spared = listed([self.function(one) for one in axis.values[1:] if one not in values], "or")
                return "an activation is set" + (f", other than {spared}" if spared else "")
            spared_values = [one for one in axis.values if one not in values]
            if name not in ("cell", "form") and values[2:] and len(spared_values) == 1:
                before, verb, after = self._clause(name, spared_values[0]).partition(" is ")
                if verb:
                    return f"{before} is not {after}"
            return axis.words.get(tuple(values)) or _either([self._clause(name, one) for one in values])
        if operator in ("==", "in") and (name in TRAITS or name.startswith(OPTION_PREFIX)):
            return _either([self._clause(name, one) for one in (value if operator == "in" else [value])])
        if operator == ">=" and name in COUNTS and COUNTS[name].counts and isinstance(value, int):
            return f"there are {value} or more {COUNTS[name].counts}"
        size, _, modulus = name.partition(" % ")
        if modulus and value == 0:
            return f"{self.name(size)} {_RELATIONS[operator]} a multiple of {modulus}"
        subject = " ".join(map(self.name, name.removeprefix(OPTION_PREFIX).split(" ")))
        subject = subject.replace(" * ", " times ").replace(" % ", " modulo ")
        others = listed(
            [self.name(show(one)) for one in (value if isinstance(value, tuple) else [value])], "or"
        )
        return f"{subject} {_RELATIONS.get(operator, 'is not')} {others}"

    def _values_of(self, axis: Choice) -> list[Any]:
        """Less the forms of another source than the finding's."""
        is_onnx = self.finding.case.form in WRITTEN_OUT or ONNX_MODEL in self.finding.verdict.route
        own = expressible(ONNX if is_onnx else PYTORCH)
        return own.values("form") if axis.name == "form" else list(axis.values)

    def _clause(self, name: str, value: Any) -> str:
        case, option = self.finding.case, name.removeprefix(OPTION_PREFIX)
        if name == "cell":
            return f"the layer is {with_article(self.cell(value))}"
        if name == "activations" and value in FUNCTIONS:
            return f"the activation is {self.function(value)}"
        if (name, value) == ("activation_parameters", "usual") and case.activations in FUNCTIONS:
            numbers = zip(("alpha", "beta"), FUNCTIONS[case.activations].usual, strict=False)
            if settings := [f"{parameter} is {number:.4g}" for parameter, number in numbers]:
                return listed(settings)
        packs = self.finding.adapter != "pytorch-to-returnn" and listing_of(self.finding.adapter)
        if packs and (name, value, case.form, self.dialect) == ("masking", "lengths", "fused", "pytorch"):
            return "the input is a PackedSequence"
        if isinstance(declared := TRAITS.get(name) or AXES.get(name), (Trait, Choice)):
            words = {**declared.words, **declared.dialects.get(self.dialect, {})}
        else:
            words = OPTION_CLAUSES.get(option, {}) if listing_of(self.finding.adapter) else {}
        return words.get(value) or f"{option} is {value}"

    def shape(self, case: Case) -> str:
        units = [(case.layers, "layer"), (case.hidden_size, "hidden unit"), (case.steps, "step")]
        counts = [f"{count} {unit}{'s' if count != 1 else ''}" for count, unit in units]
        return ", ".join([*counts, f"batch size {case.batch}"])


def joint_clause(condition: Condition) -> str | None:
    if not isinstance(axis := AXES.get(condition.axis), Choice):
        return None
    return axis.words.get(tuple(filter(condition.accepts, axis.values)))


def with_article(noun: str) -> str:
    return f"{'an' if noun.startswith(('LSTM', 'RNN', 'rf.', 'unb', 'int', 'ex')) else 'a'} {noun}"


def _either(clauses: list[str]) -> str:
    """With the words that they all begin with said once."""
    first, *others = (clause.split(" ") for clause in dict.fromkeys(clauses))
    columns = zip(*(words[:-1] for words in (first, *others)), strict=False)
    shared = len(list(itertools.takewhile(lambda column: len(set(column)) == 1, columns)))
    if shared == 1:
        shared = 0  # an article alone belongs to its noun
    endings = [" ".join(words[shared:]) for words in others]
    return (", or " if any(" and " in clause for clause in clauses) else " or ").join(
        [" ".join(first), *endings]
    )
