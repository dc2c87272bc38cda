"""Each workaround keeps a graph's meaning, by the float64 reference."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import difftest
from difftest.network.rewrites import WORKAROUNDS
from difftest.strategies import cases
from difftest.worker.validity import check_graph
from tests.sources.test_rewrites import SUPPORTS
from tests.support import quick

pytestmark = pytest.mark.converter
# ONNX Runtime runs no graph without these.
NEEDED = ("transpose-layout", "write-hidden-size")
PLAIN = {"activations": "default", "clip": 0, "weights_as": "initializers", "weights_from": "initializers"}
WHERE_IT_APPLIES = {
    "fold-constants": {"weights_from": "slices", "weights_as": "initializers"},
    "uncouple-gates": {**PLAIN, "coupled_gates": True},
    "transpose-layout": {"layout": "batch_first"},
    "write-parameters": {"activations": "thresholded_relu", "activation_parameters": "omitted"},
    "split-directions": {"direction": "bidirectional"},
    "reverse-input": {"direction": "reverse"},
    "mask-padding": {**PLAIN, "masking": "lengths", "cell": ["lstm", "gru"]},
    "drop-defaults": {"written_defaults": "all"},
    "write-hidden-size": {"omits_hidden_size": True},
    "give-bias": {"bias": False},
    "give-states": {"initial_state": "none"},
    "name-outputs": {"returns": "state", "wiring": "plain", "head": "none", "front": "none"},
    "drop-empty-names": {"blank_names": True, "initial_state": "none"},
    "unroll": {"dynamic_steps": False},
}


def rewritten(model, names):
    from difftest.modelfiles.onnx_rewriting import Rewriter

    return Rewriter(model.onnx).applied([*NEEDED, *names])


def runtime_with(names):
    @difftest.backend(
        source="onnx",
        supports={**SUPPORTS, "form": ["fused"], "activation_parameters": ["usual", "varied", "omitted"]},
    )
    def runtime(model):
        from difftest.backends.onnx_to_onnxruntime import start_session

        # It takes an omitted alpha as 0.
        check_graph(graph := rewritten(model, [*names, "write-parameters"])[0].SerializeToString())
        return start_session(graph, optimize=False)

    return runtime


@pytest.mark.parametrize("examples", [5, pytest.param(150, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", WORKAROUNDS)
def test_one_workaround(name, examples):
    runtime = runtime_with([name])

    @quick(examples)
    @given(cases(runtime, **WHERE_IT_APPLIES.get(name, {})))
    def agrees(case):
        assume(name in rewritten(difftest.Model(case), [name])[1])
        difftest.assert_matches(runtime, case)

    agrees()


@pytest.mark.parametrize("examples", [15, pytest.param(600, marks=pytest.mark.slow)])
def test_several_together(examples):
    @quick(examples)
    @given(cases(runtime_with([])), st.sets(st.sampled_from(list(WORKAROUNDS)), min_size=3))
    def agrees(case, names):
        # In a branch, the size of computed weights is not known, and such a node is left as it is.
        assume(not (case.omits_hidden_size and case.wiring == "branch" and case.weights_from == "slices"))
        # ONNX allows two final states for an empty row. Two nodes may differ; the judge wants one.
        assume(case.initial_state == "none" or 0 not in (case.lengths or ()))
        difftest.assert_matches(runtime_with(names), case)

    agrees()


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_the_mask_keeps_given_states_in_both_directions(cell):
    sizes = {"steps": 5, "batch": 4, "hidden_size": 4, "layers": 2, "lengths": [2, 5, 1, 0]}
    case = difftest.Case(cell=cell, direction="bidirectional", initial_state="random", **sizes)
    graph, used = rewritten(difftest.Model(case), ["mask-padding"])
    assert used == ["mask-padding"]
    assert [node.input[4] for node in graph.graph.node if node.op_type == cell.upper()] == ["", ""]
    roomy = {name: range(1, 6) for name in ("steps", "batch", "hidden_size")}
    runtime = difftest.backend(source="onnx", supports=roomy | {"zero_lengths": [False, True]})(
        runtime_with(used).convert
    )
    difftest.assert_matches(runtime, case)
