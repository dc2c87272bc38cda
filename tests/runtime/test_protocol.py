import ast
from multiprocessing import Pipe

import numpy as np

from difftest.worker.protocol import receive, send

ARRAYS = [
    np.arange(24, dtype=np.float32).reshape(2, 3, 4).transpose(2, 0, 1),
    np.array(np.nan),
    np.zeros((0, 3), np.float16),
    np.array([10, 13], ">i8"),
    np.array([True, False]),
    np.array([1 + 2j]),
]


def test_arrays_arrive_as_they_were_sent_without_the_parser_that_threads_cannot_share(monkeypatch):
    ours, theirs = Pipe()
    send(theirs, {"text": "two\nlines", "nested": {"arrays": ARRAYS}})
    with monkeypatch.context() as patch:
        patch.delattr(ast, "parse")
        message = receive(ours)
    arrays = message.pop("nested")["arrays"]

    assert message == {"text": "two\nlines"}
    assert [(array.dtype, array.shape) for array in arrays] == [
        (array.dtype, array.shape) for array in ARRAYS
    ]
    for received, sent in zip(arrays, ARRAYS, strict=True):
        np.testing.assert_array_equal(received, sent)
