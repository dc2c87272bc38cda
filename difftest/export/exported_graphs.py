"""`ExportedGraphs`: what real exporters write for a case, to give to any backend that starts from ONNX."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import NamedTuple

from difftest.backends.catalogue import listing_of
from difftest.backends.specs import with_via
from difftest.case import Case
from difftest.errors import DifftestError
from difftest.judging.verdict import Verdict
from difftest.runtime.pool import Pool
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits, Target

TRUSTED = "onnx-to-onnxruntime"


class Exported(NamedTuple):
    file: Path | None  # the last graph of the route, if it got that far
    verdict: Verdict  # on ONNX Runtime


class ExportedGraphs(contextlib.ExitStack):
    """Each exporter starts on first use, in this environment, so a backend's own need not have it."""

    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self._limits = limits
        self._runners: dict[str, Runner | None] = {}
        self._made: dict[tuple[str, Case], Exported] = {}

    def runner(self, exporter: str, backend: str = TRUSTED) -> Runner | None:
        """None if it is not installed."""
        if (spec := with_via(backend, exporter)) not in self._runners:
            self._runners[spec] = None
            if (listing := listing_of(spec)) and listing.is_importable:
                target = Target(spec, keep=self.enter_context(tempfile.TemporaryDirectory()))
                with contextlib.suppress(DifftestError):
                    self._runners[spec] = Runner(self.enter_context(Pool(1, self._limits)), target).start()
        return self._runners[spec]

    def graph(self, runner: Runner, case: Case) -> Exported:
        if (key := (runner.name, case)) not in self._made:
            verdict = runner.fresh_verdict([case])  # an exporter may do worse the second time
            file = None
            for kept in sorted(Path(str(runner.target.keep)).glob("*.onnx")):
                file = kept.replace(kept.with_name(f"{len(self._made)}.graph"))
            self._made[key] = Exported(file, verdict)
        return self._made[key]
