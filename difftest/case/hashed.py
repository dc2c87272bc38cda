"""The numbers of a case. Each is a hash of the seed, the tensor's name and its index.

So data is the same on every machine and NumPy version, and making one size smaller does not re-roll the rest.
"""

import functools
import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

_MOST_REMEMBERED = 256  # numbers of one tensor. Reduction asks for the same tiny ones again and again
_BLOCK = 2**14  # numbers at a time: what is made on the way then stays in the processor's cache


def _mixed(bits: Array, size: int) -> Array:
    """`size` hashes of each of `bits`, along a new last axis, by SplitMix64."""
    bits = bits[..., None] + np.arange(1, size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def signed(seed: int, name: str, shape: tuple[int, ...]) -> Array:
    """Magnitudes in [0.5, 1) with random sign, so that no value is too small to matter."""
    is_small = math.prod(shape) <= _MOST_REMEMBERED
    return _remembered(seed, name, shape).copy() if is_small else _hashed(seed, name, shape)


def _hashed(seed: int, name: str, shape: tuple[int, ...]) -> Array:
    digest = hashlib.sha256(f"{seed}/{name}".encode()).digest()
    rows = functools.reduce(_mixed, shape[:-1], np.frombuffer(digest[:8], "<u8")).ravel()
    values, count = np.empty((len(rows), shape[-1])), 1 + _BLOCK // shape[-1]
    for start in range(0, len(rows), count):
        bits = _mixed(rows[start : start + count], shape[-1]) >> np.uint64(11)
        uniform = bits.view(np.int64) * 2.0**-53
        values[start : start + count] = uniform - (uniform < 0.5)
    return values.reshape(shape)


_remembered = functools.lru_cache(maxsize=512)(_hashed)


def short(values: Array, dtype: str, scale: float = 1.0) -> Array:
    """Three decimals: short to print, and moved off the eighths, which float16 would hold exactly."""
    flat, result = values.ravel(), np.empty(values.size, dtype)
    for start in range(0, values.size, _BLOCK):
        thousandths = np.rint(flat[start : start + _BLOCK] * 1000)
        thousandths += np.rint(thousandths / 125) * 125 == thousandths
        result[start : start + _BLOCK] = thousandths * scale / 1000
    return result.reshape(values.shape)
