"""Commands on a backend that runs in the test's own process, for tests that need thousands of calls."""

import contextlib
from unittest import mock

import difftest
from difftest.case.conditions import Condition, phrase
from difftest.errors import BackendError
from difftest.network.reference import Reference
from difftest.worker.execute import execute
from difftest.worker.outcome import Outcome
from difftest.worker.second_opinion import second_opinion
from tests.support import difftest as command
from tests.support import difftest_json

SMALL = {
    "layers": range(1, 5),
    "steps": range(1, 5),
    "hidden_size": range(1, 4),
    "input_size": range(1, 3),
    "batch": range(1, 4),
    "weight_scale": [1.0],
}


def right(model, **spoilers):
    """The right answer, with a function applied to each named output."""
    reference = Reference(model.case, model.weights)

    def run(**inputs):
        outputs = {name: array.astype("float32") for name, array in reference(inputs).items()}
        return [spoilers.get(name, lambda array: array)(array) for name, array in outputs.items()]

    return run


def negated_where(is_wrong):
    return lambda model: right(model, y=lambda y: -y if is_wrong(model.case) else y)


def triggers(result):
    """Those of a run's findings, as they are printed."""
    return {phrase([Condition(*one) for one in finding["trigger"]]) for finding in result["findings"]}


class Converter:
    """A contributor's folder. Assign `adapter` for each commit."""

    def __init__(self, folder, **keywords):
        self.folder = folder
        self.adapter = right
        self.version = "1.0"
        self.keywords = {"supports": SMALL, **keywords}

    @contextlib.contextmanager
    def _installed(self):
        backend = difftest.backend(name="toy", **self.keywords)(self.adapter)
        with mock.patch("difftest.runtime.pool.Worker", lambda *_: _Worker(backend, {"toy": self.version})):
            yield

    def command(self, *arguments):
        with self._installed():
            return command(*arguments, cwd=self.folder, variables=self._variables())

    def json(self, *arguments):
        with self._installed():
            process, result = difftest_json(*arguments, cwd=self.folder, variables=self._variables())
        assert "Traceback" not in process.stderr, process.stderr
        return {**result, "exit": process.returncode, "said": process.stdout + process.stderr}

    def run(self, *more, seed=1, cases=30):
        return self.json(
            "run", "-b", "toy.py:toy", "--workers", 1, "--seed", seed, "--max-cases", cases, *more
        )

    def _variables(self):
        return {"DIFFTEST_CACHE_DIR": str(self.folder / "cache")}


class _Worker:
    """For adapters that keep nothing between cases, so that any process is as good as a fresh one."""

    usable, renewable, dead, place = True, True, False, ""
    history = ()

    def __init__(self, backend, versions):
        self._backend = backend
        self.declaration = backend.declaration
        self.versions = versions

    def run(self, case, calls, limit, extra_seconds=0.0, opinion=None):
        try:
            outcome = execute(
                second_opinion(self._backend, opinion) if opinion else self._backend, case, calls
            )
        except BackendError as error:
            outcome = Outcome(mistake=str(error))
        outcome.versions, outcome.seconds = self.versions, 0.0
        return outcome

    def close(self):
        pass
