"""A user's ONNX model. The coordinator cuts its graph, and workers run the cuts."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from difftest.case import Case
from difftest.case.hashed import Arrays
from difftest.case.sources import ONNX
from difftest.inquiry.halving import boundary, fewest
from difftest.inquiry.original import Fails, Original, Part, Probes, first_case
from difftest.inquiry.subgraph import minimized, operators_of
from difftest.inquiry.trusted import Refused, Trusted
from difftest.modelfiles import onnx_cuts as cuts
from difftest.modelfiles.onnx_file import inputs_of, nodes_in, read_onnx, tensors_in
from difftest.modelfiles.onnx_layers import is_recurrent, layers_of
from difftest.modelfiles.sample import Layer, Sample

_MOST_CUTS = 60  # in which single nodes are left out


class OnnxOriginal(Original):
    def __init__(self, model: Any, trusted: Trusted, scratch: Path) -> None:
        super().__init__(Sample(ONNX, ""), trusted, scratch)
        self.inputs, self.whole = inputs_of(model), self._sample(model, ())
        self._model, self._plain = model, cuts.without_functions(model)
        self.half = "float16" * any(one.data_type == onnx.TensorProto.FLOAT16 for one in tensors_in(model))

    def _sample(self, model: Any, calls: Sequence[Arrays], case: Case | None = None) -> Sample:
        Path(path := f"{self._new_path()}.onnx").write_bytes(model.SerializeToString())
        outputs = tuple(value.name for value in model.graph.output)
        return Sample(ONNX, path, outputs, tuple(calls), case=case or Case())

    def _fails(self, model: Any, calls: Sequence[Arrays], case: Case, fails: Fails) -> bool:
        sample = self._sample(model, calls, case)
        try:
            return bool(sample.outputs) and fails(sample)
        finally:
            Path(sample.path).unlink()  # there may be hundreds, each as large as the model

    def _values(self, model: Any, calls: Sequence[Arrays], names: Iterable[str]) -> list[Arrays]:
        """For each call, its inputs and the trusted values of `names`."""
        sample = self._sample(
            cuts.showing(model, (name for name in names if name and name not in calls[0])), calls
        )
        results = self.trusted.results(sample) if sample.outputs else [()] * len(calls)
        Path(sample.path).unlink()
        pairs = zip(calls, results, strict=True)
        return [inputs | dict(zip(sample.outputs, outputs, strict=True)) for inputs, outputs in pairs]

    def _flattened(self, inputs: Arrays) -> Any:
        """With the branches that these inputs take, as far as they can be taken out."""
        model = self._plain
        with contextlib.suppress(Refused):
            while conditions := [node.input[0] for node in model.graph.node if node.op_type == "If"]:
                flat = cuts.with_branches_taken(model, self._values(model, [inputs], conditions)[0])
                self._values(flat, [inputs], self.whole.outputs)  # two branches may use one name
                model = flat
        return model

    def layers(self, sample: Sample) -> list[Layer]:
        values: Arrays = {}
        if sample.calls and any(map(is_recurrent, nodes_in(self._plain.graph))):
            flat = self._flattened(sample.calls[-1])
            names = (name for node in flat.graph.node if is_recurrent(node) for name in node.input)
            (values,) = self._values(flat, sample.calls[-1:], names)
        return layers_of(self._plain, values)

    def culprit(self, sample: Sample, probes: Probes) -> Part | None:
        layers = self.layers(sample)
        flat = self._flattened(sample.calls[-1])
        for model in [flat] if flat is self._plain else [flat, self._plain]:
            with contextlib.suppress(Refused):
                names = (name for node in model.graph.node for name in node.output)
                dissection = cuts.Dissection(model, self._values(model, sample.calls, names))
                if part := self._smallest_cut(dissection, layers, probes):
                    return part
        return None

    def _smallest_cut(self, dissection: cuts.Dissection, layers: list[Layer], probes: Probes) -> Part | None:
        def layers_in(model: Any) -> list[Layer]:
            names = set(map(cuts.label, nodes_in(model.graph)))
            return [layer for layer in layers if layer.name in names]

        def cut_fails(places: Sequence[int], folded: bool = False) -> bool:
            model, calls = dissection.cut(places, folded)
            return self._fails(model, calls, first_case(layers_in(model)), probes.fails)

        def sample_of(places: Sequence[int]) -> Sample:
            model, calls = dissection.cut(places)
            return self._sample(model, calls, first_case(layers_in(model)))

        def up_to_the_culprit(places: list[int]) -> list[int]:
            count = boundary(0, len(places), lambda count: cut_fails(places[:count]))
            start, rest = places[:count], places[count:]
            # A runtime may sort rows of equal length in another order, for one, and sort them back.
            if rest and probes.is_harmless(sample_of(start), sample_of(rest)) and cut_fails(rest):
                return up_to_the_culprit(rest)
            return start

        if not cut_fails(dissection.places):
            return None
        places = up_to_the_culprit(dissection.places)
        if cut_fails(places[-1:]):
            places = places[-1:]
        else:  # it needs its neighbours, as a fusion does
            *before, last = places[boundary(len(places) - 1, 0, lambda start: cut_fails(places[start:])) :]
            kept = fewest(
                len(before), lambda some: cut_fails([*(before[one] for one in some), last]), _MOST_CUTS
            )
            places = [*(before[one] for one in kept), last]
        model, calls = dissection.cut(places)
        if len(model.graph.node) > len(places) and cut_fails(places, folded=True):
            model, calls = dissection.cut(places, folded=True)
        own = layers_in(model)
        name = cuts.label(dissection.node(places[-1]))
        return Part(name, operators_of(model), self._sample(model, calls, first_case(own)), own)

    def reduced(self, part: Part, fails: Fails) -> Part:
        if not (sample := part.sample) or sample.carry:
            return part
        model, calls, private = minimized(
            read_onnx(Path(sample.path)), sample.calls, partial(self._fails, case=sample.case, fails=fails)
        )
        own = self._sample(model, calls, sample.case)
        return dataclasses.replace(part, kind=operators_of(model), sample=own, private=private)

    def pinned(self, sample: Sample) -> tuple[Original, Sample] | None:
        shapes: Mapping[str, object] = {one.name: one.shape for one in self.inputs}
        if all(array.shape == shapes[name] for name, array in sample.calls[0].items()):
            return None
        fixed = OnnxOriginal(cuts.pinned(self._model, sample.calls[0]), self.trusted, self._scratch)
        return fixed, dataclasses.replace(sample, path=fixed.whole.path)

    def flaw(self) -> str | None:
        try:
            onnx.checker.check_model(self._model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return f"onnx.checker rejects the file: {str(error).strip().splitlines()[0]}"
        return None
