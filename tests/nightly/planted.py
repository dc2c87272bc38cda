"""Backends with planted faults. `converter.json`, beside a copy of this file, says what is installed."""

import json
import os
import sys
import time
from pathlib import Path

import planted_library

import difftest
from difftest.network.reference import Reference

INSTALLED = json.loads(Path(__file__).with_name("converter.json").read_text())
FAULTS = INSTALLED["faults"]
HERE = Path(__file__).parent
SMALL = {"layers": range(1, 4), "steps": range(1, 7), "hidden_size": range(1, 7), "batch": range(1, 4)}
NASTY = (
    '</pre></script><script>document.title="taken"</script><img src=x onerror="document.title=1">'
    " ]]> ``` | [link](x) \x1b[2J\x00 [bold]{{7*7}}"
)
planted_library.__version__ = INSTALLED["version"]
with (HERE / "workers.txt").open("a") as pids:
    print(os.getpid(), file=pids)


def convert(model):
    case = model.case
    while "hangs" in FAULTS or (HERE / "stall").exists():
        _stall()
    while "stalls_in_reduction" in FAULTS and case.layers == 1 and (HERE / "failed").exists():
        _stall()
    if "raises" in FAULTS and not case.bias:
        print(NASTY, file=sys.stderr)
        raise ValueError(NASTY)

    def run(**inputs):
        y, h, c = (array.astype("float32") for array in Reference(case, model.weights)(inputs).values())
        if "top_cell" in FAULTS and case.layers >= 2:
            (HERE / "failed").touch()
            c[-1] += 0.25
        if "wide" in FAULTS and case.direction == "bidirectional" and case.steps >= 2:
            h[1] *= -1
        if "two_ways" in FAULTS and case.steps * case.batch >= 6:
            y += 0.5
        if "always" in FAULTS:
            c += 0.5
        return y, h, c

    return run


def _stall():
    (HERE / "stalled").touch()
    time.sleep(0.2)


toy = difftest.backend(name="toy", supports=SMALL, forkable=not (HERE / "unforked").exists())(convert)
for _number in range(7):
    globals()[f"copy{_number}"] = difftest.backend(name=f"copy{_number}", supports=SMALL)(convert)
