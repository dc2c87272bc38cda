"""`Original`: a user's model as the coordinator sees it. A worker holds any but an ONNX one."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from difftest.case import Case, state_names
from difftest.case.hashed import Arrays
from difftest.case.sources import KERAS, ONNX
from difftest.modelfiles.keras_file import copy_keras
from difftest.modelfiles.sample import Input, Layer, Reach, Sample, Storage, read_port
from difftest.runtime.progress import Progress
from difftest.usermodel.trusted import Refused, Trusted

Fails = Callable[[Sample], bool | None]  # None where that cannot be told
EVERYTHING = "its weights and inputs"


class Probes(NamedTuple):
    """What can be asked of the backend, about the failure of the whole model."""

    fails: Fails
    layer_fails: Callable[[Layer], bool]
    is_harmless: Callable[[Sample, Sample], bool]  # whether the rest undoes what it gets wrong in the start


@dataclass(frozen=True)
class Part:
    """Something in the model that fails by itself."""

    name: str  # of the layer or node that goes wrong
    kind: str  # what it is made of, with nothing private
    sample: Sample | None  # None for a layer, which is known to fail as a case
    layers: Sequence[Layer] = ()  # the recurrent ones in it
    private: str = EVERYTHING


class Original:
    inputs: list[Input]
    examples: Arrays | None = None
    branches: Sequence[str] = ()
    gives: Sequence[Input] = ()  # the outputs, as an ONNX or TFLite file declares them
    storage = Storage()

    def __init__(self, whole: Sample, trusted: Trusted, scratch: Path, progress: Progress) -> None:
        self.whole, self.trusted, self.progress = whole, trusted, progress
        self._scratch = scratch

    @property
    def names(self) -> list[str]:
        """Those that a converter's message may quote."""
        return [*(one.name for one in self.inputs), *self.whole.outputs]

    def taking(self, inputs: Sequence[Input]) -> Original:
        """The same model, to be called only with such inputs."""
        narrowed = copy.copy(self)
        narrowed.inputs = list(inputs)
        return narrowed

    def declared_layers(self) -> list[Layer]:
        """As far as they are known without running it."""
        return []

    def reach(self, sample: Sample) -> Reach:
        """That of the last call."""
        raise NotImplementedError

    def layers(self, sample: Sample) -> list[Layer]:
        """As the last call runs them."""
        raise NotImplementedError

    def culprit(self, sample: Sample, probes: Probes) -> Part | None:
        """The first and smallest part that goes wrong when it is given the trusted inputs."""
        raise NotImplementedError

    def reduced(self, part: Part, fails: Fails) -> Part:
        return part

    def pinned(self, sample: Sample) -> tuple[Original, Sample] | None:
        """With the first call's sizes in place of its free axes, if it has any; and the calls that fit."""
        shapes = {name: array.shape for name, array in sample.calls[0].items()}
        if self.whole.source not in (ONNX, KERAS) or all(
            one.shape == shapes[one.name] for one in self.inputs
        ):
            return None
        fixed = self._with_shapes(sample.calls[0])
        calls = (call for call in sample.calls if all(call[name].shape == shapes[name] for name in call))
        return fixed, dataclasses.replace(sample, path=fixed.whole.path, calls=tuple(calls))

    def _with_shapes(self, inputs: Arrays) -> Original:
        raise NotImplementedError

    def flaw(self) -> str | None:
        """Why the file itself is not valid."""
        return None

    def _new_path(self) -> str:
        return str(self._scratch / uuid.uuid4().hex)


def first_case(layers: Sequence[Layer]) -> Case:
    return next((layer.case for layer in layers if layer.case), Case())


class Hosted(Original):
    def __init__(self, whole: Sample, trusted: Trusted, scratch: Path, progress: Progress) -> None:
        ports = trusted.answer(whole, "ports")
        whole = dataclasses.replace(whole, outputs=tuple(ports["outputs"]))
        super().__init__(whole, trusted, scratch, progress)
        self.inputs = list(map(read_port, ports["inputs"]))
        self.gives, self.storage = (
            list(map(read_port, ports.get("gives", ()))),
            Storage(*ports.get("storage", ())),
        )
        self.examples, self._inner_names = ports["examples"], list[str](ports["names"])

    @property
    def names(self) -> list[str]:
        return [*super().names, *self._inner_names]

    def reach(self, sample: Sample) -> Reach:
        return Reach(*self.trusted.answer(sample, "reach"))

    def _with_shapes(self, inputs: Arrays) -> Original:
        fixed = Path(f"{self._new_path()}.keras")
        copy_keras(Path(self.whole.path), fixed, [array.shape for array in inputs.values()])
        return Hosted(
            dataclasses.replace(self.whole, path=str(fixed)), self.trusted, self._scratch, self.progress
        )

    def layers(self, sample: Sample) -> list[Layer]:
        return list(map(Layer.from_dict, self.trusted.answer(sample, "layers")))

    def culprit(self, sample: Sample, probes: Probes) -> Part | None:
        names, layers = self.trusted.answer(sample, "parts"), self.layers(sample)

        def failing_inside(prefix: str) -> Iterator[Part]:
            inner = [name for name in names if name.startswith(prefix)]
            for name in (one for one in inner if not any(one.startswith(f"{other}.") for other in inner)):
                own = [layer for layer in layers if f"{layer.name}.".startswith(f"{name}.")]
                if own and own[0].name == name and probes.layer_fails(own[0]):
                    yield Part(name, own[0].kind, None, own)
                elif (part := self._part(sample, name, own)) and part.sample and probes.fails(part.sample):
                    yield from failing_inside(f"{name}.")
                    yield part

        alone = (Part(layer.name, layer.kind, None, [layer]) for layer in layers if probes.layer_fails(layer))
        return next(itertools.chain(failing_inside(""), alone), None)

    def _part(self, sample: Sample, name: str, layers: Sequence[Layer]) -> Part | None:
        """None where it cannot run by itself; and for a layer whose unused outputs might be what fails."""
        own = (layer for layer in layers if layer.name == name and layer.case)
        if any(
            {"y", *(f"{one}_n" for one in state_names(layer.case or Case()))} - {*layer.used} for layer in own
        ):
            return None
        try:
            answer = self.trusted.answer(sample, "part", name, self._new_path())
        except Refused:
            return None
        alone = dataclasses.replace(sample, **answer["fields"], carry={}, case=first_case(layers))
        return Part(name, answer["kind"], alone, layers)
