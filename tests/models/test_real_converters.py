"""Models in all three formats, on real converters."""

import onnx
import pytest

from difftest.backends.catalogue import BUILT_IN, starting_from
from difftest.case.sources import SOURCES
from tests.models import graphs
from tests.models.support import MODULES, compared, content_of, own_adapter, planted, shrunk
from tests.support import ROOT, difftest, difftest_json

pytestmark = [pytest.mark.converter, pytest.mark.slow]


@pytest.mark.filterwarnings("ignore")
def test_the_tagger_on_openvino_ends_as_the_lengths_bug(tmp_path):
    from benchmarks.tagger import save_tagger

    save_tagger(tmp_path)
    _, finding = shrunk("tagger.onnx", "-b", "onnx-to-openvino", cwd=tmp_path)
    assert finding["pattern"]["variant"] == "no-lengths"
    assert finding["case"] == {
        "steps": 2,
        "batch": 2,
        "lengths": [2, 1],
        "traced_at": {"steps": 2, "batch": 3},
    }

    assert difftest("export", cwd=tmp_path).returncode == 0
    weights = [
        onnx.numpy_helper.to_array(one).ravel()[:200]
        for one in onnx.load(tmp_path / "tagger.onnx").graph.initializer
    ]
    assert not graphs.holds_any(content_of(tmp_path / "reports", tmp_path / ".difftest"), weights)


def test_the_classifier_on_tvm_ends_as_the_known_bug_and_a_model_that_avoids_it_passes(tmp_path):
    arguments = "-b", "tvm-direct", "--baseline", ROOT / "difftest-baseline.toml"
    process, finding = shrunk(f"{MODULES}:classifier", *arguments, cwd=tmp_path)
    assert (finding["id"], finding["known"], process.returncode) == ("d10c0c39", True, 0)
    assert compared(f"{MODULES}:per_step", *arguments[:2], cwd=tmp_path)[0].returncode == 0


def test_a_module_with_nested_inputs_and_unseeded_weights(tmp_path):
    backends = "-b", "torchscript", "-b", "onnxruntime", "-b", "openvino", "-b", "onnx-to-tract"
    _, verdicts = compared(f"{MODULES}:streaming", *backends, "--carry", "output_1=state_0", cwd=tmp_path)
    assert [verdict["status"] for verdict in verdicts.values()] == ["passed"] * 3 + ["unsupported"]

    _, result = difftest_json("inspect", f"{MODULES}:streaming", cwd=tmp_path)
    assert [(one["name"], one["case"].get("cell"), one["case"]["steps"]) for one in result["layers"]] == [
        ("gru", "gru", 3),
        ("cell", None, 3),
    ]


def test_a_quantised_module_gets_a_verdict(tmp_path):
    assert compared(f"{MODULES}:quantised", "-b", "torchscript", cwd=tmp_path)[0].returncode == 0


def test_a_submodule_is_the_smallest_part_of_a_module(tmp_path):
    _, finding = shrunk(f"{MODULES}:streaming", *planted("tanh_for_softsign", file="modules"), cwd=tmp_path)
    assert finding["piece"]["graph"] == "Softsign()"
    assert difftest("replay", cwd=tmp_path).returncode == 1


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("broken", "modules.py:"),
        ("no_inputs", "Return the module and its inputs"),
        ("classifer", "Did you mean"),
    ],
)
def test_a_function_that_gives_no_model(tmp_path, function, cause):
    process = difftest("inspect", f"{MODULES}:{function}", cwd=tmp_path)
    assert process.returncode == 2 and cause in process.stderr.partition(f"{function}: ")[2]


def test_fuzzing_like_a_model_reaches_its_size(tmp_path):
    wrong = "model.case.hidden_size == 12 and model.case.batch > 3"
    adapter = own_adapter(tmp_path, f"drops_the_bias(model) if {wrong} else correct(model)")
    arguments = "--like", graphs.saved(graphs.detector(), tmp_path), *adapter, "--seed", 0
    process, result = difftest_json("run", *arguments, "--max-cases", 30, cwd=tmp_path)
    assert process.returncode == 1
    assert [finding["case"] for finding in result["findings"]] == [{"hidden_size": 12, "batch": 4}]


def test_each_built_in_backend_is_listed_under_its_source():
    for source in SOURCES:
        for name in starting_from(source):
            module, _, function = BUILT_IN[name].adapter.partition(":")
            text = (ROOT / f"{module.replace('.', '/')}.py").read_text().partition(f"def {function}(")[0]
            declared = text.rpartition("@difftest.backend(")[2]
            assert (f'source="{source}"' in declared) if source != "pytorch" else 'source="' not in declared
