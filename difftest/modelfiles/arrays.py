"""Read a user's `.npz` file."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from difftest.case.hashed import Arrays
from difftest.errors import InvalidInput
from difftest.modelfiles.sample import MAX_MODEL_BYTES


def check_unpacked_size(archive: zipfile.ZipFile) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
        raise InvalidInput(
            f"Unpacked, it is over the limit of {MAX_MODEL_BYTES // 2**30} GB. Save a part of it."
        )


def read_arrays(path: Path, remedy: str = "Write it with np.savez(path, NAME=array)") -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(archive)
            names = (name for name in archive.namelist() if name.endswith(".npy"))
            arrays = {
                name[:-4]: np.lib.format.read_array(archive.open(name), allow_pickle=False) for name in names
            }
    except InvalidInput:
        raise
    except OSError as error:
        raise InvalidInput(f"{error.strerror}. Check the path.") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
        TokenError,
    ) as error:
        raise InvalidInput(f"This is no whole .npz file of plain arrays ({error}). {remedy}.") from None
    return {name: one.astype(one.dtype.newbyteorder("="), order="C") for name, one in arrays.items()}
