"""Keep a user's numbers, and what could give them away, out of a finding."""

from __future__ import annotations

import re
from dataclasses import replace

from difftest.judging.verdict import Mismatch, Verdict

WITHHELD = "(withheld: it comes from your numbers)"
_NUMBER = re.compile(r"(?<![\w.])(\d*\.\d+(e[-+]?\d+)?|\d+\.?e[-+]?\d+|\d+\.(?=[\s,\]]))")


def withheld(verdict: Verdict) -> Verdict:
    """An output of a tiny case nearly spells out its weights, and so does the size of an error."""
    fault = verdict.fault
    if fault:
        texts = {
            name: _NUMBER.sub("#", getattr(fault, name)) for name in ("message", "raised_as", "key_line")
        }
        fault = replace(fault, **texts)
    mismatches = tuple(map(_without_values, verdict.mismatches))
    return replace(verdict, mismatches=mismatches, fault=fault, log="", actual={}, history=())


def _without_values(mismatch: Mismatch) -> Mismatch:
    error = mismatch.error and float(f"{mismatch.error:.0e}")
    detail = f"is off by about {error:g}" if error else mismatch.detail
    return Mismatch(mismatch.output, mismatch.kind, detail, WITHHELD, WITHHELD, mismatch.place, error)
