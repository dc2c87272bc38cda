"""How each backend of a state folder was started, so that `export` and `replay ID` need no flags.

This names code to run, so it is kept in the user's own cache. A store or report from elsewhere never does.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

from difftest.backends.specs import adapter_file
from difftest.errors import DifftestError
from difftest.files import parse_json, read_text, write_json
from difftest.findings.finding import Finding
from difftest.runtime.environments.cache import cache_dir, fingerprint
from difftest.runtime.target import Target
from difftest.settings import Settings


def environment_flags(target: Target) -> list[str]:
    environment = target.environment
    flags = ["--env", environment.name] if environment.name else []
    return flags + [word for request in environment.requests for word in ("--with", request)]


def import_paths(target: Target) -> list[str]:
    """The folders that its worker searches before what is installed, less the two that it always does."""
    file = adapter_file(target.spec)
    own = (Path.cwd(), Path(file).absolute().parent if file else None)
    paths = map(os.path.abspath, (*target.paths, *_python_path()))
    return [path for path in dict.fromkeys(paths) if Path(path) not in own and os.path.exists(path)]


def project_paths(target: Target) -> tuple[str, ...]:
    """Those inside the current folder. The others would mean nothing on another machine."""
    return tuple(
        os.path.relpath(path) for path in import_paths(target) if Path(path).is_relative_to(Path.cwd())
    )


def missing_paths(finding: Finding, target: Target) -> list[str]:
    """The folders whose code a finding came from, and that `target` would silently do without."""
    if target.spec != finding.adapter or target.environment.requests or _python_path():
        return []  # the user has chosen other code
    present = project_paths(target)
    return [path for path in finding.import_paths if path not in present and os.path.isdir(path)]


def remember(settings: Settings, backend: str, target: Target) -> None:
    launch = {
        "folder": os.getcwd(),
        "backend": target.spec,
        "env": settings.env,
        "with": list(settings.overlays),
        "paths": import_paths(target),
    }
    for how in ((), (target.spec, *environment_flags(target), *project_paths(target))):
        with contextlib.suppress(DifftestError):  # only a convenience is lost
            write_json(_path(settings.state, backend, *how), launch)


def recall(settings: Settings, backend: str, finding: Finding | None = None) -> Settings:
    """`settings`, with what they leave open filled in from the run that made `finding`, or else the last."""
    launch = _read(settings.state, backend)
    if finding:
        pairs = zip(finding.flags[::2], finding.flags[1::2], strict=False)
        flags = [word for pair in pairs if pair[0] in ("--env", "--with") for word in pair]
        own = _read(settings.state, backend, finding.adapter, *flags, *finding.import_paths)
        launch = own or (launch if launch and launch["backend"] == finding.adapter else None)
    if not launch:
        return settings
    elsewhere = settings.env or settings.overlays
    same_adapter = settings.backend in ((), (launch["backend"],))
    # What the user has put on the path for this command comes first.
    paths = [*_python_path(), *launch["paths"]] if same_adapter and launch.get("paths") else []
    return dataclasses.replace(
        settings,
        backend=settings.backend or (launch["backend"],),
        env=settings.env or launch["env"],
        overlays=settings.overlays if elsewhere else tuple(launch["with"]),
        import_paths=settings.import_paths or tuple(dict.fromkeys(paths)),
    )


def _python_path() -> list[str]:
    return [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]


def _path(state: Path, *names: str) -> Path:
    return cache_dir() / "launches" / f"{fingerprint(str(state.resolve()), *names)}.json"


def _read(state: Path, *names: str) -> dict[str, Any] | None:
    try:
        launch = dict(parse_json(read_text(_path(state, *names))))
    except DifftestError:
        return None
    return launch if launch["folder"] == os.getcwd() else None  # its relative paths would mean other files
