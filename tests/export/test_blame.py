"""A report goes to whoever made the first wrong thing."""

import dataclasses
import json
import re

import pytest

from difftest.export.blame import blame_of
from difftest.export.causes import causes_of
from difftest.export.folder import read_findings
from difftest.findings.finding import Finding
from tests.support import ROOT, difftest_json, started


def found(folder, backend, **fields):
    (folder / "start.json").write_text(json.dumps(fields))
    _, result = difftest_json("shrink", "start.json", "-b", backend, cwd=folder)
    return Finding.from_dict(result["findings"][0])


@pytest.mark.converter
@pytest.mark.parametrize(
    ("name", "stage", "evidence"),
    [
        ("wrong_graph", "my exporter", "The exported graph is wrong"),
        ("invalid_graph", "my exporter", "it breaks ONNX's specification"),
        ("wrong_runtime", "wrong-runtime", "give the expected values for the same graph"),
        ("dying_runtime", "my runtime", "give the expected values for the same graph"),
        ("rearranging", "rearranging", "the exporter may be at fault"),
    ],
)
def test_the_stage_of_a_users_route(tmp_path, name, stage, evidence):
    backend = f"{ROOT}/tests/export/staged.py:{name}"
    finding = found(tmp_path, backend, bias=False)
    with started(backend) as runner:
        blame = blame_of(finding, runner)
    assert (blame.project, blame.stage) == (finding.backend, stage) and evidence in blame.evidence


@pytest.mark.slow
@pytest.mark.converter
def test_an_exporters_bug_gets_one_report_however_many_runtimes_show_it(tmp_path):
    findings = [
        found(tmp_path, name, lengths=[1], returns="state") for name in ("onnx-reference", "onnxruntime")
    ]
    assert {(finding.blame.project, finding.verdict.stage) for finding in findings} == {
        ("PyTorch", "convert")
    }
    _, result = difftest_json("export", cwd=tmp_path)
    assert {report["id"] for report in result["reports"]} == {finding.id for finding in findings}
    (folder,) = (tmp_path / "reports").iterdir()
    text = (folder / "report.md").read_text()
    assert "**Deprecated route**" in text and "### Versions" in text
    assert "onnxruntime" not in (folder / "repro.py").read_text()


def test_the_published_findings_are_joined_only_where_they_share_a_cause():
    """Without the baseline's word, a cause may stay in pieces; but two causes never become one."""
    reports = [read_findings(path) for path in ROOT.glob("reports/*/finding.json")]
    published = [{finding.id for finding in report} for report in reports]
    causes = causes_of([finding for report in reports for finding in report], [])
    joined = [{finding.id for finding in cause.findings} for cause in causes]
    assert all(any(group <= report for report in published) for group in joined)
    assert {"3c39e161", "4ae903d5", "3c225c16"} in joined
    assert any({"dc27b6da", "1a8a5764"} <= group for group in joined)
    projects = {finding.id: cause.lead.blame.project for cause in causes for finding in cause.findings}
    assert (projects["3c39e161"], projects["2d79409f"]) == ("PyTorch", "ONNX Script")


def test_findings_of_two_projects_are_never_joined_unasked():
    first, second, *_ = read_findings(ROOT / "reports/onnxruntime-3c39e161")
    elsewhere = dataclasses.replace(second, blame=dataclasses.replace(second.blame, project="ONNX"))
    assert [len(causes_of([first, other], [])) for other in (second, elsewhere)] == [1, 2]


@pytest.mark.parametrize("path", sorted(ROOT.glob("reports/*/report.md")), ids=lambda path: path.parent.name)
def test_a_published_traceback_and_error_belong_to_the_script_as_shown(path):
    text = path.read_text()
    script = re.search(r"```python\n(import .*?)```", text, re.DOTALL)[1].splitlines()
    assert len(text.partition("\n")[0].replace("\\", "")) <= len("# ") + 100 and "difftest/" not in text
    for number, line in re.findall(r'File "repro.py", line (\d+), in .*\n(.*)', text):
        assert script[int(number) - 1].strip() == line.strip()
    log = (path.parent / "log.txt").read_text()
    for message in re.findall(r"```text\n(?!Traceback)\w+: (.+)", text):
        assert all(piece in log for piece in re.split(r" \[\.\.\.\] |\(\.\.\.\)", message))
    for file, number in re.findall(r"^  at (\S+):(\d+), in ", text, re.MULTILINE):
        assert f'{file}", line {number},' in log


@pytest.mark.converter
def test_a_crash_in_a_listed_route_is_blamed_on_its_project_when_it_is_found(tmp_path):
    assert found(tmp_path, "onnx-to-mnn", initial_state="zeros", given_states="c").blame.project == "MNN"
