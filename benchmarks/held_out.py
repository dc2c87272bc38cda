"""The faults, seeds and cases behind the counts of conversions. Tune on the other faults and other seeds."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence

from benchmarks.faults import FAULTS, with_faults
from benchmarks.local import LocalSubject
from benchmarks.port import SUPPORTS
from difftest.case import Case

HELD_OUT = tuple(FAULTS)[::2]
SEEDS = range(1000, 1010)
_SIZES = {"layers": 8, "input_size": 66, "hidden_size": 66, "steps": 130, "batch": 18}  # the largest
_SMALL_SIZE = 4


def shows(name: str, case: Case) -> bool:
    return LocalSubject(with_faults(name)).verdict(case).failed


def drawn(seed: int, small_share: float) -> Iterator[Case]:
    """Cases that any release can express. They owe nothing to its strategies, so no tuning moves them."""
    dice = random.Random(seed)
    while True:
        sizes = {
            name: dice.randint(1, _SMALL_SIZE if dice.random() < small_share else most)
            for name, most in _SIZES.items()
        }
        if dice.random() < 0.25:
            sizes["input_size"] = sizes["hidden_size"]
        lengths = tuple(dice.randint(1, sizes["steps"]) for _ in range(sizes["batch"]))
        yield Case.from_dict(
            {
                **sizes,
                **{name: dice.choice(values) for name, values in SUPPORTS.items()},
                "bias": dice.random() < 0.6,
                "layout": dice.choice(("time_major", "batch_first")),
                "initial_state": dice.choice(("none", "zeros", "random")),
                "lengths": dice.choice((None, lengths)),
                "weight_scale": dice.choice((1.0, 1.0, 1.0, 0.5, 2.0, 4.0, 8.0)),
                "seed": dice.randrange(1000),
            }
        )


def separate_faults(names: Sequence[str], count: int, seed: int) -> list[str]:
    """Structural faults, none of which is present in another's minimal case and so could hide it."""
    chosen: list[str] = []
    structural = [name for name in names if FAULTS[name].minima]
    for name in random.Random(seed).sample(structural, len(structural)):
        pairs = [pair for other in chosen for pair in ((name, other), (other, name))]
        hides = any(shows(first, FAULTS[second].minima[0]) for first, second in pairs)
        if len(chosen) < count and not hides and not shows(name, Case()):
            chosen.append(name)
    return chosen
