"""`difftest.model_suite`."""

import pytest

from tests.models import graphs
from tests.support import ROOT, difftest

pytest_plugins = ["pytester"]
pytestmark = pytest.mark.converter


def test_each_backend_gets_a_test_against_the_record(project):
    (folder := project.path / "tests").mkdir()
    model = graphs.saved(graphs.detector(), folder)
    assert difftest("compare", model, "--record", "expected.npz", cwd=folder).returncode == 0
    names = "correct", "drops_the_bias", "lacks_softsign"
    backends = [f"{ROOT}/tests/models/planted.py:{name}" for name in names]
    project.write(
        "tests/test_toy.py",
        "import difftest\n"
        f"test_toy = difftest.model_suite({model!r}, expected='expected.npz', backends={backends})\n"
        "test_missing = difftest.model_suite('missing.onnx')\n",
    )
    run = project.pytest()
    assert list(run.outcomes.values()) == ["passed", "failed", "failed", "failed"], run.text
    _, wrong, refused, missing = run.messages.values()
    assert (
        "wrong values in scores" in wrong
        and "no kernel for Softsign" in refused
        and "There is no file" in missing
    )


@pytest.mark.slow
def test_of_backends_that_nobody_named_one_that_refuses_is_skipped(project):
    model = graphs.saved(graphs.encoder(), project.path)
    project.write("test_toy.py", f"import difftest\ntest_toy = difftest.model_suite({model!r})\n")
    outcomes = project.pytest().outcomes
    assert (outcomes["onnx-to-onnxruntime"], outcomes["onnx-to-tract"]) == ("passed", "skipped")
