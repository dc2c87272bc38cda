"""The two formats of half precision."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array

IF_INTENDED = ". If that is intended"  # what follows is for the adapter's author, and stays out of a title


class Format(NamedTuple):
    name: str
    cast: Callable[[Array], Array]  # to float64 numbers that the format holds
    unit: float  # the largest relative error of one rounding

    @property
    def remedy(self) -> str:
        return (
            f'{IF_INTENDED}, give @difftest.backend supports={{"precision": ["{self.name}"]}} '
            "or a tolerance=. If not, ask the converter for float32"
        )


def _to_float16(array: Array) -> Array:
    with np.errstate(over="ignore"):
        return array.astype(np.float16).astype(np.float64)


def _to_bfloat16(array: Array) -> Array:
    fraction, exponent = np.frexp(array.astype(np.float64))
    return np.asarray(np.ldexp(np.rint(fraction * 256) / 256, exponent))


FORMATS = {
    one.name: one
    for one in (Format("float16", _to_float16, 2.0**-11), Format("bfloat16", _to_bfloat16, 2.0**-8))
}


def half_format(case: Case) -> Format | None:
    """The one that a case's tensors have, or that it may compute in."""
    return FORMATS.get(case.dtype) or FORMATS.get(case.precision)
