"""Whether a part of a model fails as the whole does. One that fails in another way is no reduction."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from difftest.judging.symptoms import akin, symptoms_in
from difftest.judging.verdict import Verdict

# A part accounts for the whole model's error if it is at least this share as far beyond its own tolerance.
_SHARE, _AMPLE, _AMPLE_FOR_A_SHAPE = 1 / 30, 1000, 30
_LIKENESS_OF_A_CASE = 0.7  # its message quotes names of its own
_WORD = re.compile("[A-Za-z0-9]+")
_TEMPORARY_PATH = re.compile(r"\S*(\btmp\w{8}|\bdifftest-\w+)\S*")


class OwnFailure:
    def __init__(self, whole: Verdict, names: Iterable[str]) -> None:
        """`names` are those of the model, which its messages may quote."""
        self.whole = whole
        self._names = {tuple(_WORD.findall(name)) for name in names}
        self._longest = max(map(len, self._names), default=0)

    def is_in_a_cut(self, part: Verdict) -> bool:
        if self.whole.fault or part.fault:
            return self._has_the_fault(part, least_likeness=1)
        return part.kind == self.whole.kind and self._is_as_grave(part)

    def is_in_a_case(self, layer: Verdict) -> bool:
        """The reference vouches for it, and a wrong shape in a layer may come out as wrong values later."""
        if self.whole.fault or layer.fault:
            return self._has_the_fault(layer, _LIKENESS_OF_A_CASE)
        return layer.failed and self._is_as_grave(layer)

    def _is_as_grave(self, part: Verdict) -> bool:
        is_value = self.whole.kind == "value"
        return gravity(part) >= (
            min(_AMPLE, _SHARE * gravity(self.whole)) if is_value else _AMPLE_FOR_A_SHAPE
        )

    def _has_the_fault(self, part: Verdict, least_likeness: float) -> bool:
        ours, theirs = self.whole.fault, part.fault
        if not (ours and theirs and akin(symptoms_in(self.whole)) & symptoms_in(part)):
            return False
        if ours.kind != "exception":
            return True
        # Many runtimes raise all their errors in one place.
        first, second = self._words(ours.key_line), self._words(theirs.key_line)
        if not (first or second):
            return ours.location == theirs.location
        return SequenceMatcher(None, first, second, autojunk=False).ratio() >= least_likeness

    def _words(self, line: str) -> list[str]:
        """Each once, without the model's names. A word with a digit is a size, or a generated name."""
        words, kept, start = _WORD.findall(_TEMPORARY_PATH.sub("", line)), [], 0
        while start < len(words):
            counts = range(min(self._longest, len(words) - start), 0, -1)
            skipped = next(
                (count for count in counts if tuple(words[start : start + count]) in self._names), 0
            )
            if not skipped and words[start].isalpha():
                kept.append(words[start])
            start += skipped or 1
        return list(dict.fromkeys(kept))


def gravity(verdict: Verdict) -> float:
    """How many times its tolerance the worst error is."""
    return verdict.margin_in({mismatch.output for mismatch in verdict.mismatches})
