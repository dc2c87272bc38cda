"""Findings that need a piece of a user's model, as commit 03fb3ab stored and exported them.

Never edit `pieces/`. That release took the function's name and weights in `GRAPH` for public.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.models.support import content_of
from tests.support import difftest, difftest_json

pytestmark = pytest.mark.converter
GRAPH, NUMBERS = "1d2ff3b3", "4f4160d0"
BACKENDS = {GRAPH: "converter.py:minds_functions", NUMBERS: "converter.py:minds_one_weight"}
PRIVATE = b"SECRET", np.float32(27.318).tobytes(), np.float32(3.7182817).tobytes()


@pytest.fixture
def project(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "pieces", tmp_path / "project"))


def replayed(project, subject, identifier):
    return difftest("replay", subject, "--state", "state", "-b", BACKENDS[identifier], cwd=project).returncode


def test_their_reports_replay(project):
    for identifier in BACKENDS:
        (report,) = (project / "reports").glob(f"*-{identifier}")
        assert replayed(project, report, identifier) == 1


def test_a_run_moves_their_files_out_of_the_state_folder_and_they_are_still_found(project, private_root):
    assert replayed(project, GRAPH, GRAPH) == 1
    arguments = "--state", "state", "-b", BACKENDS[NUMBERS], "--max-cases", 1
    _, result = difftest_json("run", *arguments, cwd=project)

    assert [(one["id"], one["status"]) for one in result["findings"]] == [(NUMBERS, "still failing")]
    assert not list((project / "state").rglob("*.npz")) and not list((project / "state").rglob("*.onnx"))
    assert list(private_root.glob(f"*/{GRAPH}/model.onnx"))
    assert replayed(project, GRAPH, GRAPH) == 1


def test_a_graph_that_passed_for_public_is_exported_only_if_asked(project):
    arguments = "export", GRAPH, "--state", "state", "--out", "again"
    assert "--include-numbers" in difftest(*arguments, cwd=project).stdout
    assert not any(mark in content_of(project / "again") for mark in PRIVATE)
    difftest(*arguments, "--include-numbers", cwd=project)
    assert PRIVATE[1] in content_of(project / "again")
