"""`Network`: the structure of a case, apart from any framework. Data, reference and builders all read it."""

from typing import NamedTuple

from difftest.case import Case, gives_every_step, state_names
from difftest.case.hashed import Array
from difftest.network.activations import activations_of

# In PyTorch's order. `g` is each cell's candidate, which PyTorch calls `n` in a GRU.
GATES = {"lstm": "ifgo", "lstm_layernorm": "ifgo", "gru": "rzg", "rnn_tanh": "g", "rnn_relu": "u"}
# A `reverse` case has one direction, under the plain names.
_DIRECTIONS = {"forward": {"": False}, "reverse": {"": True}, "bidirectional": {"": False, "_reverse": True}}
TOKENS, KERNEL, HEAD_UNITS = 7, 3, 3  # of the embedding, the convolution and the head


class Scan(NamedTuple):
    """One direction of one layer."""

    suffix: str  # of its weights' names
    backward: bool
    layer: int
    row: int  # of the initial and final states
    input_size: int


class Port(NamedTuple):
    """An input or output of a model, in its source's terms."""

    name: str
    origin: str  # the case's own input or output, of which it holds a part; empty for a weight
    array: Array
    dimensions: tuple[str, ...]  # what each axis counts

    def dynamic_axes(self, case: Case) -> dict[int, str]:
        dynamic = {"steps": case.dynamic_steps, "batch": case.dynamic_batch}
        return {place: axis for place, axis in enumerate(self.dimensions) if dynamic.get(axis)}

    def shape(self, case: Case) -> list[int | str]:
        """With the name of each dynamic axis."""
        return [self.dynamic_axes(case).get(place, size) for place, size in enumerate(self.array.shape)]


class Network:
    def __init__(self, case: Case) -> None:
        self.gates = GATES[case.cell]
        self.normalised = case.cell == "lstm_layernorm"
        self.decodes = case.form == "decoder"  # each step's output is the next step's input
        self.output_size = case.proj_size or case.hidden_size  # of one scan
        self.state_sizes = dict(zip(state_names(case), (self.output_size, case.hidden_size), strict=False))
        directions = _DIRECTIONS[case.direction]
        self.width = self.output_size * (
            len(directions) if case.merge in ("concat", "none") else 1
        )  # of a layer
        self.top_width = case.hidden_size if self.decodes else self.width
        self.head_width = (
            self.output_size * len(directions) if case.head == "final_states" else self.top_width
        )
        self.layers: list[list[Scan]] = []
        for layer in range(case.layers):
            below = self.width if layer else case.input_size
            size, first = case.hidden_size if self.decodes else below, layer * len(directions)
            self.layers.append(
                [
                    Scan(f"_l{layer}{ending}", backward, layer, row, size)
                    for row, (ending, backward) in enumerate(directions.items(), first)
                ]
            )
        self.scans = [scan for layer in self.layers for scan in layer]
        sides = [activations_of(case, second) for second in (False, True)]
        self.activations = {scan.suffix: sides[scan.row % len(directions)] for scan in self.scans}


def dimensions(case: Case, tensor: str) -> tuple[str, ...]:
    """What each axis of an input or output counts."""
    if tensor in ("lengths", "mask"):
        return ("batch", "steps")[: 1 + (tensor == "mask")]
    first = "steps" if tensor in ("x", "y") else "scans"
    if case.layout == "unbatched":
        return first, "units"
    leading = ("batch", first) if case.layout == "batch_first" and first == "steps" else (first, "batch")
    return leading if tensor == "x" and case.front == "embedding" else (*leading, "units")


def output_shapes(case: Case) -> dict[str, tuple[int, ...]]:
    network = Network(case)
    units = {f"{name}_n": size for name, size in network.state_sizes.items()}
    units["y"] = network.top_width if case.head == "none" else HEAD_UNITS
    sizes = {
        "steps": case.steps if gives_every_step(case) else 1,
        "batch": case.batch,
        "scans": len(network.scans),
    }
    return {
        name: tuple(sizes.get(axis, units[name]) for axis in dimensions(case, name))
        for name in case.output_names
    }


def to_layout(case: Case, tensor: str, array: Array) -> Array:
    """From (steps or scans, batch, units) to the layout of the case."""
    own = dimensions(case, tensor)
    if "batch" not in own:
        return array[:, 0].copy()
    return array.swapaxes(0, 1).copy() if own[0] == "batch" else array


def from_layout(case: Case, tensor: str, array: Array) -> Array:
    """The inverse of `to_layout`."""
    own = dimensions(case, tensor)
    return array.swapaxes(1, own.index("batch")) if "batch" in own else array[:, None]
