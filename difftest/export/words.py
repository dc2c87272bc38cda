"""Cases and conditions in plain words, with the names that a project's own users know."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from difftest.backends.catalogue import listing_of
from difftest.case import Case
from difftest.case.axes import AXES
from difftest.case.conditions import OPTION_PREFIX, Condition, axis_value, is_erratic
from difftest.case.kinds import Choice, show
from difftest.case.rows import TRAITS
from difftest.findings.finding import Finding
from difftest.judging.wording import listed
from difftest.network.activations import FUNCTIONS
from difftest.network.keras_model import LAYERS
from difftest.network.onnx_graph import OPERATORS, OUTPUTS

_NAMES = {
    "pytorch": {
        "y": "the output sequence",
        "h_n": "h_n",
        "c_n": "c_n",
        "lengths": "the sequence lengths",
        "layers": "the number of layers",
        "steps": "the sequence length",
        "batch": "the batch size",
        "weight_scale": "the scale of the weights",
    },
    "onnx": {**OUTPUTS, "lengths": "sequence_lens"},
    "keras": {
        "h_n": "the final state h",
        "c_n": "the final state c",
        "lengths": "the mask",
        "hidden_size": "units",
    },
    "returnn": {"h_n": "the final state h", "c_n": "the final state c", "hidden_size": "n_out"},
}
_CLAUSES: dict[str, dict[Any, str]] = {
    "form": {
        "fused": "the layer is the built-in one, and no hand-written loop",
        "loop": "the model steps a cell in a loop and adds lists of its outputs",
        "loop_append": "the model steps a cell in a loop and appends its outputs to a list",
        "decoder": "the model feeds each step's output back as the next step's input",
    },
    "direction": {
        "forward": "the layer runs forward",
        "reverse": "the layer runs backward",
        "bidirectional": "the layer runs in both directions",
    },
    "bias": {True: "the layer has a bias", False: "the layer has no bias"},
    "layout": {
        "time_major": "the input is time-major",
        "batch_first": "the input is batch-first",
        "unbatched": "the input is unbatched",
    },
    "initial_state": {
        "none": "the initial state is left out",
        "zeros": "the initial state is given as zeros",
        "random": "the initial state is given and not zero",
    },
    "returns": {
        "all": "the model returns the sequence and the final states",
        "sequence": "the model returns only the sequence",
        "state": "the model returns only the final states",
        "last": "the model returns only the last output",
    },
    "dtype": {"float32": "the dtype is float32", "float64": "the dtype is float64"},
    "masking": {
        "none": "the input has no lengths or mask",
        "lengths": "the input has lengths",
        "mask": "the input has a mask",
    },
    "clip": {
        bound: f"clip is set to {bound}" if bound else "clip is not set" for bound in AXES["clip"].values
    },
    "activations": {"default": "the activations are the default ones"},
    "activation_place": {
        "state": "the activation replaces each tanh",
        "gates": "the activation replaces the gates' sigmoid",
        "all": "the activation replaces every function of the cell",
        "candidate": "the activation replaces g alone",
        "output": "the activation replaces h alone",
    },
    "activation_direction": {
        "both": "the directions have the same activations",
        "forward": "the activation is set only for the forward direction",
        "backward": "the activation is set only for the backward direction",
    },
    "activation_parameters": {
        "usual": "alpha and beta have their usual values",
        "varied": "alpha and beta have a value of their own for each activation",
        "omitted": "activation_alpha and activation_beta are left out",
    },
    "peepholes": {True: "the peepholes P are given", False: "there are no peepholes"},
    "coupled_gates": {True: "input_forget is 1", False: "input_forget is 0"},
    "gru_reset": {
        "after": "the reset gate comes after the recurrent product",
        "before": "the reset gate comes before the recurrent product",
    },
    "given_states": {
        "both": "initial_h and initial_c are both given or both left out",
        "h": "initial_h is given without initial_c",
        "c": "initial_c is given without initial_h",
    },
    "final_states": {
        "both": "neither Y_h nor Y_c is left out alone",
        "h": "Y_c is left out",
        "c": "Y_h is left out",
    },
    "blank_names": {
        True: "the last optional inputs and outputs have empty names",
        False: "the last optional inputs and outputs are simply omitted",
    },
    "weights_as": {
        "initializers": "the weights are initializers",
        "inputs": "the weights are inputs of the graph",
    },
    "merge": {mode: f"merge_mode is {mode.replace('none', 'None')}" for mode in AXES["merge"].values},
    "mask_from": {
        "argument": "the mask is passed as an argument",
        "masking_layer": "the mask comes from a Masking layer",
        "embedding": "the mask comes from an Embedding with mask_zero",
    },
    "zero_output_for_mask": {on: f"the layer has zero_output_for_mask={on}" for on in (True, False)},
    "stateful": {True: "the layer is stateful", False: "the layer is not stateful"},
    "stacked_cells": {
        True: "the cells are wrapped in keras.layers.RNN",
        False: "the cells are not wrapped in keras.layers.RNN",
    },
    "reloaded": {True: "the model was saved and loaded", False: "the model was not reloaded"},
    "zero_lengths": {True: "a sequence has length 0", False: "no sequence has length 0"},
    "short_rows": {True: "every sequence in the batch is padded", False: "some sequence fills all steps"},
    "projection": {True: "proj_size is set", False: "proj_size is not set"},
    "dynamic_steps": {True: "the time axis is dynamic", False: "the time axis is static"},
    "dynamic_batch": {True: "the batch axis is dynamic", False: "the batch axis is static"},
    "padded": {True: "a sequence is padded", False: "no sequence is padded"},
    "ragged": {True: "the sequences differ in length", False: "the sequences are of one length"},
    "unsorted": {True: "the batch is not sorted by length", False: "the batch is sorted by length"},
    "gaps": {True: "a step follows a masked one", False: "no step follows a masked one"},
    "empty_rows": {True: "a sequence is wholly masked", False: "no sequence is wholly masked"},
}
# Values that have a name together.
_JOINT_CLAUSES: dict[tuple[str, ...], str] = {
    ("form", "loop", "loop_append"): "the model steps a cell in a loop and stacks its outputs",
    ("masking", "lengths", "mask"): "the input has lengths or a mask",
    ("initial_state", "zeros", "random"): "the initial state is given",
    ("returns", "all", "sequence"): "the model returns the sequence",
    ("returns", "all", "state"): "the model returns the final states",
    ("layout", "time_major", "batch_first"): "the input has a batch axis",
    ("masking", "none", "lengths"): "the input has no mask other than lengths",
    ("clip", *AXES["clip"].values[1:]): "clip is set",
    ("activation_direction", "forward", "backward"): "the directions have different activations",
    ("given_states", "both", "c"): "initial_h is not given without initial_c",
    ("given_states", "both", "h"): "initial_c is not given without initial_h",
    ("final_states", "both", "c"): "Y_c is not left out",
    ("final_states", "both", "h"): "Y_h is not left out",
    ("mask_from", "masking_layer", "embedding"): "the mask comes from an earlier layer",
}
_OWN_CLAUSES: dict[str, dict[tuple[str, Any], str]] = {
    "onnx": {
        ("form", "fused"): "the graph uses a recurrent operator",
        ("masking", "lengths"): "sequence_lens is given",
        ("layout", "time_major"): "layout is 0",
        ("layout", "batch_first"): "layout is 1",
        ("gru_reset", "after"): "linear_before_reset is 1",
        ("gru_reset", "before"): "linear_before_reset is 0",
    },
    "keras": {
        ("masking", "lengths"): "the input has a mask",
        ("padded", True): "a step is masked",
        ("gru_reset", "after"): "reset_after is True",
        ("gru_reset", "before"): "reset_after is False",
    },
    "returnn": {("direction", "reverse"): "the layer runs with direction=-1"},
}
# The options of the built-in routes. A user's own option of the same name may mean anything.
_OPTION_CLAUSES: dict[str, dict[Any, str]] = {
    "scripted": {True: "the model is scripted", False: "the model is traced"},
    "source": {
        "module": "the model is given as a module",
        "exported": "the model comes from torch.export",
        "scripted": "the model is scripted",
    },
    "state_list": {
        True: "the states are passed as a list of tuples",
        False: "the states are passed as tensors",
    },
    "engine": {"torch": "the backend is PyTorch", "tf_layers": "the backend is TF layers"},
    "graph": {True: "it runs in tf.function", False: "it runs eagerly"},
    "predict": {True: "it runs in model.predict", False: "the model is called directly"},
}
# What sets a route apart within its project, and so is in no trigger.
_ROUTE_CLAUSES = {
    ("tvm-direct", "TVM"): "run_ep_decomposition is False",
    ("keras-unrolled", "Keras"): "unroll is True",
    ("returnn", "RETURNN"): "the unit is nativelstm2",
    ("returnn-subnet", "RETURNN"): "the rec layer's unit is a subnetwork",
}
_COUNTED = {"layers": "layers", "steps": "steps", "batch": "sequences in the batch"}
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

    def name(self, thing: str) -> str:
        return _NAMES[self.dialect].get(thing) or _NAMES["pytorch"].get(thing, thing)

    def filled(self, text: str) -> str:
        """`text`, with names in place of {y}, {lengths} and the like."""
        return text.format_map({thing: self.name(thing) for thing in _NAMES["pytorch"]})

    def cell(self, cell: str) -> str:
        name = (LAYERS if self.dialect == "keras" else OPERATORS).get(cell, "layer-norm LSTM")
        name = "rf.LSTM" if self.finding.adapter == "returnn-frontend" else name
        return {"rnn_relu": f"ReLU {name}", "rnn_tanh": f"tanh {name}"}.get(cell, name)

    def function(self, name: str) -> str:
        return (FUNCTIONS[name].keras if self.dialect == "keras" else None) or FUNCTIONS[name].onnx

    def layer(self) -> str:
        case = self.finding.case
        by_hand = case.form != "fused" or (case.masking == "mask" and self.dialect == "pytorch")
        return "hand-written " * by_hand + self.cell(case.cell) + " decoder" * (case.form == "decoder")

    def without_implied(self, conditions: list[Condition]) -> list[Condition]:
        """A layer's plain name means the built-in one, which in PyTorch and ONNX takes no mask."""
        if self.dialect == "keras" and any(one.axis in TRAITS and one.accepts(True) for one in conditions):
            conditions = [one for one in conditions if one.axis != "masking"]  # lengths become a mask too
        if (built_in := Condition("form", "==", "fused")) not in conditions:
            return conditions
        others = [one for one in conditions if one != built_in]
        if self.dialect in ("pytorch", "onnx"):
            no_mask = _JOINT_CLAUSES["masking", "none", "lengths"]
            others = [one for one in others if joint_clause(one) != no_mask]
        return others or [built_in]

    def route_clauses(self) -> list[str]:
        blame = self.finding.blame
        clause = _ROUTE_CLAUSES.get((self.finding.adapter, blame.project if blame else ""))
        return [clause] if clause else []

    def clause(self, condition: Condition) -> str:
        name, operator, value = condition
        if is_erratic(condition):
            own = axis_value(self.finding.case, name, self.finding.options)
            return (
                f"{self.name(name)} is {own} or one of some others (it depends on {name}, by no clear rule)"
            )
        if isinstance(axis := AXES.get(name), Choice):
            values = [value for value in axis.values if condition.accepts(value)] or [value]
            if name == "activations" and len(values) > len(axis.values) / 2 and "default" not in values:
                spared = listed([self.function(one) for one in axis.values[1:] if one not in values], "or")
                return "an activation is set" + f", other than {spared}" * bool(spared)
            return joint_clause(condition) or _either([self._clause(name, one) for one in values])
        if operator in ("==", "in") and (name in _CLAUSES or name.startswith(OPTION_PREFIX)):
            return _either([self._clause(name, one) for one in (value if operator == "in" else [value])])
        if operator == ">=" and name in _COUNTED and isinstance(value, int):
            return f"there are {value} or more {_COUNTED[name]}"
        size, _, modulus = name.partition(" % ")
        if modulus and value == 0:
            return f"{self.name(size)} {_RELATIONS[operator]} a multiple of {modulus}"
        subject = " ".join(map(self.name, name.removeprefix(OPTION_PREFIX).split(" ")))
        subject = subject.replace(" * ", " times ").replace(" % ", " modulo ")
        others = listed(
            [self.name(show(one)) for one in (value if isinstance(value, tuple) else [value])], "or"
        )
        return f"{subject} {_RELATIONS.get(operator, 'is not')} {others}"

    def _clause(self, name: str, value: Any) -> str:
        case, option = self.finding.case, name.removeprefix(OPTION_PREFIX)
        if name == "cell":
            return f"the layer is {with_article(self.cell(value))}"
        if name == "activations" and value in FUNCTIONS:
            return f"the activation is {self.function(value)}"
        if (name, value, case.form, self.dialect) == ("masking", "lengths", "fused", "pytorch"):
            packs = self.finding.adapter != "pytorch-to-returnn" and listing_of(self.finding.adapter)
            return "the input is a PackedSequence" if packs else _CLAUSES[name][value]
        known = _CLAUSES if option == name else _OPTION_CLAUSES if listing_of(self.finding.adapter) else {}
        own = _OWN_CLAUSES.get(self.dialect, {}).get((name, value))
        return own or known.get(option, {}).get(value) or f"{option} is {value}"

    def shape(self, case: Case) -> str:
        units = [(case.layers, "layer"), (case.hidden_size, "hidden unit"), (case.steps, "step")]
        counts = [f"{count} {unit}{'s' * (count != 1)}" for count, unit in units]
        return ", ".join([*counts, f"batch size {case.batch}"])


def joint_clause(condition: Condition) -> str | None:
    if not isinstance(axis := AXES.get(condition.axis), Choice):
        return None
    return _JOINT_CLAUSES.get((axis.name, *filter(condition.accepts, axis.values)))


def with_article(noun: str) -> str:
    return f"{'an' if noun.startswith(('LSTM', 'RNN', 'rf.')) else 'a'} {noun}"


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
