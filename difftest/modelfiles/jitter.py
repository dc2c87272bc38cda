"""`Jitter`: move the numbers of a user's model as another runtime's rounding might.

How far an output then moves is its sensitivity. Each format has its own file for the values inside a model.
"""

from __future__ import annotations

import zlib
from typing import NamedTuple

import numpy as np

from difftest.case.hashed import Array

_LOSS_PER_STEP = 2.0**-22
_SHIFT_SHARE = 1 / 8  # 1.6e-7 in float32
_WAVES = (1, 30)
_HALF_SIZES = {"float16": 2.0**-10, "bfloat16": 2.0**-7}  # two roundings


def is_half(dtype: object) -> bool:
    return str(dtype).removeprefix("torch.") in _HALF_SIZES


class Approximation(NamedTuple):
    """Runtimes get a sigmoid right only to within an absolute error, which a later operator may magnify."""

    shift: float
    waves: float  # how often the error changes its sign, as the argument goes from 0 to saturation


class Jitter(NamedTuple):
    size: float  # as a share of each number
    seed: int
    approximates: bool = False  # inner values and activations are moved too
    opens_layers: bool = False  # so are those inside a recurrent node of an ONNX graph
    levels: float = 0  # to simulate quantising: so many steps lie between zero and a tensor's largest number

    def within(self, dtype: object) -> Jitter:
        """For a value that is computed in this type. One that is only stored in it is exact."""
        return self._replace(size=max(self.size, _HALF_SIZES.get(str(dtype).removeprefix("torch."), 0)))

    def factors(self, shape: tuple[int, ...], salt: int) -> Array:
        return 1 + np.random.default_rng([self.seed, salt]).uniform(-self.size, self.size, shape)

    def error_of(self, function: str, place: int, dtype: object) -> Approximation:
        """In every other run a function errs alike everywhere, which adds up. In the rest nothing cancels."""
        errs_alike = self.seed % 2
        random = np.random.default_rng([self.seed, zlib.crc32(function.encode()) if errs_alike else place])
        shift = self.within(dtype).size * _SHIFT_SHARE * random.choice([-1, 1]) * random.uniform(0.7, 1)
        return Approximation(float(shift), 0 if errs_alike else random.uniform(*_WAVES))

    def of(self, array: Array) -> Array:
        """Whole numbers and halves stay: they are exact, and may be a mask, an exponent or part of a size."""
        if self.levels:  # quantisers leave biases and scales alone
            return self.on_the_grid(array) if sum(size > 1 for size in array.shape) > 1 else array
        if (exact := _exact(array)).all():
            return array
        # Two tensors of one size must not move alike, or their difference would stay as it is.
        salt = int.from_bytes(array.flat[:8].tobytes(), "little")
        return np.where(exact, array, (array * self.factors(array.shape, salt)).astype(array.dtype))

    def on_the_grid(self, array: Array) -> Array:
        if (exact := _exact(array)).all():
            return array
        step = np.abs(array[~exact].astype(np.float64)).max() / self.levels
        return np.where(exact, array, (np.rint(array / step) * step).astype(array.dtype))

    def of_state(self, array: Array, steps: int) -> Array:
        """A gate that stays open loses the same share of the state in each step."""
        loss = max(self.size, _LOSS_PER_STEP * steps) if self.approximates else 0
        return np.asarray(array * (1 - loss), array.dtype) if array.dtype.kind == "f" else array


def _exact(array: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(array * 2 == np.rint(array * 2) if array.dtype.kind == "f" else True)
