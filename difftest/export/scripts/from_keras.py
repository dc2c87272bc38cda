"""Scripts around a Keras model. A route is held against the plain model, and that against its equations."""

from __future__ import annotations

from difftest.case.calls import is_reset_before
from difftest.case.sources import KERAS
from difftest.export.scripts.program import Brief, Program, bound_dict, by_origin, copies
from difftest.export.scripts.route import Route
from difftest.network.keras_model import dense_source, model_source, model_weights
from difftest.network.terms import output_ports
from difftest.network.text import enclosed, indented

_INPUTS = "list(feeds.values())"


def model_lines(brief: Brief) -> list[str]:
    """They define `model`, with the weights of `brief`."""
    arrays = list(map(brief.array, model_weights(brief.case, brief.weights)))
    unroll = "True" if brief.options.get("unroll") else ""
    return model_source(brief.case, unroll, enclosed("model.set_weights([", arrays, "])"))


def around_model(route: Route, brief: Brief, has_layer: bool = True) -> Program | None:
    case, unroll, fault = brief.case, bool(brief.options.get("unroll")), brief.verdict.fault
    ports = output_ports(KERAS, case, brief.outputs)
    names = [f"actual[{index}]" for index in range(len(ports))]
    first, *later = (bound_dict("feeds", one) for one in brief.feeds(KERAS, copies(names)))
    later = [
        [*route.reset, *lines] if is_reset_before(case, which) else lines
        for which, lines in zip(brief.calls[1:], later, strict=True)
    ]
    program = route.after(KERAS, first if route.call else [], later)
    is_direct = route.call == [f"actual = model({_INPUTS})"]

    if is_direct and not has_layer:
        return None
    program.has_layer = has_layer

    def as_a_list(name: str) -> list[str]:
        """One output may come bare, and PyTorch's tensors keep their gradient."""
        outputs = name if ports[1:] else f"keras.tree.flatten({name})"
        if is_direct and brief.declaration.name == "keras-torch":
            outputs = f"[one.detach() for one in {outputs}]"
        return [] if outputs == name or (fault and not later) else [f"{name} = {outputs}"]

    program.call = route.call and [*route.call, *as_a_list("actual")]
    if brief.exact or (not fault and (case.stateful or (is_direct and not unroll))):
        program.conversion = [*model_lines(brief), *route.conversion]
        return brief.expecting(program, KERAS, names)
    built = model_source(case, "True" if unroll else "") if has_layer else dense_source(case)
    trusted = "model"
    program.oracle = "the Keras model, called directly"
    if is_direct and not fault:
        building = indented([*model_source(case, "unroll"), "return model"])
        built, trusted = ["def build(unroll):", *building, "", "model = build(True)"], "rolled"
        program.truth = ["rolled = build(False)", "rolled.set_weights(model.get_weights())"]
        program.oracle = "the same model with `unroll=False`"
    program.truth += [f"expected = {trusted}({_INPUTS})", *as_a_list("expected")]
    program.conversion = [*([] if fault else ["keras.utils.set_random_seed(0)"]), *built, *route.conversion]
    program.actual = by_origin(ports, names)
    program.expected = by_origin(ports, [name.replace("actual", "expected") for name in names])
    return program
