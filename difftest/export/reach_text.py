"""Who would meet a bug, as the paragraphs of a report."""

from __future__ import annotations

from difftest.case import Case
from difftest.case.calls import EXAMPLE
from difftest.case.sources import PYTORCH
from difftest.export.markdown import fenced
from difftest.export.reach import EXPORTER, HAND_BUILT, Reach
from difftest.judging.wording import listed
from difftest.network.keras_model import model_source
from difftest.network.pytorch import module_source
from difftest.network.terms import feeds

_CALLS = {
    "dynamo": "`torch.onnx.export`",
    "torchscript": "`torch.onnx.export(dynamo=False)`",
    "tf2onnx": 'Keras\'s `model.export(format="onnx")`',
}


def reach_paragraphs(reach: Reach, is_in_the_script: bool) -> list[str]:
    """A script that calls the framework or the exporter itself needs no word on that."""
    calls = listed([_CALLS[name] for name in reach.exporters], "or")
    if reach.by == HAND_BUILT:
        return [
            f"Only a hand-built graph is known to meet this. It did not show with what {calls} writes "
            "for the nearest model that the framework can express."
        ]
    if reach.by != EXPORTER or not reach.case or is_in_the_script:
        return []
    meets = (
        "the same cause, in one of the other ways in which it shows" if reach.is_another_way else "this too"
    )
    return [
        f"An ordinary export meets {meets}. It shows with the graph that {calls} writes for this model:",
        f"<details><summary>The model</summary>\n\n{fenced(_model(reach.case, reach.exporters[0]), 'python')}"
        "\n\n</details>",
    ]


def _model(case: Case, exporter: str) -> str:
    if exporter == "tf2onnx":
        return "\n".join(model_source(case))
    shapes = ", ".join(f"{name} {array.shape}" for name, array in feeds(PYTORCH, case, EXAMPLE).items())
    notes = [f"Exported with inputs of shapes {shapes}"]
    notes += [
        f"with a dynamic {axis} axis" for axis in ("steps", "batch") if getattr(case, f"dynamic_{axis}")
    ]
    notes += ["after torch.jit.script"] if case.options.get("scripted") else []
    return f"{module_source(case, drawn=True)}\n# {', '.join(notes)}."
