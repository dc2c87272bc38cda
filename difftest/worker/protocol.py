"""Messages between the coordinator and a worker: JSON and raw arrays, on a pipe of their own. No pickles."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from difftest.case.hashed import Array

Message = dict[str, Any]


def send(connection: Connection, message: Message, arrays: Sequence[Array] = ()) -> None:
    # Not `.npy`: NumPy reads its header with `ast`, which is not thread-safe before Python 3.11.8.
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    header = json.dumps([message, layouts]).encode() + b"\n"
    connection.send_bytes(b"".join([header, *(array.tobytes() for array in arrays)]))


def receive(connection: Connection) -> tuple[Message, list[Array]]:
    """Raises EOFError once the other side is gone."""
    payload = io.BytesIO(connection.recv_bytes())
    message, layouts = json.loads(payload.readline())
    arrays = [np.empty(shape, dtype) for dtype, shape in layouts]
    for array in arrays:
        payload.readinto(array.reshape(-1).view(np.uint8).data)
    return message, arrays
