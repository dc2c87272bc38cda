"""The two real converters of examples/, each with the bugs that its README names."""

import shutil
import subprocess

import pytest

from tests.programs.support import FILES, PYTHON, checked
from tests.support import ROOT, difftest_json

EXAMPLES = ROOT / "examples"


def triggers(result):
    """The axes that each finding needs."""
    return sorted(sorted(condition[0] for condition in one["trigger"]) for one in result["findings"])


def test_each_adapter_is_short():
    paths = [*EXAMPLES.glob("emx-onnx-cgen/*.py"), *EXAMPLES.glob("tfjs/*.py")]
    lengths = [len(path.read_text().splitlines()) for path in paths]
    assert len(lengths) == 3 and max(lengths) <= 25


@pytest.mark.slow
def test_emx_has_two_silent_bugs_and_refuses_a_gru_with_a_direction(tmp_path):
    adapter = f"{EXAMPLES}/emx-onnx-cgen/adapter.py:emx"
    _, result = difftest_json("run", "-b", adapter, "--max-cases", 200, "--seed", 1, cwd=tmp_path)
    assert triggers(result) == [["clip", "peepholes"], ["direction", "steps"]]
    assert any("GRU direction" in one["reason"] for one in result["backends"]["emx"]["refusals"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "status"),
    [
        ({"hidden_size": 128}, "passed"),
        ({"direction": "reverse", "steps": 2}, "failed"),
        ({"cell": "gru", "direction": "reverse"}, "unsupported"),
    ],
)
def test_emx_as_a_command(tmp_path, case, status):
    shutil.copy(EXAMPLES / "emx-onnx-cgen/run_emx.py", tmp_path)
    assert checked(tmp_path, f"{PYTHON} run_emx.py {FILES}", case=case)[1]["status"] == status


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="Install Node.")
def test_tfjs_has_three_bugs(tmp_path):
    shutil.copytree(EXAMPLES / "tfjs", tmp_path, dirs_exist_ok=True)
    subprocess.run(
        ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=tmp_path, check=True
    )
    _, result = difftest_json("run", "-b", "adapter.py:tfjs", "--max-cases", 150, "--seed", 1, cwd=tmp_path)
    assert triggers(result) == [
        ["activations"],
        ["initial_state", "masking", "returns"],
        ["returns", "stateful"],
    ]
