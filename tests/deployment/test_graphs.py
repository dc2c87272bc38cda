"""The graph around the layer, as each source builds it, against the reference."""

from dataclasses import replace

import pytest

from difftest import Case
from difftest.case import describe
from difftest.case.sources import SOURCES
from difftest.case.space import Space, expressible
from difftest.network.onnx_graph import build_onnx
from tests.support import started

BASE = Case(steps=3, batch=2, input_size=2, hidden_size=2, initial_state="random")
DEEP = replace(
    BASE, layers=2, direction="bidirectional", traced_at={"steps": 4, "batch": 3}, later_calls="varied"
)
GRAPHS = [
    replace(BASE, front="embedding", head="last_step", direction="reverse"),
    replace(BASE, front="convolution", wiring="residual", lengths=[3, 1], later_calls="streamed", calls=3),
    replace(DEEP, wiring="residual", head="per_step", cell="gru"),
    replace(DEEP, wiring="shared", front="convolution", lengths=[2, 3]),
    replace(DEEP, head="final_states", returns="sequence"),
    replace(DEEP, head="final_states", wiring="branch", front="embedding"),
    replace(BASE, wiring="branch"),
]


@pytest.mark.converter
@pytest.mark.parametrize(
    ("backend", "layouts"),
    [
        ("torch", ["time_major", "batch_first"]),
        ("onnx-to-onnxruntime", ["time_major"]),
        ("keras", ["batch_first"]),
    ],
)
def test_each_source_builds_what_the_reference_computes(backend, layouts):
    with started(backend) as runner:
        possible = filter(expressible(runner.declaration.source).admits, GRAPHS)
        verdicts = {
            case: runner.verdict(case)
            for case in (replace(one, layout=way) for one in possible for way in layouts)
        }
    assert len(verdicts) >= 5
    assert not {describe(case): verdict for case, verdict in verdicts.items() if not verdict.passed}


@pytest.mark.converter
@pytest.mark.parametrize("layout", ["time_major", "batch_first"])
def test_the_onnx_graphs_are_valid_with_the_shapes_that_they_declare(layout):
    import onnx

    for case in GRAPHS:
        onnx.checker.check_model(build_onnx(replace(case, layout=layout)), full_check=True)


@pytest.mark.parametrize("source", SOURCES)
def test_no_graph_and_no_half_precision_come_unasked(source):
    standard = Space.supporting({}, source=source)
    assert not any(map(standard.admits, [*GRAPHS, Case(precision="float16")]))
    assert standard.admits(Case(frames="loud", weight_spread="trained", calls=9, hidden_size=1024))


# What public reports of PyTorch and TensorFlow describe: docs/deployment.md has their links.
PUBLIC_REPORTS = [
    ("pytorch", Case(batch=2, head="final_states")),
    ("pytorch", Case(steps=3, traced_at={"steps": 2, "batch": 1}, head="per_step")),
    ("keras", Case(batch=2, traced_at={"steps": 1, "batch": 1})),
    ("keras", Case(steps=2, calls=3)),
]


@pytest.mark.parametrize(("source", "case"), PUBLIC_REPORTS)
def test_a_public_report_can_be_written_as_a_case(source, case):
    assert expressible(source).admits(case) and Case.from_json(case.to_json()) == case
