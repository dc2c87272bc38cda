"""The recurrent nodes of an ONNX graph, as cases."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from difftest.case import Case
from difftest.case.hashed import Array, Arrays
from difftest.modelfiles import lifting
from difftest.modelfiles.onnx_cuts import label, reads, types_in
from difftest.modelfiles.onnx_file import RECURRENT, constants_of, dtype_of, graphs_in, nodes_in, shape_of
from difftest.modelfiles.sample import Layer, Reach
from difftest.network.activations import FUNCTIONS, Activation
from difftest.network.rewrites.site import DEFAULT_ACTIVATIONS

_CELLS = {"LSTM": "lstm", "GRU": "gru", "RNN": "rnn_tanh"}
_GATE_ORDERS = {"LSTM": ("iofg", "ifgo"), "GRU": ("zrn", "rzn"), "RNN": ("g", "g")}  # ONNX's, and PyTorch's
_OPEN_ENDED = 2**31 - 1  # the trip count that exporters give a while loop
_SLOTS = ("X", "W", "R", "B", "lengths", "h0", "c0", "P")


def is_recurrent(node: Any) -> bool:
    return node.op_type in RECURRENT and node.domain in ("", "ai.onnx")


def counted_inputs(node: Any) -> list[str]:
    """The values that say how many steps it makes, if it makes any."""
    if node.op_type.endswith(RECURRENT):
        return [name for name in (node.input[0], *node.input[4:5]) if name]
    if node.op_type == "Scan":
        return [node.input[-_attribute(node, "num_scan_inputs", 1)]]
    return [node.input[0]] if node.op_type == "Loop" and node.input[0] else []


def _attribute(node: Any, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(one) for one in node.attribute if one.name == name), default)


def reach_of(nodes: Iterable[Any], values: Arrays, branches: Sequence[str]) -> Reach:
    """`values` has the `counted_inputs` of these nodes."""
    steps, rows, padded = [], [], False
    for node in nodes:
        if not (own := [values[name] for name in counted_inputs(node) if name in values]):
            continue
        if node.op_type == "Scan":
            steps.append(own[0].shape[_attribute(node, "scan_input_axes", [0])[0]])
        elif node.op_type == "Loop":
            if not node.input[1] or own[0].item() < _OPEN_ENDED:
                steps.append(int(own[0].item()))
        else:
            first, second = own[0].shape[:2]
            steps.append(second if _attribute(node, "layout", 0) else first)
            rows.append(first if _attribute(node, "layout", 0) else second)
            for lengths in own[1:]:
                padded |= (lengths < steps[-1]).any()
                steps[-1] = int(lengths.max(initial=0))
    return Reach(steps, rows, bool(padded), branches)


def layers_of(model: Any, values: Arrays) -> list[Layer]:
    """`values` has the inputs of the nodes that ran. Any other is lifted from what the graph declares."""
    graph, layers = _Graph(model, values), []
    for node in nodes_in(model.graph):
        if is_recurrent(node):
            layers.append(lifting.lifted(label(node), node.op_type, partial(graph.lift, node)))
        elif node.op_type.endswith(RECURRENT):
            what = "is quantised" if "Quant" in node.op_type else "is not one of ONNX's own operators"
            layers.append(Layer(label(node), node.op_type, problem=f"it {what}"))
        elif graph.ends_an_lstm_cell(node):
            layers.append(Layer(label(node), "LSTM cell", problem="it is written out in plain operators"))
    return layers


class _Graph:
    def __init__(self, model: Any, values: Arrays) -> None:
        graph, self._values = model.graph, values
        self._types, self._constants = types_in(model), constants_of(graph)
        self._given = {value.name for value in graph.input} - self._constants.keys()
        self._makers = {name: node for node in nodes_in(graph) for name in node.output}
        returned = (value.name for inner in graphs_in(graph) for value in inner.output)
        self._read = {*returned, *(name for node in graph.node for name in reads(node))}
        shapes = (shape_of(self._types[name]) or ("",) for name in self._given)
        self._is_dynamic = any(isinstance(size, str) for shape in shapes for size in shape)

    def ends_an_lstm_cell(self, node: Any) -> bool:
        """Whether it is sigmoid(...) * tanh(a * b + c * d)."""

        def sources(own: Any) -> dict[str, Any]:
            return {
                self._makers[name].op_type: self._makers[name] for name in own.input if name in self._makers
            }

        if node.op_type != "Mul" or sources(node).keys() != {"Sigmoid", "Tanh"}:
            return False
        state = sources(sources(node)["Tanh"]).get("Add")
        return state is not None and sources(state).keys() == {"Mul"}

    def _declared(self, name: str) -> tuple[int | str, ...]:
        if name in self._constants:
            return tuple(self._constants[name].dims)
        return (shape_of(self._types[name]) if name in self._types else None) or ("",) * 3

    def _shape(self, name: str) -> tuple[int | str, ...]:
        return self._values[name].shape if name in self._values else self._declared(name)

    def _dtype(self, *names: str) -> str:
        kinds = (self._constants[name].data_type for name in names if name in self._constants)
        found = [
            *(helper.tensor_dtype_to_np_dtype(kind).name for kind in kinds),
            *(dtype_of(self._types[name]) for name in names if name in self._types),
        ]
        return next(filter(None, found), "float32")

    def lift(self, node: Any) -> Layer:
        slots = {slot: name for slot, name in zip(_SLOTS, node.input, strict=False) if name}
        own = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        arrays = {slot: self._values[name] for slot, name in slots.items() if name in self._values}
        order = ("batch", "steps") if own.get("layout") else ("steps", "batch")
        declared = dict(zip(order, self._declared(slots["X"]), strict=False))
        sizes = dict(zip((*order, "input_size"), self._shape(slots["X"]), strict=False))
        sizes |= {"input_size": self._shape(slots["W"])[-1], "hidden_size": self._shape(slots["R"])[-1]}
        sizes = {name: size if isinstance(size, int) else own.get(name, 2) for name, size in sizes.items()}
        used = tuple(
            one for one, name in zip(("y", "h_n", "c_n"), node.output, strict=False) if name in self._read
        )
        states, finals = [name for name in ("h0", "c0") if name in slots], [one for one in used if one != "y"]
        is_lstm = node.op_type == "LSTM"
        fields: dict[str, Any] = {
            "cell": _CELLS[node.op_type],
            "direction": own.get("direction", b"forward").decode(),
            **sizes,
            "bias": "B" in slots,
            "layout": "batch_first" if own.get("layout") else "time_major",
            "initial_state": lifting.state_kind([arrays.get(name) for name in states]),
            "given_states": states[0][0] if is_lstm and len(states) == 1 else "both",
            "returns": lifting.returning(used),
            "final_states": finals[0][0] if is_lstm and len(finals) == 1 else "both",
            "dtype": lifting.known_dtype(self._dtype(slots["W"], slots["X"])),
            "clip": float(f"{own.get('clip', 0):.7g}"),
            "peepholes": "P" in slots,
            "coupled_gates": bool(own.get("input_forget")),
            "gru_reset": "before"
            if node.op_type == "GRU" and not own.get("linear_before_reset")
            else "after",
            "weights_as": "inputs" if slots["W"] in self._given else "initializers",
        }
        if "lengths" in slots:
            fields["lengths"] = arrays.get("lengths", [sizes["steps"]] * int(sizes["batch"]))
        if "activations" in own:
            fields |= lifting.activation_fields(fields, _activations(own, node.op_type, fields["direction"]))
            omitted = fields.get("activations") and FUNCTIONS[fields["activations"]].omitted
            fields |= (
                {"activation_parameters": "omitted"} if omitted and "activation_alpha" not in own else {}
            )
        fields |= {
            "written_defaults": _written_defaults(own, fields),
            "omits_hidden_size": "hidden_size" not in own,
        }
        free = tuple(name for name in order if self._is_dynamic and isinstance(declared.get(name, ""), str))
        numbers = (
            _numbers(node.op_type, arrays, bool(own.get("layout"))) if arrays.keys() == slots.keys() else {}
        )
        case = lifting.marked_dynamic(Case(**fields), free)
        return Layer(label(node), node.op_type, case, "", used, lifting.as_floats(numbers), free)


def _written_defaults(attributes: dict[str, Any], fields: dict[str, Any]) -> str:
    """A case has one kind or all. Of two kinds, the first stands for both."""
    has_usual_functions = fields.get("activations", "default") == "default" and fields["cell"] != "rnn_relu"
    written = {
        "activations": "activations" in attributes and has_usual_functions,
        "direction": attributes.get("direction") == b"forward",
        "flags": any(attributes.get(name) == 0 for name in ("layout", "input_forget", "linear_before_reset")),
    }
    return "all" if all(written.values()) else next(filter(written.get, written), "none")


def _activations(attributes: dict[str, Any], operator: str, direction: str) -> list[list[Activation]]:
    names = {function.onnx.lower(): name for name, function in FUNCTIONS.items()}
    given = [iter(attributes.get(f"activation_{one}", ())) for one in ("alpha", "beta")]
    functions = []
    for word in (one.decode() for one in attributes["activations"]):
        if not (name := names.get(word.lower())):
            raise lifting.CannotLift(f"the activation {word}")
        defaults = FUNCTIONS[name].omitted or FUNCTIONS[name].usual
        functions.append(Activation(name, tuple(map(next, given, defaults))))
    # The schema's default for an RNN lists two, whatever the direction.
    count, sides = len(DEFAULT_ACTIVATIONS[operator]), 2 if direction == "bidirectional" else 1
    if len(functions) < count * sides:
        raise lifting.CannotLift("too few activations")
    return [functions[side * count : (side + 1) * count] for side in range(sides)]


def _numbers(operator: str, arrays: Arrays, batch_first: bool) -> Arrays:
    def gated(array: Array) -> Array:
        return lifting.by_gate(array, *_GATE_ORDERS[operator])

    given = {name.lower(): arrays[name] for name in ("X", "h0", "c0") if name in arrays}
    numbers = {name: array.swapaxes(0, 1) if batch_first else array for name, array in given.items()}
    for side, suffix in enumerate(("_l0", "_l0_reverse")[: len(arrays["W"])]):
        own = {"weight_ih": gated(arrays["W"][side]), "weight_hh": gated(arrays["R"][side])}
        if "B" in arrays:
            own["bias_ih"], own["bias_hh"] = map(gated, np.split(arrays["B"][side], 2))
        if "P" in arrays:
            own["peepholes"] = lifting.by_gate(arrays["P"][side], "iof", "ifo")
        numbers |= {name + suffix: array for name, array in own.items()}
    return numbers
