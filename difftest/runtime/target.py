"""What a worker runs, where, and within which limits."""

from __future__ import annotations

import os
import site
from collections.abc import Callable
from dataclasses import dataclass, field

from difftest.case import Case, unrolled_cells, weight_count
from difftest.runtime.environments.cache import cache_dir
from difftest.runtime.environments.environment import Environment

# Converters that unroll take time in proportion to the cell steps, and that is no bug.
BASE_TIMEOUT = 30.0
_WEIGHTS_PER_SECOND = 200_000

_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
SCRIBBLING = {"MALLOC_PERTURB_": "165", "MallocScribble": "1"}  # for glibc, and for macOS


@dataclass(frozen=True)
class Limits:
    timeout: float | None = None  # seconds per case; by default it grows with the case
    warm_up_timeout: float = 600.0
    memory: int = 4 * 2**30  # bytes that one case may add to its worker
    seconds_per_cell: float = 1.0

    def seconds_for(self, case: Case) -> float:
        for_weights = weight_count(case) // _WEIGHTS_PER_SECOND
        return self.timeout or BASE_TIMEOUT + self.seconds_per_cell * unrolled_cells(case) + for_weights


@dataclass(frozen=True)
class Target:
    spec: str  # the backend, as the user names it
    environment: Environment = field(default_factory=Environment)
    paths: tuple[str, ...] = ()  # more folders to import from, behind the overlays
    echo: Callable[[str], None] | None = None  # is given all that the converter prints
    keep: str | None = None  # the folder for what each stage makes
    scribbled: bool = False  # memory that is unset or freed holds other bytes than it usually does


def worker_variables(environment: Environment) -> dict[str, str]:
    """The environment variables of a process that runs a converter."""
    defaults = {
        "OMP_NUM_THREADS": "1",  # cases are tiny, and workers already fill the cores
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONHASHSEED": "0",  # a converter that iterates over a set then does the same each time
        "RUST_LIB_BACKTRACE": "0",  # it would follow each error's message, and make them all end alike
        "RETURNN_CACHE_DIR": str(cache_dir() / "returnn"),
    }
    variables = {**defaults, **os.environ, **_NO_TELEMETRY, "PYTHONUNBUFFERED": "1"}
    if environment.name is not None:
        # As if it were activated, since a converter may run the commands of its dependencies.
        variables["PATH"] = os.pathsep.join([os.path.dirname(environment.python), *os.get_exec_path()])
        variables.pop("PYTHONHOME", None)
        paths = variables.pop("PYTHONPATH", "").split(os.pathsep)
        if kept := [path for path in paths if path and path not in site.getsitepackages()]:
            variables["PYTHONPATH"] = os.pathsep.join(kept)
    return variables
