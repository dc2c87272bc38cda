"""The planted faults, noting each case that they convert. It runs under the first release too."""

from __future__ import annotations

import json
import os
from typing import Any

import difftest
from benchmarks.faults import with_faults
from benchmarks.port import SUPPORTS

FAULT_NAMES, CONVERTED = "DIFFTEST_BENCHMARK_FAULTS", "DIFFTEST_BENCHMARK_CONVERTED"


@difftest.backend(supports=SUPPORTS)
def counted(model: difftest.Model) -> Any:
    with open(os.environ[CONVERTED], "a") as notes:
        notes.write(json.dumps(model.case.to_dict()) + "\n")
    return with_faults(*os.environ[FAULT_NAMES].split())(model)
