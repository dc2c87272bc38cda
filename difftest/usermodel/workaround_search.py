"""Find the fewest workarounds that make a runtime right on a graph."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from difftest.modelfiles.onnx_file import node_count
from difftest.modelfiles.onnx_rewriting import Rewriter
from difftest.network.rewrites import FOLD, WORKAROUNDS

_LIGHT = [name for name, one in WORKAROUNDS.items() if not one.writes_out]
_WRITING_OUT = [name for name, one in WORKAROUNDS.items() if one.writes_out]


class Candidate(NamedTuple):
    model: Any
    names: list[str]  # of the workarounds that it has


class WorkaroundSearch:
    def __init__(
        self, model: Any, works: Callable[[Candidate], bool], known_hits: Callable[[Any], int] | None = None
    ) -> None:
        """`known_hits` counts the known bugs whose triggers a graph meets."""
        self._rewriter, self._works, self._known_hits = Rewriter(model), works, known_hits
        self._results = {_digest(model): False}
        # For each light one that applies, the nodes that it adds or removes. Some apply only after others.
        self._changes = dict.fromkeys(self._rewriter.applied(_LIGHT)[1], 0)
        for changed, names in (self._rewriter.applied([name]) for name in _LIGHT):
            self._changes |= dict.fromkeys(names, abs(node_count(changed) - node_count(model)))

    def fewest(self) -> Candidate | None:
        """None of its workarounds is needless. Recurrent operators are quick, so they stay if they can."""
        for plan in self._plans():
            if found := self._tried(plan):
                return self._without_needless(found)
        return None

    def _plans(self) -> Iterator[Sequence[str]]:
        useful = list(self._changes)
        for count in (1, 2):
            yield from self._likeliest_first(itertools.combinations(useful, count))
        yield useful
        yield from self._likeliest_first([other for other in useful if other != name] for name in useful)
        for name in _WRITING_OUT:
            yield from ([name], [FOLD, name])

    def _likeliest_first(self, plans: Iterable[Sequence[str]]) -> Iterable[Sequence[str]]:
        """Those that leave the triggers of known bugs; and then those that add or remove the fewest nodes."""

        def key(plan: Sequence[str]) -> tuple[int, int]:
            hits = self._known_hits(self._rewriter.applied(plan)[0]) if self._known_hits else 0
            return hits, sum(self._changes[name] for name in plan)

        return sorted(plans, key=key)

    def _tried(self, plan: Sequence[str]) -> Candidate | None:
        candidate = Candidate(*self._rewriter.applied(plan))
        if not candidate.names:
            return None
        if (digest := _digest(candidate.model)) not in self._results:
            self._results[digest] = self._works(candidate)
        return candidate if self._results[digest] else None

    def _without_needless(self, found: Candidate) -> Candidate:
        for name in found.names:
            if fewer := self._tried([other for other in found.names if other != name]):
                return self._without_needless(fewer)
        return found


def _digest(model: Any) -> bytes:
    return hashlib.sha256(model.SerializeToString()).digest()
