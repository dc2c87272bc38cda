"""Messages between the coordinator and a worker: JSON and `.npy`, on a pipe of their own. Never pickles."""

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
    payload = io.BytesIO()
    payload.write(json.dumps(message).encode() + b"\n")
    for array in arrays:
        np.save(payload, array, allow_pickle=False)
    connection.send_bytes(payload.getvalue())


def receive(connection: Connection) -> tuple[Message, list[Array]]:
    """Raises EOFError once the other side is gone."""
    raw = connection.recv_bytes()
    payload = io.BytesIO(raw)
    message = json.loads(payload.readline())
    arrays = []
    while payload.tell() < len(raw):
        arrays.append(np.load(payload, allow_pickle=False))
    return message, arrays
