import pytest

from difftest import Case, DifftestError
from tests.backends.expectations import (
    DECODER,
    DYNAMIC_BATCH,
    DYNAMIC_SHAPE,
    LAYERNORM,
    MASKED,
    PACKED,
    PROJECTED,
    STACKED,
    UNBATCHED,
    assert_outcomes,
    changed,
)
from tests.support import verdicts

pytestmark = pytest.mark.converter

ANY_ROUTE = dict.fromkeys(
    [STACKED, MASKED, PROJECTED, LAYERNORM, DECODER, DYNAMIC_BATCH, changed(UNBATCHED, dtype="float64")],
    "passed",
)


def test_eager():
    assert_outcomes("torch", {**ANY_ROUTE, PACKED: "passed"})


@pytest.mark.slow
def test_torchscript():
    dynamic_loop = changed(DYNAMIC_SHAPE, form="loop")
    assert_outcomes(
        "torchscript",
        {
            **ANY_ROUTE,
            PACKED: "passed",
            DYNAMIC_SHAPE: "passed",
            dynamic_loop: "unsupported",
            changed(dynamic_loop, options={"scripted": True}): "passed",
            changed(PACKED, options={"scripted": True}): "passed",
        },
    )


@pytest.mark.slow
def test_export():
    assert_outcomes(
        "torch-export",
        {
            **ANY_ROUTE,
            Case(lengths=[1], initial_state="zeros"): "unsupported",
            # Converter bug: without an initial state, packed input is not refused cleanly.
            Case(lengths=[1]): "TypeError at convert",
        },
    )


@pytest.mark.slow
def test_a_pytorch_without_torchscript_gives_an_error_and_no_finding(tmp_path):
    (tmp_path / "adapter.py").write_text(
        "import torch\ndel torch.jit.script\nfrom difftest.backends.pytorch import torchscript\n"
    )
    with pytest.raises(DifftestError, match=r"has no TorchScript\. Run: pip install"):
        verdicts(f"{tmp_path}/adapter.py:torchscript", [Case()])
