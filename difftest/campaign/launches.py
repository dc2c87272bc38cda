"""How each backend of a state folder was last started, so that `export` and `replay ID` need no flags.

This names code to run, so it is kept in the user's own cache. A store or report from elsewhere never does.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
from pathlib import Path

from difftest.campaign.settings import Settings
from difftest.errors import DifftestError
from difftest.files import parse_json, read_text, write_json
from difftest.runtime.environments.cache import cache_dir, fingerprint
from difftest.runtime.target import Target


def _path(state: Path, backend: str) -> Path:
    return cache_dir() / "launches" / f"{fingerprint(str(state.resolve()), backend)}.json"


def remember(settings: Settings, backend: str, target: Target) -> None:
    launch = {
        "folder": os.getcwd(),
        "backend": target.spec,
        "env": settings.env,
        "with": list(settings.overlays),
    }
    with contextlib.suppress(DifftestError):  # only a convenience is lost
        write_json(_path(settings.state, backend), launch)


def recall(settings: Settings, backend: str) -> Settings:
    """`settings`, with what they leave open filled in from the last run of `backend` in this folder."""
    try:
        launch = parse_json(read_text(_path(settings.state, backend)))
    except DifftestError:
        return settings
    if launch["folder"] != os.getcwd():  # its relative paths would mean other files
        return settings
    elsewhere = settings.env or settings.overlays
    return dataclasses.replace(
        settings,
        backend=settings.backend or (launch["backend"],),
        env=settings.env or launch["env"],
        overlays=settings.overlays if elsewhere else tuple(launch["with"]),
    )
