"""The documents that say what a model should compute, and the points on which they say nothing."""

from __future__ import annotations

from difftest.case import Case
from difftest.case.rows import live_rows
from difftest.case.sources import KERAS, ONNX, PYTORCH
from difftest.export.words import Words
from difftest.findings.blame import owner_at_fault
from difftest.judging.wording import listed
from difftest.network.keras_model import LAYERS
from difftest.network.onnx_graph import OPERATORS
from difftest.network.readings import open_points

_ONNX = "https://onnx.ai/onnx/operators/"
_KERAS = "https://keras.io/api/layers/recurrent_layers/{}/".format
_PYTORCH = "https://docs.pytorch.org/docs/stable/generated/torch.nn.{}.html".format
_MASKING = "https://keras.io/guides/understanding_masking_and_padding/"


def documents(words: Words) -> str:
    case, links = words.finding.case, {}
    if words.dialect == ONNX:
        name = {"fused": OPERATORS.get(case.cell), "scan": "Scan", "onnx_loop": "Loop"}.get(case.form)
        links = (
            {f"ONNX's {name} operator": f"{_ONNX}onnx__{name}.html"} if name else {"ONNX's operators": _ONNX}
        )
    elif words.dialect == KERAS and words.has_layer:
        name = "RNN" if case.stacked_cells else LAYERS[case.cell]
        links = {f"keras.layers.{name}": _KERAS(name.lower().replace("simple", "simple_"))}
        links |= {"masking in Keras": _MASKING} if case.masking != "none" else {}
    elif words.dialect == PYTORCH and words.has_layer and case.form == "fused" and case.masking != "mask":
        name = OPERATORS[case.cell]
        links = {f"torch.nn.{name}": _PYTORCH(name)}
        packing = ("pack_padded_sequence", "pad_packed_sequence") if case.lengths else ()
        links |= {function: _PYTORCH(f"utils.rnn.{function}") for function in packing}
    if (owner := owner_at_fault(words.finding)) and owner.docs:
        links[owner.api] = owner.docs
    return (
        f"See the documentation of {listed([f'[{name}]({url})' for name, url in links.items()])}."
        if links
        else ""
    )


def has_open_padding(case: Case, dialect: str) -> bool:
    """ONNX does not say what Y holds past `sequence_lens`."""
    return dialect == ONNX and case.form == "fused" and not all(map(all, live_rows(case)))


def silences(words: Words) -> list[str]:
    finding, notes = words.finding, []
    if finding.verdict.fault:
        return []
    if has_open_padding(finding.case, words.dialect) and "y" in finding.verdict.outputs:
        rests_on_it = finding.verdict.outputs == ("y",)
        notes.append(
            "The specification does not say what Y holds past `sequence_lens`"
            + (
                ". The script expects zeros there, as ONNX Runtime gives."
                if rests_on_it
                else ", so the script checks only the final states."
            )
        )
    if words.dialect in (ONNX, KERAS) and (points := open_points(finding.case)):
        notes.append(f"It does not say whether {listed(points, 'or whether')}. The script accepts either.")
    return notes
