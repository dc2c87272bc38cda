"""A real compiler behind `--command`, with two errors and a segfault planted in its C."""

import shutil

from tests.programs.support import FILES, PYTHON
from tests.support import ROOT, difftest_json


def test_three_planted_faults_give_three_more_findings_each_with_its_stderr(tmp_path):
    shutil.copy(ROOT / "tests/episodes/planted_emx.py", tmp_path)

    def findings(word):
        flags = (
            "--command",
            f"{PYTHON} planted_emx.py {FILES} {word}",
            "--name",
            "emx",
            "--state",
            f"state{word}",
        )
        _, result = difftest_json("run", *flags, "--max-cases", 80, "--seed", 1, cwd=tmp_path)
        return {one["id"]: one["verdict"]["fault"] for one in result["findings"]}

    plain, planted = findings(""), findings("planted")
    assert plain.keys() <= planted.keys()
    assert sorted(
        planted[name]["message"].splitlines()[1].strip() for name in planted.keys() - plain.keys()
    ) == [
        "coupling the gates",
        "error: the scratch buffer is misaligned",
        "error: the scratch buffer is too small",
    ]
