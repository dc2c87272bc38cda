import pytest

from tests.support import difftest_json

# The decorator is on line 2 of each adapter, and its body on line 4.
MISTAKES = {
    "admits-nothing": ("supports={'cell': 'gru', 'projection': True}", "model", "pass", 2, "Allow that too"),
    "misspelt-axis": ("supports={'num_layers': 1}", "model", "pass", 2, "Use layers"),
    "declines-all": ("", "model", "raise difftest.Unsupported('no')", 2, "declined every case: no. Narrow"),
    "no-parameter": ("", "", "pass", 2, "exactly one parameter"),
    "missing-module": ("", "model", "import no_such_converter", 4, "Install it"),
    "missing-name": ("", "model", "from numpy import convert", 4, "has an import that fails"),
    "misspelt-model": ("", "model", "model.wieghts", 4, "Did you mean 'weights'"),
    "misspelt-case": ("", "model", "model.case.layer", 4, "Did you mean 'layers'"),
    "returns-nothing": ("", "model", "pass", 2, "Return a function"),
    "returns-a-dict": ("", "model", "return lambda **inputs: inputs", 2, "flat tuple of arrays"),
}


@pytest.mark.parametrize(("keywords", "parameter", "body", "line", "remedy"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_told_briefly_at_its_line_and_is_no_finding(
    tmp_path, keywords, parameter, body, line, remedy
):
    source = f"import difftest\n@difftest.backend({keywords})\ndef mine({parameter}):\n    {body}\n"
    (tmp_path / "adapter.py").write_text(source)
    process, result = difftest_json("run", "-b", "adapter.py:mine", "--max-cases", 2, cwd=tmp_path)
    assert (process.returncode, result["findings"]) == (2, [])
    assert f"adapter.py:{line}: " in process.stderr and remedy in process.stderr
    assert len(process.stderr.splitlines()) <= 2


def test_the_same_errors_inside_a_converter_are_findings(tmp_path):
    (tmp_path / "converter.py").write_text("def convert():\n    from numpy import removed\n")
    (tmp_path / "adapter.py").write_text("import converter\ndef mine(model):\n    converter.convert()\n")
    (tmp_path / "case.json").write_text("{}")
    process, result = difftest_json("check", "case.json", "-b", "adapter.py:mine", cwd=tmp_path)
    assert (process.returncode, result["fault"]["location"]) == (1, "converter.py:2")
