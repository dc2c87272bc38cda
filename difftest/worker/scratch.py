"""While a worker has a user's model, its temporary files go to a folder that does not outlast it."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator


@contextlib.contextmanager
def in_own_scratch() -> Iterator[None]:
    """A converter that crashes or is stopped leaves its copy of the model behind.

    Other cases keep the usual folder, since converters cache there what they have compiled.
    """
    folder, usual = os.environ["DIFFTEST_SCRATCH"], tempfile.gettempdir()
    os.makedirs(folder, mode=0o700, exist_ok=True)
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    try:
        yield
    finally:
        os.environ["TMPDIR"] = tempfile.tempdir = usual
