"""The parts of `report.md` that differ for a finding with an attachment."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec

from difftest.case.conditions import phrase
from difftest.case.sources import PYTORCH
from difftest.export.markdown import escaped, fenced
from difftest.export.scripts.from_onnx import GRAPH_FILE
from difftest.export.words import Words, with_article
from difftest.findings.finding import Attachment, Finding
from difftest.judging.wording import listed
from difftest.runtime.attachments import NUMBERS_FLAG

_MOST_SHOWN_BYTES = 1000  # of a graph that the report also spells out


def attachment_parts(finding: Finding, attachment: Attachment, files: Mapping[str, bytes]) -> dict[str, str]:
    if attachment.graph:
        model = (
            f"No recurrent layer shows this by itself. The smallest failing subgraph is: {attachment.graph}."
        )
    else:
        words = Words(finding, attachment.source)
        layer = f"{with_article(words.layer())} ({words.shape(finding.case)})"
        model = f"The smallest model that fails is {layer}. Its case is {finding.case.to_json()}."
    parts = {
        "summary": "\n\n".join([f"{escaped(model)} {_files_text(attachment, files)}", *_graph_text(files)]),
        "when": escaped(f"It happens when {phrase(finding.trigger)}.") if finding.trigger else "",
        "model": "See the description.",
    }
    if attachment.graph and not finding.verdict.fault:
        parts["expected"] = "The outputs should match a trusted run of the same model, up to rounding."
    return parts


def _files_text(attachment: Attachment, files: Mapping[str, bytes]) -> str:
    private = attachment.private.replace("your", "the trained model's")
    if not files:
        return (
            f"**It needs {escaped(private or 'files')}, which this report leaves out, so the script cannot "
            f"run yet.** Their owner can add them with `difftest export {NUMBERS_FLAG}`."
        )
    sentences = [
        escaped(f"It needs {private}." if private else "Its numbers are generated."),
        f"Attached: {listed([f'`{name}`' for name in files])}.",
    ]
    if attachment.graph and attachment.source == PYTORCH:
        sentences.append("The module's code is not attached.")
    return " ".join(sentences)


def _graph_text(files: Mapping[str, bytes]) -> list[str]:
    if not (GRAPH_FILE in files and len(files[GRAPH_FILE]) <= _MOST_SHOWN_BYTES and find_spec("onnx")):
        return []
    import onnx

    return [fenced(onnx.printer.to_text(onnx.load_model_from_string(files[GRAPH_FILE])))]
