"""The source of an adapter whose faults are switched on by a file, as a fix or a new bug would be."""

ADAPTER = """
import os
import signal
from pathlib import Path

import difftest
from difftest.network.reference import Reference

HERE = Path(__file__).parent


@difftest.backend(name="toy", supports={"steps": range(1, 6), "layers": range(1, 4)}, forkable=True)
def toy(model):
    case, faults = model.case, (HERE / "faults.txt").read_text().split()
    with (HERE / "calls.txt").open("a") as calls:
        print(case.to_json(), file=calls)
    if "decline" in faults:
        raise difftest.Unsupported("not today")
    if "no_stacks" in faults and case.layers >= 2:
        raise difftest.Unsupported("it takes one layer")
    if "one_step" in faults and case.steps >= 2:
        raise difftest.Unsupported("it takes one step")
    if "no_bias_first" in faults and not case.bias and case.layout == "batch_first":
        raise difftest.Unsupported("it transposes the bias")
    if "segfault" in faults and not case.bias:
        os.kill(os.getpid(), signal.SIGSEGV)
    if "raise" in faults and case.layout == "batch_first":
        raise KeyError("no such layout")

    def run(**inputs):
        outputs = Reference(case, model.weights)(inputs)
        if "reverse" in faults and case.direction == "bidirectional":
            outputs["h_n"] = outputs["h_n"][::-1]
        if "garbled" in faults and case.direction == "bidirectional" and not case.bias:
            outputs["y"] = outputs["y"] + 1
        if "deep" in faults and case.layers >= 2:
            outputs["c_n"] = outputs["c_n"] + 0.5
        return tuple(array.astype(case.dtype) for array in outputs.values())

    return run
"""


def plant(folder, *faults):
    (folder / "faults.txt").write_text(" ".join(faults))
    (folder / "calls.txt").write_text("")
