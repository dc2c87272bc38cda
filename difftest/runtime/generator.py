"""`Generator`: the coordinator's handle on the process in which Hypothesis draws cases."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from difftest.case import Case
from difftest.case.conditions import phrase
from difftest.case.rows import TRAITS
from difftest.case.space import Space
from difftest.errors import DifftestError, InvalidInput
from difftest.runtime.child import Child
from difftest.worker.protocol import receive, send

_CHUNK = 40
_BARREN_CHUNKS = 3  # this many in a row without a new case: the space is used up
_UNFIT_CHUNKS = 25  # this many in a row without a case whose rows are as asked: there may be none


class Generator:
    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="difftest-")
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HYPOTHESIS_")}
        variables.update(HYPOTHESIS_NO_PLUGINS="1", PYTHONHASHSEED="0", OPENBLAS_NUM_THREADS="1")
        self._child = Child(
            sys.executable, "difftest.strategies.sampling", {}, variables, cwd=self._scratch.name
        )
        self._requests = ThreadPoolExecutor(1)

    def __enter__(self) -> Generator:
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.process.kill()
        self._requests.shutdown(cancel_futures=True)
        self._child.close()
        self._scratch.cleanup()

    def cases(self, space: Space, seed: int) -> Iterator[Case]:
        """Distinct cases, in an order that depends on `space` and `seed` alone."""
        described = json.dumps(space.to_dict())

        def request(number: int) -> Future[list[Case]]:
            chunk_seed = int.from_bytes(hashlib.sha256(f"{seed}/{number}".encode()).digest()[:8], "big")
            return self._requests.submit(self._draw, described, chunk_seed)

        seen: set[bytes] = set()
        barren, unfit, upcoming = 0, 0, request(0)
        for number in itertools.count(1):
            chunk, upcoming = upcoming.result(), request(number)
            barren, unfit = barren + 1, unfit + 1
            for case in chunk:
                digest = hashlib.blake2b(case.to_json().encode(), digest_size=8).digest()
                if digest not in seen:
                    seen.add(digest)
                    barren = 0
                    if space.admits(case):  # rows are drawn freely, and may lack a trait
                        unfit = 0
                        yield case
            if barren >= _BARREN_CHUNKS or unfit >= _UNFIT_CHUNKS:
                if unfit == number:
                    traits = phrase(one for one in space.conditions if one.axis in TRAITS)
                    raise InvalidInput(
                        f"No case with {traits} was drawn. Check that the conditions can all hold."
                    )
                return

    def _draw(self, space: str, seed: int) -> list[Case]:
        try:
            send(self._child.connection, {"space": space, "seed": seed, "count": _CHUNK})
            while not self._child.connection.poll(0.2):
                self._child.drain()
            reply = receive(self._child.connection)
        except (EOFError, OSError):
            raise DifftestError(f"Generating cases failed:\n{self._child.take_output()[-2000:]}") from None
        if "error" in reply:
            raise InvalidInput(reply["error"])
        return [Case.from_dict(document) for document in reply["cases"]]
