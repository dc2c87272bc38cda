"""`./dev fuzz`: a first run on a few converters, as if no bug were known."""

import os
import sys
from pathlib import Path

from difftest.campaign.result import CLEAN, FOUND
from difftest.cli import main as difftest

# None of them compiles anything before its first case. `dev` installs only what they need.
FEW = ("onnx-to-onnxruntime", "onnx-to-reference", "tvm-direct", "returnn-subnet")
CASES = 40  # a time limit would give the quickest backend most of the cases, and cut reductions short
_NEXT = """
What to do next, after `. {activate}`:
  difftest replay ID     runs one finding again
  difftest export ID     writes its issue, with a script that needs nothing of difftest
  difftest run           fuzzes every installed backend for bugs that difftest-baseline.toml does not list
  ./dev fuzz -b NAME     installs the others, and fuzzes one of `difftest backends` or your own"""


def with_defaults(arguments: list[str]) -> list[str]:
    def has(*flags: str) -> bool:
        return any(word.startswith(flags) for word in arguments)

    if has("-b", "--backend", "--command", "--like"):
        return arguments
    limit = [] if has("--max-cases", "--max-time") else [f"--max-cases={CASES}"]
    return [*(f"--backend={name}" for name in FEW), *limit, *arguments]


def main(arguments: list[str]) -> None:
    try:
        difftest(["run", "--baseline", os.devnull, *with_defaults(arguments)], prog_name="difftest")
    except SystemExit as end:
        if end.code in (CLEAN, FOUND):
            print(_NEXT.format(activate=os.path.relpath(Path(sys.prefix, "bin", "activate"))))
        raise


if __name__ == "__main__":
    main(sys.argv[1:])
