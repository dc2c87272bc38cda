"""A user's ONNX model. The coordinator cuts its graph, and workers run the cuts."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from difftest.case import Case
from difftest.case.hashed import Arrays
from difftest.case.sources import ONNX
from difftest.modelfiles import onnx_cuts as cuts
from difftest.modelfiles.onnx_file import all_nodes, inputs_of, nodes_in, outputs_of, read_onnx, storage_of
from difftest.modelfiles.onnx_jitter import random_operator
from difftest.modelfiles.onnx_layers import counted_inputs, is_recurrent, layers_of, reach_of
from difftest.modelfiles.onnx_public import operators_of
from difftest.modelfiles.sample import Layer, Reach, Sample
from difftest.runtime.progress import Progress
from difftest.usermodel.halving import boundary, fewest
from difftest.usermodel.original import Fails, Original, Part, Probes, first_case
from difftest.usermodel.subgraph import minimized
from difftest.usermodel.trusted import Refused, Trusted

_MOST_CUTS = 60  # in which single nodes are left out


class OnnxOriginal(Original):
    def __init__(self, model: Any, trusted: Trusted, scratch: Path, progress: Progress) -> None:
        super().__init__(Sample(ONNX, ""), trusted, scratch, progress)
        self.inputs, self.whole = inputs_of(model), self._sample(model, ())
        self.gives, self.storage = outputs_of(model), storage_of(model)
        self.model, self._plain = model, cuts.without_functions(model)
        choices = (node for node in nodes_in(self._plain.graph) if node.op_type == "If")
        self.branches = [cuts.branch_name(node, taken) for node in choices for taken in (True, False)]

    @property
    def names(self) -> list[str]:
        nodes = (*all_nodes(self.model), *all_nodes(self._plain))
        sizes = (size for one in self.inputs for size in one.shape or () if isinstance(size, str))
        functions = (name for one in self.model.functions for name in (one.name, one.domain))
        inner = (name for node in nodes for name in (node.name, *node.input, *node.output))
        return [*super().names, self.model.graph.name, *sizes, *functions, *inner]

    def _sample(self, model: Any, calls: Sequence[Arrays], case: Case | None = None) -> Sample:
        Path(path := f"{self._new_path()}.onnx").write_bytes(model.SerializeToString())
        outputs = tuple(value.name for value in model.graph.output)
        return Sample(ONNX, path, outputs, tuple(calls), case=case or Case())

    def _fails(self, model: Any, calls: Sequence[Arrays], case: Case, fails: Fails) -> bool | None:
        sample = self._sample(model, calls, case)
        try:
            return fails(sample) if sample.outputs and calls[0] else None
        finally:
            Path(sample.path).unlink()  # there may be hundreds, each as large as the model

    def _values(self, model: Any, calls: Sequence[Arrays], names: Iterable[str]) -> list[Arrays]:
        """For each call, its inputs and the trusted values of `names`."""
        if not (inner := [name for name in names if name and name not in calls[0]]):
            return list(calls)
        sample = self._sample(cuts.showing(model, inner), calls)
        results = self.trusted.results(sample) if sample.outputs else [()] * len(calls)
        Path(sample.path).unlink()
        pairs = zip(calls, results, strict=True)
        return [inputs | dict(zip(sample.outputs, outputs, strict=True)) for inputs, outputs in pairs]

    def _flattened(self, inputs: Arrays) -> tuple[Any, list[str]]:
        """With the branches that these inputs take, as far as they can be taken out; and their names."""
        model, taken = self._plain, list[str]()
        with contextlib.suppress(Refused):
            while choices := [node for node in model.graph.node if node.op_type == "If"]:
                (values,) = self._values(model, [inputs], (node.input[0] for node in choices))
                taken += [cuts.branch_name(node, bool(values[node.input[0]].all())) for node in choices]
                flat = cuts.with_branches_taken(model, values)
                self._values(flat, [inputs], self.whole.outputs)  # two branches may use one name
                model = flat
        return model, taken

    def reach(self, sample: Sample) -> Reach:
        flat, taken = self._flattened(sample.calls[-1])
        names = (name for node in flat.graph.node for name in counted_inputs(node))
        (values,) = self._values(flat, sample.calls[-1:], names)
        return reach_of(flat.graph.node, values, taken)._replace(random=random_operator(self._plain))

    def declared_layers(self) -> list[Layer]:
        return layers_of(self._plain, {})

    def layers(self, sample: Sample) -> list[Layer]:
        values: Arrays = {}
        if any(map(is_recurrent, nodes_in(self._plain.graph))):
            flat, _ = self._flattened(sample.calls[-1])
            names = (name for node in flat.graph.node if is_recurrent(node) for name in node.input)
            (values,) = self._values(flat, sample.calls[-1:], names)
        return layers_of(self._plain, values)

    def culprit(self, sample: Sample, probes: Probes) -> Part | None:
        layers = self.layers(sample)
        flat, _ = self._flattened(sample.calls[-1])
        # The failure may need the branches, or the functions.
        for model in {id(one): one for one in (flat, self._plain, self.model)}.values():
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
            return bool(self._fails(model, calls, first_case(layers_in(model)), probes.fails))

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
        model, calls, private, kind = minimized(
            read_onnx(Path(sample.path)), sample.calls, partial(self._fails, case=sample.case, fails=fails)
        )
        return dataclasses.replace(
            part, kind=kind, sample=self._sample(model, calls, sample.case), private=private
        )

    def _with_shapes(self, inputs: Arrays) -> Original:
        return self.sibling(cuts.pinned(self.model, inputs))

    def sibling(self, model: Any) -> OnnxOriginal:
        return OnnxOriginal(model, self.trusted, self._scratch, self.progress)

    def flaw(self) -> str | None:
        try:
            onnx.checker.check_model(self.model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return f"onnx.checker rejects what it was given: {str(error).strip().splitlines()[0]}"
        return None
