"""`./dev fuzz`: a first run on a few converters, as if no bug were known."""

import os
import sys
from pathlib import Path

from difftest.campaign.result import CLEAN, FOUND
from difftest.cli import main as difftest

# None of them compiles anything before its first case, and two cores can keep them all busy.
FEW = ("onnx-to-onnxruntime", "onnx-reference", "tvm-direct", "returnn-subnet")
NEXT = """
What to do next{activation}
  difftest replay ID      runs one finding again
  difftest export ID      writes its issue, with a script that needs nothing of difftest
  difftest run            fuzzes every installed backend, and leaves out the bugs in difftest-baseline.toml
  ./dev fuzz -b NAME      fuzzes one that `difftest backends` lists, or your own: see docs/guide.md"""


def main(arguments: list[str]) -> None:
    is_chosen = any(word.startswith(("-b", "--backend")) for word in arguments)
    backends = [] if is_chosen else [f"--backend={name}" for name in FEW]
    try:
        difftest(["run", "--baseline", os.devnull, *backends, *arguments], prog_name="difftest")
    except SystemExit as end:
        if end.code in (CLEAN, FOUND):
            activation = os.path.relpath(Path(sys.prefix, "bin", "activate"))
            print(NEXT.format(activation=f", after `. {activation}`:"))
        raise


if __name__ == "__main__":
    main(sys.argv[1:])
