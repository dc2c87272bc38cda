"""Which input and output of an exported file is which of its original's."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from difftest.case.hashed import Arrays
from difftest.errors import InvalidInput, suggest
from difftest.judging.wording import listed
from difftest.modelfiles.sample import Input

_DECORATION = re.compile(r"^serving_default_|:0$")  # what TensorFlow adds to a name
_NUMBERED = re.compile(r"(in|out)put_\d+")  # one exporter counts from 0, and another from 1
_MOST_SWAPS = 24

Pairs = dict[str, str]  # for a name of the file, the original's


class Names(NamedTuple):
    inputs: Sequence[str]
    outputs: Sequence[str]

    @classmethod
    def of(cls, inputs: Sequence[Input], outputs: Sequence[str]) -> Names:
        return cls([one.name for one in inputs], outputs)


class Match(NamedTuple):
    inputs: Mapping[str, Input]  # the file's, in its order, by the original's names
    outputs: Pairs

    def inputs_from(self, call: Arrays) -> Arrays:
        return {one.name: call[name].astype(one.dtype, copy=False) for name, one in self.inputs.items()}

    def carry_from(self, carry: Mapping[str, str]) -> dict[str, str]:
        own = {theirs: name for name, theirs in self.outputs.items()}
        for name, output in carry.items():
            if name not in self.inputs or output not in own:
                raise InvalidInput(
                    f"It lacks {name} or {output}, so it cannot carry that state. Export both."
                )
        return {self.inputs[name].name: own[output] for name, output in carry.items()}


def read_told(texts: Sequence[str], own: Names, originals: Names) -> list[tuple[str, str]]:
    """Those of --match: a name of the file, and the original's."""
    told = []
    for text in texts:
        original, equals, name = (part.strip() for part in text.partition("="))
        if not equals:
            raise InvalidInput(
                f"--match takes ORIGINAL=EXPORTED, as in {originals.inputs[0]}={own.inputs[0]}, not {text!r}."
            )
        for side, word, names in (("original", original, originals), ("export", name, own)):
            if word not in (known := [*names.inputs, *names.outputs]):
                raise InvalidInput(f"--match {text}: the {side} has no {word!r}. {suggest(word, known)}")
        if not any(name in ours and original in theirs for ours, theirs in zip(own, originals, strict=True)):
            raise InvalidInput(f"--match {text} pairs an input with an output. Name two of a kind.")
        told.append((name, original))
    return told


class Pairing:
    """Of the inputs, or of the outputs."""

    def __init__(
        self, side: str, own: Sequence[Input], originals: Sequence[Input], told: Sequence[tuple[str, str]]
    ) -> None:
        self._side, self._own, self._originals = side, own, originals
        names = [one.name for one in own], [one.name for one in originals]
        named = {*((name, other) for name, other in told if name in names[0] and other in names[1])}
        if any(len({pair[place] for pair in named}) < len(named) for place in (0, 1)):
            raise InvalidInput(f"--match names one {side} twice. Keep one.")
        self._certain = dict(named)
        self._certain |= _by_name(*self._left(self._certain))
        for one, other in itertools.product(own, originals):
            if self._certain.get(one.name) == other.name and not _fits(one, other):
                raise self._mismatch(one)
        self._guessed = self._by_order_and_shape()
        self.pairs = {name: (self._certain | self._guessed)[name] for name in names[0]}

    def swaps(self) -> Iterator[Pairs]:
        """The other ways to pair those that only their order has told apart."""
        own, originals = ({one.name: one for one in side} for side in (self._own, self._originals))
        alike = [
            name
            for name, theirs in self._guessed.items()
            if any(other != theirs and _fits(own[name], originals[other]) for other in self._guessed.values())
        ]
        orders = itertools.permutations([self._guessed[name] for name in alike])
        for order in itertools.islice(orders, 1, _MOST_SWAPS):
            if all(_fits(own[name], originals[other]) for name, other in zip(alike, order, strict=True)):
                yield self.pairs | dict(zip(alike, order, strict=True))

    def _left(self, pairs: Pairs) -> tuple[list[Input], list[Input]]:
        return (
            [one for one in self._own if one.name not in pairs],
            [one for one in self._originals if one.name not in pairs.values()],
        )

    def _by_order_and_shape(self) -> Pairs:
        own, originals = self._left(self._certain)
        if len(own) == len(originals) and all(map(_fits, own, originals)):
            return {one.name: other.name for one, other in zip(own, originals, strict=True)}
        found: Pairs = {}
        while own:
            fitting = {one: [other.name for other in originals if _fits(one, other)] for one in own}
            one = min(own, key=lambda one: len(fitting[one]))
            if not fitting[one]:
                raise self._mismatch(one)
            if fitting[one][1:]:
                raise InvalidInput(
                    f"Its {self._side} {one} could be the original's {listed(fitting[one], 'or')}. "
                    f"Say which, as in --match {fitting[one][0]}={one.name}."
                )
            found[one.name] = fitting[one][0]
            own, originals = self._left(self._certain | found)
        return found

    def _mismatch(self, one: Input) -> InvalidInput:
        return InvalidInput(
            f"These files do not seem to belong together: its {self._side} {one} has no counterpart among "
            f"the original's {', '.join(map(str, self._originals))}. Name the model that it was made from, "
            f"with the same {self._side}s in the same layout."
        )


def _by_name(own: Sequence[Input], originals: Sequence[Input]) -> Pairs:
    def plain(name: str) -> str:
        return _DECORATION.sub("", name).casefold()

    found: Pairs = {}
    for spelling in (str, plain):
        free = {spelling(one.name): one.name for one in originals if one.name not in found.values()}
        for one in own:
            if one.name not in found and spelling(one.name) in free:
                found[one.name] = free.pop(spelling(one.name))
    if len(found) == len(own) == len(originals):
        return found
    return {name: other for name, other in found.items() if not _NUMBERED.fullmatch(other)}


def _fits(one: Input, other: Input) -> bool:
    """Keras takes tokens as floats too, and an export may not."""
    kinds = {port.dtype.startswith("float") for port in (one, other)}
    return (len(kinds) == 1 or "tokens" in (one.role, other.role)) and one.takes(other.shape)
