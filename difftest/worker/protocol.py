"""Messages between the coordinator and a worker: JSON and raw arrays, on a pipe of their own. No pickles."""

from __future__ import annotations

import io
import json
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from difftest.case.hashed import Array

Message = dict[str, Any]
_ARRAY = "\0array"  # a key that no model's input has


def send(connection: Connection, message: Message) -> None:
    """`message` may hold arrays anywhere."""
    arrays: list[Array] = []

    # Not `.npy`: NumPy reads its header with `ast`, which is not thread-safe before Python 3.11.8.
    def layout(array: Array) -> Message:
        arrays.append(array)
        return {_ARRAY: (array.dtype.str, array.shape)}

    header = json.dumps(message, default=layout).encode() + b"\n"
    connection.send_bytes(b"".join([header, *(array.tobytes() for array in arrays)]))


def receive(connection: Connection) -> Message:
    """Raises EOFError once the other side is gone."""
    payload = io.BytesIO(connection.recv_bytes())

    def filled(value: Message) -> Any:
        if _ARRAY not in value:
            return value
        dtype, shape = value[_ARRAY]
        array = np.empty(shape, dtype)
        payload.readinto(array.reshape(-1).view(np.uint8).data)
        return array

    return dict(json.loads(payload.readline(), object_hook=filled))
