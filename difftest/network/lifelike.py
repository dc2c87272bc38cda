"""Numbers as deployed models meet them. Only arithmetic is used, so they are the same on every machine."""

import numpy as np

from difftest.case import Case
from difftest.case.hashed import Array, short

# The factor of each frame in turn. Ordinary frames stand between, since extreme ones alone hide faults.
_LEVELS = {
    "silent": (0, 1, 0, 0, 1),
    "tiny": (1e-3, 1, 1e-20, 1e-40, 1),  # 1e-20 has no square in float32, and 1e-40 is subnormal
    "loud": (100, 1, 10, 1000, 1),
}
_EXTREME = 3  # the place of the factor that a whole input gets
_RUN = 3  # equal steps in a row
_OUTLIER, _UNITS_PER_OUTLIER = 16.0, 16


def as_frames(kind: str, plain: Array, mixed: bool) -> Array:
    """`plain` is time-major. Unless `mixed`, every frame is of this kind."""
    steps, rows = np.arange(plain.shape[0])[:, None], np.arange(plain.shape[1])
    if kind == "repeated":
        return np.asarray(plain[steps // _RUN * _RUN, rows // 2 * 2])
    if kind == "one_hot":
        return np.asarray(np.arange(plain.shape[2]) == plain.argmax(axis=2)[..., None], plain.dtype)
    place = (steps + rows) % len(_LEVELS[kind]) if mixed else np.full(plain.shape[:2], _EXTREME)
    return np.asarray(plain * np.array(_LEVELS[kind])[place][..., None] + 0.0, plain.dtype)


def as_trained(case: Case, even: Array, gain: Array | float, outliers: bool) -> Array:
    """A matrix with all gates' rows. Its mean square is that of `even * gain`, but for the outliers."""
    size = np.abs(even) * 2 - 1
    values = np.sign(even) * 2 * size * size * size * gain
    for number, unit in enumerate(range(0, case.hidden_size if outliers else 0, _UNITS_PER_OUTLIER)):
        place = (number * case.hidden_size + unit) % len(even), number % even.shape[1]
        values[place] = even[place] * _OUTLIER
    return np.where(np.abs(values) < 0.0005, 0, short(values, case.dtype, case.weight_scale))
