"""The verdict on something private, built anew from what may be published."""

from __future__ import annotations

import builtins

from difftest.case.sources import PYTORCH
from difftest.judging.verdict import Mismatch, Verdict
from difftest.modelfiles.sample import Sample
from difftest.worker.outcome import Fault

WITHHELD = "(withheld: it comes from your model)"


def withheld(verdict: Verdict, graph: Sample | None = None) -> Verdict:
    """Of a part of a user's `graph`; or without one, of a case that has their numbers under our names.

    A message may quote anything. An output of a tiny case nearly spells out its weights, and so does the size
    of an error.
    """

    def public_name(output: str) -> str:
        return f"output_{graph.outputs.index(output)}" if graph and output else output

    return Verdict(
        verdict.status,
        verdict.kind,
        verdict.stage,
        reason=verdict.reason and f"it is {verdict.status}, for a reason that `difftest compare` gives",
        mismatches=tuple(_without_values(one, public_name(one.output)) for one in verdict.mismatches),
        fault=verdict.fault and _without_words(verdict.fault, graph),
        calls=verdict.calls,
        versions=verdict.versions,
        route=verdict.route,
        failed_in=verdict.failed_in,
    )


def _without_words(fault: Fault, graph: Sample | None) -> Fault:
    if not graph:
        return Fault(
            fault.kind,
            fault.stage,
            WITHHELD,
            fault.exception,
            fault.function,
            fault.location,
            fault.code,
            program=fault.program,
        )
    if fault.program:
        return Fault(fault.kind, fault.stage, WITHHELD, fault.exception, program=fault.program)
    # A frame may lie in code that was generated from the model. A module may raise a class of its own.
    may_be_own = (
        graph.source == PYTORCH and fault.kind == "exception" and not hasattr(builtins, fault.exception)
    )
    return Fault(fault.kind, fault.stage, WITHHELD, "Exception" if may_be_own else fault.exception)


def _without_values(mismatch: Mismatch, output: str) -> Mismatch:
    error = mismatch.error and float(f"{mismatch.error:.0e}")
    detail = f"is off by about {error:g}" if error else mismatch.detail  # which then has only sizes
    return Mismatch(output, mismatch.kind, detail, WITHHELD, WITHHELD, mismatch.place, error)
