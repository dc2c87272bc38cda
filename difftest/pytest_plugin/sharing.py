"""Do a suite's fuzzing once per pytest run, also when pytest-xdist spreads its tests over processes."""

from __future__ import annotations

import hashlib
from collections.abc import Callable

import pytest
from filelock import FileLock

from difftest.files import parse_json, read_text, write_json
from difftest.pytest_plugin.ending import Ending

Endings = dict[str, Ending]
_DONE = pytest.StashKey[dict[str, Endings]]()


def once(request: pytest.FixtureRequest, key: str, work: Callable[[], Endings]) -> Endings:
    """What `work` returned for the first test to ask. Empty if that test was cut short, as by a timeout."""
    done = request.config.stash.setdefault(_DONE, {})
    if key not in done:
        done[key] = {}
        worker = getattr(request.config, "workerinput", None)
        done[key] = _across_processes(request, f"{worker['testrunuid']} {key}", work) if worker else work()
    return done[key]


def _across_processes(request: pytest.FixtureRequest, key: str, work: Callable[[], Endings]) -> Endings:
    # The workers' temporary folders have one parent, which pytest clears away in time.
    folder = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
    path = folder / f"difftest-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write_json(path, {})
            write_json(path, work())
        return {name: Ending(*fields) for name, fields in parse_json(read_text(path)).items()}
