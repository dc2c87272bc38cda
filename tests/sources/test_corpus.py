import itertools
import json
import unittest

import pytest

from difftest import Case
from difftest.case.axes import INCIDENTAL
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from tests.support import difftest, everything_in

pytestmark = pytest.mark.converter


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    process = difftest("corpus", "--out", "corpus", cwd=folder)
    assert process.returncode == 0, process.stderr
    return folder / "corpus"


def cases_in(folder):
    return [Case.from_json(path.read_text()) for path in folder.glob("*/case.json")]


def pairs_of(some):
    """Of the model's features: a folder of the corpus holds one call on plain data."""
    names = [name for name in everything_in("onnx") if name not in INCIDENTAL]
    features = ([*((name, getattr(case, name)) for name in names), case.layers > 1] for case in some)
    return {pair for own in features for pair in itertools.combinations(own, 2)}


def test_it_is_small_and_holds_every_pair_that_fuzzing_draws(corpus):
    own, drawn = cases_in(corpus), sample(cases(source="onnx"), 0, 600)
    assert len(own) == len(json.loads((corpus / "corpus.json").read_text())) <= 150
    assert not pairs_of(drawn) - pairs_of(own)
    time_major = ([case for case in some if case.layout == "time_major"] for some in (drawn, own))
    assert not set.difference(*map(pairs_of, time_major))


def test_it_passes_onnxs_own_runner_on_onnx_runtime_less_what_that_refuses(corpus, monkeypatch):
    import onnxruntime.backend
    from onnx.backend.test import loader, runner

    def load(kind):
        return loader.load_model_tests(str(corpus.parent), corpus.name) if kind == "simple" else []

    monkeypatch.setattr(runner, "load_model_tests", load)
    result = unittest.TestResult()
    runner.Runner(onnxruntime.backend).exclude("_cuda").test_suite.run(result)
    refused = sum(case.layout == "batch_first" for case in cases_in(corpus))
    assert not result.failures and all("layout == 1" in text for _, text in result.errors)
    assert len(result.errors) == refused < len(cases_in(corpus)) / 4
    assert result.testsRun - len(result.skipped) == len(cases_in(corpus))


def test_no_case_has_a_tolerance_that_would_pass_anything(corpus):
    assert max(json.loads(path.read_text())["atol"] for path in corpus.glob("*/data.json")) <= 1e-4


def test_a_case_that_rests_on_one_reading_says_so(corpus):
    marked = [Case.from_json(path.read_text()) for path in corpus.glob("*_ambiguous/case.json")]
    assert any(case.coupled_gates for case in marked)
    assert all(case.coupled_gates or case.clip or case.zero_lengths for case in marked)


def test_where_chooses_an_axiss_values(tmp_path):
    where = "cell = gru and activations = elu and activation_parameters = omitted and clip = 0"
    assert difftest("corpus", "--out", "out", "--where", where, cwd=tmp_path).returncode == 0
    assert {(case.cell, case.activation_parameters) for case in cases_in(tmp_path / "out")} == {
        ("gru", "omitted")
    }
    for where, remedy in {"steps = 9": "fixed sizes", "merge = sum": "merge"}.items():
        process = difftest("corpus", "--out", "other", "--where", where, cwd=tmp_path)
        assert process.returncode == 2 and remedy in process.stderr and not (tmp_path / "other").exists()
