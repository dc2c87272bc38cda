import json
import shlex
import shutil
import sys
from pathlib import Path

from tests.support import difftest_json

PYTHON = shlex.quote(sys.executable)
FILES = "{model} {inputs} {outputs}"
CLIPPED = {"clip": 0.5, "steps": 2}


def command(folder, *faults):
    """That of runtime.py, named from `folder`."""
    shutil.copy(Path(__file__).with_name("runtime.py"), folder)
    return " ".join([PYTHON, "runtime.py", FILES, *faults])


def checked(folder, text, *flags, case=CLIPPED):
    (folder / "case.json").write_text(json.dumps(case))
    return difftest_json("check", "case.json", "--command", text, *flags, cwd=folder)
