"""The one declaration of each axis. `kinds.py` says what each keyword does.

Validation, `supports`, conditions, generation, reduction, enlarging, triggers, coverage and the words of
reports all follow from it.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from difftest.case import rows
from difftest.case.kinds import ANY, Axis, Choice, Count, Limit, Scale, Seed
from difftest.case.rules import Rule, read_rules

T = TypeVar("T")

# Most sizes are drawn small, since conversion time grows with them. The others stand around powers of two,
# where kernels change their code path.
_EDGES = {6: 1, 7: 2, 8: 3, 9: 2, 15: 1, 16: 3, 17: 2, 31: 1, 32: 3, 33: 3, 63: 1, 64: 3, 65: 3, 66: 1}
_LONG = {12: 1, 16: 1, 17: 1, 32: 1, 33: 1, 65: 1, 100: 2, 130: 3}
MOST_UNROLLED_CELLS = 260  # steps * layers * directions
_MOST_CALLED_CELLS = 64  # the same, times calls
_SELDOM = {False: 6}
_WITH_DEFAULTS = "hard_sigmoid, leaky_relu, elu, thresholded_relu"  # ONNX has operators of these names


@dataclass
class _Derived(Generic[T]):
    """An axis that is read off the fields, for those that are no single value."""

    read: Callable[[Any], T]
    axis: Choice

    def __get__(self, case: Any, owner: type) -> T:
        return self if case is None else self.read(case)  # type: ignore[return-value]


def _switch(meaning: str, *rules: str, elsewhere: str = "", **more: Any) -> Any:
    names = {elsewhere: ""} if elsewhere else {}
    return Choice(
        (False, True), rules=rules, weights=_SELDOM, meaning=meaning, elsewhere=names, **more
    ).as_field()


def _cells_per_layer(drawn: Mapping[str, Any]) -> int:
    return int(drawn["steps"]) * (2 if drawn["direction"] == "bidirectional" else 1)


def _around(values: tuple[str, ...], meaning: str, *rules: str, **more: Any) -> Any:
    """An axis of the graph around the layer."""
    return Choice(
        values, rules=rules, weights={values[0]: 8}, meaning=meaning, incidental=True, **more
    ).as_field()


def _spelling(values: tuple[Any, ...], meaning: str, *rules: str, **more: Any) -> Any:
    """An axis that only changes how an ONNX graph writes the layer."""
    weights = {values[0]: 6}
    return Choice(
        values, rules=rules, weights=weights, meaning=meaning, incidental=True, spelling=True, **more
    ).as_field()


def _in_a_graph(condition: str) -> str:
    return (
        f"{condition} needs layout != unbatched and returns in [all, sequence] "
        "and merge != none and mask_from = argument"
    )


def _dynamic(name: str, size: str, axis: str, *rules: str) -> _Derived[bool]:
    return _Derived(
        lambda case: rows.is_dynamic(case, name),
        Choice(
            (False, True),
            rules=(f"dynamic_{name} needs {name} >= 2", *rules),
            weights=_SELDOM,
            meaning=f"{size} is marked as dynamic, and differs from the example's",
            write=lambda case, on: rows.dynamic(case, **{name: on}),
            varies_by_call=True,
            presentation=True,
            words={True: f"the {axis} axis is dynamic", False: f"the {axis} axis is static"},
            stands_in_for={True: "dynamic_steps"},  # either leaves a converter without a static shape
        ),
    )


@dataclass(frozen=True)
class Fields:
    """A case, unchecked. Ids are hashed from the fields in this order, so never reorder them."""

    cell: str = Choice(
        ("lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_layernorm"),
        # Normalising one or two units leaves little but their sign, which hides faults.
        rules=("cell = lstm_layernorm needs form in [loop, loop_append] and hidden_size >= 3",),
        weights={"lstm": 8, "gru": 5},
        elsewhere={"nonlinearity": "'rnn_tanh' or 'rnn_relu'"},
        firm=True,
    ).as_field()
    form: str = Choice(
        ("fused", "loop", "loop_append", "decoder", "scan", "onnx_loop", "unrolled"),
        rules=("form = decoder needs direction = forward",),
        weights={"fused": 10},
        meaning="`fused` is the built-in layer or operator; the others step a cell that is written out",
        firm=True,
        words={
            "fused": "the layer is the built-in one, and no hand-written loop",
            "loop": "the model steps a cell in a loop and adds lists of its outputs",
            "loop_append": "the model steps a cell in a loop and appends its outputs to a list",
            "decoder": "the model feeds each step's output back as the next step's input",
            "scan": "the cell is written out in a Scan",
            "onnx_loop": "the cell is written out in a Loop",
            "unrolled": "the cell is written out once for each step",
            ("loop", "loop_append"): "the model steps a cell in a loop and stacks its outputs",
            ("scan", "onnx_loop", "unrolled"): "the cell is written out in plain operators",
        },
        dialects={"onnx": {"fused": "the graph uses a recurrent operator"}},
    ).as_field()
    direction: str = Choice(
        ("forward", "reverse", "bidirectional"),
        standard=("forward", "bidirectional"),
        weights={"forward": 3, "bidirectional": 3},
        elsewhere={"bidirectional": "'bidirectional'"},
        at_work="steps >= 2",
        shapes=True,
        words={
            "forward": "the layer runs forward",
            "reverse": "the layer runs backward",
            "bidirectional": "the layer runs in both directions",
            ("forward", "reverse"): "the layer runs in one direction",
        },
        dialects={"returnn": {"reverse": "the layer runs with direction=-1"}},
    ).as_field()
    layers: int = Count(
        range(1, 9),
        standard=ANY,
        weights={1: 15, 2: 15, 3: 7, 4: 3, 5: 2, 6: 2, 7: 1, 8: 3},
        elsewhere={"num_layers": ""},
        turn=5,
        most=lambda drawn: MOST_UNROLLED_CELLS // _cells_per_layer(drawn),
        tiny=2,
        counts="layers",
    ).as_field()
    input_size: int = Count(
        range(1, 67),
        standard=ANY,
        weights={1: 6, 2: 13, 3: 13, 4: 9, 5: 7, **_EDGES},
        stride=16,
        turn=3,
        rarely_matters=True,
        tiny=3,
        roomy=8,
        in_production=1024,
        enlarged_with=("batch", "steps"),
    ).as_field()
    hidden_size: int = Count(
        range(1, 67),
        standard=ANY,
        weights={1: 3, 2: 11, 3: 11, 4: 9, 5: 7, **_EDGES},
        stride=16,
        turn=4,
        rarely_matters=True,
        tiny=3,
        roomy=8,
        in_production=1024,
        enlarged_with=("batch", "steps", "input_size"),
        aligned_first=True,
    ).as_field()
    steps: int = Count(
        range(1, 131),
        standard=ANY,
        weights={1: 6, 2: 15, 3: 15, 4: 12, 5: 8, 6: 3, 7: 2, 8: 2, 9: 2, **_LONG},
        # Beyond that, only the size of the graph would be tested. Runtimes take minutes to load it.
        rules=("form = unrolled needs steps <= 130",),
        elsewhere={"seq_len": ""},
        write=rows.steps,
        varies_by_call=True,
        stride=4,
        turn=1,
        tiny=3,
        roomy=8,
        in_production=2048,
        enlarged_with=("batch",),
        counts="steps",
    ).as_field()
    batch: int = Count(
        range(1, 19),
        standard=ANY,
        weights={1: 8, 2: 18, 3: 14, 4: 7, 5: 4, 7: 1, 8: 2, 9: 3, 16: 1, 17: 1, 18: 1},
        elsewhere={"batch_size": ""},
        write=rows.batch,
        varies_by_call=True,
        stride=8,
        turn=2,
        tiny=3,
        roomy=4,
        in_production=256,
        aligned_first=True,
        counts="sequences in the batch",
    ).as_field()
    proj_size: int = Count(
        range(66),
        standard=ANY,
        rules=(
            "proj_size > 0 needs cell = lstm",
            "proj_size < hidden_size",
            "projection needs proj_size > 0",
            "not projection needs proj_size = 0",
        ),
        switch="projection",
    ).as_field()
    bias: bool = Choice(
        (True, False),
        standard=ANY,
        words={
            True: "the layer has a bias",
            False: "the layer has no bias",
        },
    ).as_field()
    layout: str = Choice(
        ("time_major", "batch_first", "unbatched"),
        standard=("time_major", "batch_first"),
        rules=("layout = unbatched needs batch = 1 and masking = none",),
        weights={"unbatched": 1},
        elsewhere={"batch_first": "'batch_first'"},
        at_work="steps >= 2",
        shapes=True,
        presentation=True,
        words={
            "time_major": "the input is time-major",
            "batch_first": "the input is batch-first",
            "unbatched": "the input is unbatched",
            ("time_major", "batch_first"): "the input has a batch axis",
        },
        dialects={"onnx": {"time_major": "layout is 0", "batch_first": "layout is 1"}},
    ).as_field()
    lengths: tuple[int, ...] | None = None
    mask: tuple[tuple[int, ...], ...] | None = None
    initial_state: str = Choice(
        ("none", "zeros", "random"),
        standard=ANY,
        stands_in_for={"random": "steps"},
        words={
            "none": "the initial state is left out",
            "zeros": "the initial state is given as zeros",
            "random": "the initial state is given and not zero",
            ("zeros", "random"): "the initial state is given",
        },  # like a second step, it gives the recurrence a state to work on
    ).as_field()
    returns: str = Choice(
        ("all", "sequence", "state", "last"),
        weights={"all": 8},
        meaning="the model returns the `sequence`, the final `state`, `all` of these, or the `last` output",
        presentation=True,
        words={
            "all": "the model returns the sequence and the final states",
            "sequence": "the model returns only the sequence",
            "state": "the model returns only the final states",
            "last": "the model returns only the last output",
            ("all", "sequence"): "the model returns the sequence",
            ("all", "state"): "the model returns the final states",
        },
    ).as_field()
    dtype: str = Choice(
        ("float32", "float64", "float16"),
        weights={"float32": 10},
        misplaced=dict.fromkeys(("bfloat16", "int8"), "precision"),
        words={
            "float32": "the dtype is float32",
            "float64": "the dtype is float64",
            "float16": "the dtype is float16",
        },
    ).as_field()
    traced_at: Mapping[str, int] | None = None
    weight_scale: float = Scale(
        (1.0, 2.0, 0.5, 4.0, 0.125, 8.0), standard=ANY, rarely_matters=True, tiny=1
    ).as_field()
    seed: int = Seed(range(1000), standard=ANY, rarely_matters=True).as_field()
    clip: float = Limit(
        (0, 0.5, 1.25),
        weights={0: 12},
        meaning="the bound on each activation's input; 0 for none",
        words={
            0: "clip is not set",
            0.5: "clip is set to 0.5",
            1.25: "clip is set to 1.25",
            (0.5, 1.25): "clip is set",
        },
    ).as_field()
    activations: str = Choice(
        (
            *("default", "relu", "sigmoid", "tanh", "softsign", "softplus"),
            *("hard_sigmoid", "leaky_relu", "elu", "affine", "scaled_tanh", "thresholded_relu"),
        ),
        rules=("activations != default needs cell != rnn_relu",),
        weights={"default": 26},
        meaning="the function that replaces the cell's own, at `activation_place`",
        elsewhere={"activation": "", "recurrent_activation": ""},
        words={"default": "the activations are the default ones"},
    ).as_field()
    activation_place: str = Choice(
        ("state", "gates", "all", "candidate", "output"),
        rules=(
            "activation_place != state needs activations != default and cell in [lstm, gru]",
            "activation_place in [candidate, output] needs cell = lstm",
        ),
        detail_of="activations != default and cell in [lstm, gru]",
        weights={"state": 4},
        meaning="`state` replaces each tanh, `gates` each sigmoid, and `candidate` or `output` one tanh",
        words={
            "state": "the activation replaces each tanh",
            "gates": "the activation replaces the gates' sigmoid",
            "all": "the activation replaces every function of the cell",
            "candidate": "the activation replaces g alone",
            "output": "the activation replaces h alone",
            ("state", "all"): "the activation replaces each tanh",
            ("state", "all", "output"): "the activation is applied to the cell state",
            ("state", "all", "candidate"): "the activation is applied to the candidate",
            ("state", "all", "candidate", "output"): "the activation replaces a tanh",
        },
    ).as_field()
    activation_direction: str = Choice(
        ("both", "forward", "backward"),
        rules=("activation_direction != both needs activations != default and direction = bidirectional",),
        detail_of="activations != default and direction = bidirectional",
        meaning="which direction gets `activations`",
        words={
            "both": "the directions have the same activations",
            "forward": "the activation is set only for the forward direction",
            "backward": "the activation is set only for the backward direction",
            ("forward", "backward"): "the directions have different activations",
        },
    ).as_field()
    activation_parameters: str = Choice(
        ("usual", "varied", "omitted"),
        rules=(
            f"activation_parameters = varied needs activations in [{_WITH_DEFAULTS}, affine, scaled_tanh]",
            f"activation_parameters = omitted needs activations in [{_WITH_DEFAULTS}]",
        ),
        detail_of=f"activations in [{_WITH_DEFAULTS}, affine, scaled_tanh]",
        meaning="alpha and beta are the `usual` ones, `varied` from place to place, or `omitted`",
        elsewhere={"activation_alpha": "", "activation_beta": ""},
        words={
            "usual": "alpha and beta have their usual values",
            "varied": "alpha and beta have a value of their own for each activation",
            "omitted": "activation_alpha and activation_beta are left out",
        },
    ).as_field()
    peepholes: bool = _switch(
        "the gates also read the cell state",
        "peepholes needs cell = lstm",
        words={
            True: "the peepholes P are given",
            False: "there are no peepholes",
        },
    )
    coupled_gates: bool = _switch(
        "the input and forget gates add up to 1",
        "coupled_gates needs cell = lstm",
        elsewhere="input_forget",
        words={
            True: "input_forget is 1",
            False: "input_forget is 0",
        },
    )
    gru_reset: str = Choice(
        ("after", "before"),
        rules=("gru_reset = before needs cell = gru",),
        detail_of="cell = gru",
        meaning="whether the reset gate is applied `after` the recurrent product or `before` it",
        elsewhere={"linear_before_reset": "'after'", "reset_after": "'after'"},
        words={
            "after": "the reset gate comes after the recurrent product",
            "before": "the reset gate comes before the recurrent product",
        },
        dialects={
            "onnx": {"after": "linear_before_reset is 1", "before": "linear_before_reset is 0"},
            "keras": {"after": "reset_after is True", "before": "reset_after is False"},
        },
    ).as_field()
    given_states: str = Choice(
        ("both", "h", "c"),
        rules=("given_states != both needs cell = lstm and initial_state != none",),
        weights={"both": 12},
        detail_of="cell = lstm and initial_state != none",
        meaning="which of an LSTM's initial states are given",
        words={
            "both": "initial_h and initial_c are both given or both left out",
            "h": "initial_h is given without initial_c",
            "c": "initial_c is given without initial_h",
            ("both", "c"): "initial_h is not given without initial_c",
            ("both", "h"): "initial_c is not given without initial_h",
        },
    ).as_field()
    final_states: str = Choice(
        ("both", "h", "c"),
        rules=("final_states != both needs cell = lstm and returns in [all, state]",),
        weights={"both": 12},
        detail_of="cell = lstm and returns in [all, state]",
        meaning="which of an LSTM's final states are returned",
        presentation=True,
        words={
            "both": "neither Y_h nor Y_c is left out alone",
            "h": "Y_c is left out",
            "c": "Y_h is left out",
            ("both", "c"): "Y_c is not left out",
            ("both", "h"): "Y_h is not left out",
        },
    ).as_field()
    blank_names: bool = _switch(
        "a node's last inputs and outputs are left out by empty names",
        "blank_names needs form = fused",
        presentation=True,
        words={
            True: "the last optional inputs and outputs have empty names",
            False: "the last optional inputs and outputs are simply omitted",
        },
    )
    weights_as: str = Choice(
        ("initializers", "inputs"),
        weights={"initializers": 8},
        meaning="how the graph gets its weights",
        presentation=True,
        words={
            "initializers": "the weights are initializers",
            "inputs": "the weights are inputs of the graph",
        },
    ).as_field()
    merge: str = Choice(
        ("concat", "sum", "mul", "ave", "none"),
        rules=("merge != concat needs direction = bidirectional",),
        detail_of="direction = bidirectional",
        weights={"concat": 6},
        meaning="how the outputs of the two directions are joined",
        elsewhere={"merge_mode": ""},
        shapes=True,
        words={
            "concat": "merge_mode is concat",
            "sum": "merge_mode is sum",
            "mul": "merge_mode is mul",
            "ave": "merge_mode is ave",
            "none": "merge_mode is None",
        },
    ).as_field()
    mask_from: str = Choice(
        ("argument", "masking_layer", "embedding"),
        # Keras does not reverse the mask that it hands to the next layer.
        rules=(
            "mask_from != argument needs masking != none",
            "mask_from != argument and direction = reverse needs layers = 1",
        ),
        detail_of="masking != none",
        weights={"argument": 3},
        meaning="the mask is an `argument`, or comes from a `masking_layer` or an `embedding`",
        elsewhere={"mask_zero": "'embedding'"},
        presentation=True,
        words={
            "argument": "the mask is passed as an argument",
            "masking_layer": "the mask comes from a Masking layer",
            "embedding": "the mask comes from an Embedding with mask_zero",
            ("masking_layer", "embedding"): "the mask comes from an earlier layer",
        },
    ).as_field()
    zero_output_for_mask: bool = Choice(
        (True, False),
        rules=(
            "not zero_output_for_mask needs masking != none and returns in [all, sequence]",
            "not zero_output_for_mask needs direction != bidirectional",  # Keras's wrapper turns it on
        ),
        detail_of="masking != none and returns in [all, sequence]",
        meaning="a masked step outputs zeros, and does not repeat the output before it",
        presentation=True,
        words={
            True: "the layer has zero_output_for_mask=True",
            False: "the layer has zero_output_for_mask=False",
        },
    ).as_field()
    stateful: bool = _switch(
        "each call starts from the final states of the one before",
        "stateful and stateful_with != given_state needs initial_state = none",
        "stateful needs not dynamic_batch",
        presentation=True,
        words={
            True: "the layer is stateful",
            False: "the layer is not stateful",
        },
    )
    stacked_cells: bool = _switch(
        "one generic RNN layer steps the cells of all layers",
        "stacked_cells and direction = bidirectional needs layers = 1",
        presentation=True,
        words={
            True: "the cells are wrapped in keras.layers.RNN",
            False: "the layers are separate, and no stack of cells in one keras.layers.RNN",
        },
    )
    reloaded: bool = _switch(
        "the model was saved and loaded again",
        presentation=True,
        words={
            True: "the model was saved and loaded",
            False: "the model was not reloaded",
        },
    )
    frames: str = Choice(
        ("plain", "silent", "repeated", "one_hot", "tiny", "loud"),
        standard=ANY,
        # It takes a frame of zeros for padding, and a runtime may flush tiny numbers to zero.
        rules=("mask_from = masking_layer needs frames not in [silent, tiny]",),
        weights={"plain": 24},
        meaning="some of the input's frames are `silent`, `repeated`, `one_hot`, `tiny` or `loud`",
        incidental=True,
        rarely_matters=True,
        words={
            "plain": "the input has ordinary values",
            "silent": "the input has frames of zeros",
            "repeated": "the input has repeated frames",
            "one_hot": "the input has one-hot frames",
            "tiny": "the input has tiny values",
            "loud": "the input has large values",
        },
    ).as_field()
    weight_spread: str = Choice(
        ("even", "trained"),
        standard=ANY,
        weights={"even": 16},
        meaning="`trained` weights are mostly small, with some zeros and a few very large ones",
        incidental=True,
        rarely_matters=True,
        words={
            "even": "the weights are all of similar size",
            "trained": "the weights are spread as trained ones are",
        },
    ).as_field()
    calls: int = Count(
        range(2, 18),
        standard=ANY,
        weights={2: 50, 3: 3, 4: 2, 5: 2, 9: 1, 17: 3},
        varies_by_call=True,
        meaning="how often one converted model is called",
        most=lambda drawn: _MOST_CALLED_CELLS // (drawn["layers"] * _cells_per_layer(drawn)),
        incidental=True,
        rarely_matters=True,
        tiny=2,
        counts="calls",
    ).as_field()
    later_calls: str = Choice(
        ("alike", "varied", "streamed"),
        standard=ANY,
        rules=(
            "masking = none and not dynamic_steps and not dynamic_batch needs later_calls != varied",
            "later_calls = streamed needs direction = forward and form != decoder and initial_state != none",
            "later_calls = streamed needs returns in [all, state] and not zero_lengths",
            "later_calls = streamed needs given_states = both and final_states = both",
            "stateful needs later_calls = alike",
        ),
        weights={"alike": 6, "varied": 3},
        meaning="`varied` calls have other lengths, masks and dynamic sizes; "
        "`streamed` ones are given the states that the call before returned",
        incidental=True,
        words={
            "alike": "the calls have the same lengths and shapes",
            "varied": "the calls differ in lengths or shapes",
            "streamed": "the calls each take the states that the one before returned",
        },
    ).as_field()
    front: str = _around(
        ("none", "embedding", "convolution"),
        "what stands before the layer",
        _in_a_graph("front != none"),
        "front = embedding needs frames = plain",
        words={
            "none": "the layer reads the model's input",
            "embedding": "the layer follows an embedding",
            "convolution": "the layer follows a convolution",
        },
    )
    head: str = _around(
        ("none", "per_step", "last_step", "final_states"),
        "`y` comes from a linear layer `per_step`, on the `last_step`, or on the `final_states`",
        _in_a_graph("head != none"),
        "head = last_step needs masking = none",
        words={
            "none": "no linear layer follows",
            "per_step": "a linear layer reads every step",
            "last_step": "a linear layer reads the last step, y[-1]",
            "final_states": "a linear layer reads the final states",
        },
    )
    wiring: str = _around(
        ("plain", "residual", "shared", "branch"),
        "the layer has a `residual` connection, is `shared` by two inputs, or stands in a `branch`",
        _in_a_graph("wiring != plain"),
        "wiring in [residual, shared] needs head != final_states",
        "wiring = residual needs input_size = hidden_size and not projection and merge = concat",
        "wiring = shared needs not stateful",
        words={
            "plain": "the layer is simply called once",
            "residual": "the layer has a residual connection",
            "shared": "the layer is applied to two inputs",
            "branch": "the layer stands in a branch",
        },
    )
    precision: str = Choice(
        ("full", "float16", "bfloat16", "int8"),
        rules=("precision != full needs dtype = float32",),
        weights={"full": 4},
        meaning="the format in which the converted model may compute",
        incidental=True,
        presentation=True,
        words={
            "full": "the model computes in full precision",
            "float16": "the model computes in float16",
            "bfloat16": "the model computes in bfloat16",
            "int8": "the model is quantised to int8",
        },
    ).as_field()
    written_defaults: str = _spelling(
        ("none", "activations", "direction", "flags", "all"),
        "the attributes that are written out although they have their default value",
        "written_defaults != none needs form = fused",
        "written_defaults = activations needs activations = default and cell != rnn_relu",
        "written_defaults = direction needs direction = forward",
        words={
            "none": "no attribute has its default value written out",
            "activations": "the default activations are written out",
            "direction": "direction=forward is written out",
            "flags": "layout, input_forget or linear_before_reset is written out as 0",
            "all": "every default attribute is written out",
            ("activations", "all"): "the default activations are written out",
            ("direction", "all"): "direction=forward is written out",
            ("flags", "all"): "layout, input_forget or linear_before_reset is written out as 0",
        },
    )
    omits_hidden_size: bool = _spelling(
        (False, True),
        "the attribute hidden_size is left out, since R gives it",
        "omits_hidden_size needs form = fused",
        words={True: "hidden_size is left out", False: "hidden_size is given"},
    )
    states_as: str = _spelling(
        ("inputs", "constants", "computed"),
        "the initial states are `inputs` of the graph, `constants`, or zeros `computed` from the shape of X",
        "states_as != inputs needs initial_state != none and later_calls != streamed",
        "states_as = constants needs not dynamic_batch",
        "states_as = computed needs initial_state = zeros",
        words={
            "inputs": "no initial state is made inside the graph",
            "constants": "the initial states are constants",
            "computed": "the initial states are computed from the shape of X",
            ("constants", "computed"): "the initial states are no inputs of the graph",
        },
    )
    lengths_as: str = _spelling(
        ("input", "constant", "computed"),
        "sequence_lens is an `input` of the graph, a `constant`, or `computed` from the shape of X",
        "lengths_as != input needs masking = lengths and later_calls != varied",
        "lengths_as != input needs not dynamic_steps and not dynamic_batch",
        words={
            "input": "sequence_lens is not made inside the graph",
            "constant": "sequence_lens is a constant",
            "computed": "sequence_lens is computed from the shape of X",
            ("constant", "computed"): "sequence_lens is no input of the graph",
        },
    )
    weights_from: str = _spelling(
        ("initializers", "constant_nodes", "slices"),
        "the weights are `initializers`, come from `constant_nodes`, or are `slices` of others and joined",
        "weights_from != initializers needs weights_as = initializers and form = fused",
        words={
            "initializers": "no node makes the weights",
            "constant_nodes": "the weights come from Constant nodes",
            "slices": "the weights are sliced and joined from others",
            ("constant_nodes", "slices"): "the weights are the outputs of nodes",
        },
    )
    stateful_with: str = Choice(
        ("nothing", "given_state", "unknown_batch", "reset"),
        rules=(
            "stateful_with != nothing needs stateful",
            "stateful_with = given_state needs initial_state != none",
        ),
        detail_of="stateful",
        meaning="a stateful layer has a `given_state`, an `unknown_batch` size, or a `reset` between calls",
        words={
            "nothing": "the states are only carried from call to call",
            "given_state": "the stateful layer is given an initial state",
            "unknown_batch": "the stateful layer's input has an unknown batch size",
            "reset": "the states are reset between calls",
        },
    ).as_field()
    padding_value: int = Choice(
        (0, -1),
        rules=("padding_value != 0 needs form = fused and masking = lengths and returns in [all, sequence]",),
        weights={0: 4},
        meaning="what `pad_packed_sequence` writes at the padded positions of `y`",
        words={0: "the padding is zeros", -1: "padding_value is set"},
    ).as_field()
    idle_setting: str = Choice(
        ("none", "dropout", "recurrent_dropout", "zero_output_for_mask"),
        rules=(
            "idle_setting != none needs form = fused",
            "idle_setting = zero_output_for_mask and masking != none needs returns in [state, last]",
        ),
        weights={"none": 10},
        meaning="a setting that, by the format's docs, has no effect in this model",
        incidental=True,
        words={
            "none": "no setting without effect is given",
            "dropout": "dropout is set and the model is not training",
            "recurrent_dropout": "recurrent_dropout is set and the model is not training",
            "zero_output_for_mask": "zero_output_for_mask=True is set where it is documented as unused",
        },
    ).as_field()
    options: Mapping[str, Any] = field(default_factory=dict)

    masking = _Derived(
        lambda case: "lengths" if case.lengths else "mask" if case.mask else "none",
        Choice(
            ("none", "lengths", "mask"),
            standard=("none", "lengths"),
            weights={"none": 4, "lengths": 4},
            meaning="how padding is given: `lengths` per row, or a `mask` of 0 and 1",
            write=rows.masking,
            at_work="padded",
            varies_by_call=True,
            words={
                "none": "the input has no lengths or mask",
                "lengths": "the input has lengths",
                "mask": "the input has a mask",
                ("lengths", "mask"): "the input has lengths or a mask",
                ("none", "lengths"): "the input has no mask other than lengths",
            },
            dialects={
                "onnx": {"lengths": "sequence_lens is given"},
                "keras": {"lengths": "the input has a mask"},
            },
        ),
    )
    short_rows = _Derived(
        rows.are_short,
        Choice(
            (False, True),
            standard=ANY,
            rules=(
                "short_rows needs masking != none",
                "short_rows and masking = lengths and not zero_lengths needs steps >= 2",
            ),
            weights=_SELDOM,
            meaning="no row fills all steps",
            write=rows.short_rows,
            follows_rows=True,
            varies_by_call=True,
            words={
                True: "every sequence in the batch is padded",
                False: "some sequence fills all steps",
            },
        ),
    )
    zero_lengths = _Derived(
        lambda case: 0 in (case.lengths or ()),
        Choice(
            (False, True),
            rules=(
                "zero_lengths needs masking = lengths",
                "zero_lengths and not short_rows needs batch >= 2",
            ),
            weights={False: 10},
            meaning="`lengths` holds a 0",
            write=rows.zero_lengths,
            follows_rows=True,
            varies_by_call=True,
            words={
                True: "a sequence has length 0",
                False: "no sequence has length 0",
            },
        ),
    )
    projection = _Derived(
        lambda case: bool(case.proj_size),
        Choice(
            (False, True),
            weights=_SELDOM,
            meaning="`proj_size` is above 0",
            write=lambda case, on: {"proj_size": int(on)},
            shapes=True,
            words={
                True: "proj_size is set",
                False: "proj_size is not set",
            },
        ),
    )
    dynamic_steps = _dynamic(
        "steps", "the number of steps", "time", "form = unrolled needs not dynamic_steps"
    )
    dynamic_batch = _dynamic("batch", "the batch size", "batch")
    from_batch_one = _Derived(
        rows.is_from_batch_one,
        Choice(
            (False, True),
            rules=("from_batch_one needs dynamic_batch",),
            weights={False: 4},
            meaning="the example has one row, and the calls have more",
            write=rows.from_batch_one,
            incidental=True,
            words={
                True: "the model is converted with batch size 1 and run with more",
                False: "the model is converted with a batch size above 1",
            },
        ),
    )


_STORED = {spec.name: spec.metadata["axis"] for spec in dataclasses.fields(Fields) if spec.metadata}
_DERIVED = {name: value.axis for name, value in vars(Fields).items() if isinstance(value, _Derived)}
AXES: dict[str, Axis] = {
    name: dataclasses.replace(axis, name=name) for name, axis in (_STORED | _DERIVED).items()
}
RULES = tuple(read_rules(AXES))
COUNTS = {name: axis for name, axis in AXES.items() if isinstance(axis, Count)}
SIZE_NAMES = tuple(name for name, axis in COUNTS.items() if not (axis.switch or axis.incidental))
ROOMY_SIZES = {name: axis.roomy for name, axis in COUNTS.items() if axis.roomy}
OF_THE_ROWS = (
    *rows.TRAITS,
    *(name for name, axis in AXES.items() if isinstance(axis, Choice) and axis.follows_rows),
)
SPELLINGS = tuple(name for name, axis in AXES.items() if isinstance(axis, Choice) and axis.spelling)
INCIDENTAL = tuple(name for name, axis in AXES.items() if axis.incidental)


def _guarded(rule: Rule) -> tuple[str | None, Any, Rule]:
    """With an axis and its default, if the rule holds for every case that has that value."""
    for condition in rule.when:
        axis = AXES.get(condition.axis)
        if isinstance(axis, Choice) and not condition.accepts(axis.default):
            return axis.name, axis.default, rule
    return None, None, rule


_GUARDED_RULES = tuple(map(_guarded, RULES))


def first_broken_rule(case: Fields) -> Rule | None:
    """Triage asks this of thousands of cases, in which most axes have their default."""
    for name, default, rule in _GUARDED_RULES:
        if (name is None or getattr(case, name) != default) and rule.broken_by(case):
            return rule
    return None


def axes_of(kind: type[Axis]) -> list[Axis]:
    return [axis for axis in AXES.values() if isinstance(axis, kind)]
