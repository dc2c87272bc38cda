"""The numbers of a case. Each is a hash of the seed, the tensor's name and its index.

So data is the same on every machine and NumPy version, and making one size smaller does not re-roll the rest.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


def _mix(bits: Array) -> Array:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def signed(seed: int, name: str, shape: tuple[int, ...]) -> Array:
    """Magnitudes in [0.5, 1) with random sign, so that no value is too small to matter."""
    digest = hashlib.sha256(f"{seed}/{name}".encode()).digest()
    bits = np.frombuffer(digest[:8], "<u8")
    for size in shape:
        bits = _mix(bits[..., None] + np.arange(1, size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    uniform = (bits[0] >> np.uint64(11)).astype(np.float64) / 2.0**53
    return np.asarray(np.where(uniform < 0.5, uniform - 1.0, uniform))


def short(values: Array, dtype: str, scale: float = 1.0) -> Array:
    """Three decimals: short to print, and moved off the eighths, which float16 would hold exactly."""
    thousandths = np.rint(values * 1000)
    thousandths += thousandths % 125 == 0
    return np.asarray(thousandths * scale / 1000, dtype=dtype)
