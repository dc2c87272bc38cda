"""A converter that spoils one weight tensor never passes. `tox run -e graphs` tries 500 models."""

import numpy as np
import pytest

from tests.models.generated import MAKERS, marked_name, seeds
from tests.models.support import compared, planted

pytestmark = [pytest.mark.converter, pytest.mark.usefixtures("warm_workers")]
MUST_SHOW = 100  # times a number's rounding


def rounding_of(model, random):
    """How far each number moves when every weight and input is off by one in its last digit.

    The classes of an output differ in size by up to 18 digits, so each has its own. Steps and rows share it.
    """

    def nudged(array):
        return np.nextafter(array, random.choice(np.float32([-np.inf, np.inf]), array.shape))

    right = model.run(model.weights, model.x)
    runs = (
        model.run({name: nudged(one) for name, one in model.weights.items()}, nudged(model.x))
        for _ in range(16)
    )
    moves = np.stack([np.spacing(np.abs(right)), *(np.abs(run - right) for run in runs)])
    return moves.reshape(-1, right.shape[-1]).max(axis=0)


def cases():
    yield from (("onnx", seed) for seed in seeds("onnx", 8))
    yield from (("pytorch", seed) for seed in seeds("pytorch", 2))
    yield from (pytest.param("keras", seed, marks=pytest.mark.slow) for seed in seeds("keras", 4))


@pytest.mark.parametrize(("source", "seed"), list(cases()))
def test_the_slightest_spoiling_that_shows_fails_and_none_passes(tmp_path, source, seed):
    model, random = MAKERS[source](seed), np.random.default_rng([seed, 2])
    right, rounding = model.run(model.weights, model.x), rounding_of(model, random)

    def shows(name, factor):
        spoiled = model.run(model.weights | {name: model.weights[name] * np.float32(factor)}, model.x)
        return (np.abs(spoiled - right) >= MUST_SHOW * rounding).any()

    def verdict(renamed, folder):
        folder.mkdir()
        np.savez(folder / "inputs.npz", x=model.x)
        arguments = model.save(folder, renamed), "--inputs", "inputs.npz"
        return compared(*arguments, *planted(source, file="planted_spoilers"), cwd=folder)[1][source]

    # Every other model gets the least factor that must show, and the rest a gross one.
    factors = [*(1 + 2.0**power for power in range(-20, 1)), -1.0] if seed // 8 % 2 == 0 else [0.0, -1.0]
    names = map(str, random.permutation(list(model.weights)))
    name, factor = next((name, factor) for name in names for factor in factors if shows(name, factor))
    spoiled = verdict({name: marked_name(name, factor)}, tmp_path / "spoiled")
    assert spoiled["status"] == "failed", f"{name} times {factor}: {spoiled['reason']}"
    assert verdict({}, tmp_path / "sound")["status"] == "passed"
