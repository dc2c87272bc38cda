"""Replay and scripts run what was found, or exit 2 and say why."""

import types

import pytest

from tests.cli.test_export import run_script
from tests.support import difftest, difftest_json
from tests.trust.inline import SMALL, right

REFUSING = """
import difftest
from difftest.network.reference import Reference

@difftest.backend(name="toy", supports={"layers": [1]}, forkable=True)
def toy(model):
    if model.case.layers >= 2:
        raise NotImplementedError("one layer only")
    return lambda **inputs: list(Reference(model.case, model.weights, "float32")(inputs).values())
"""


def test_a_script_keeps_the_require_that_it_was_found_under(tmp_path):
    (tmp_path / "toy.py").write_text(REFUSING)
    run = ("run", "-b", "toy.py:toy", "--require", "layers>=2", "--max-cases", 2, "--seed", 1, "--workers", 1)
    assert difftest(*run, cwd=tmp_path).returncode == 1
    (report,) = difftest_json("export", cwd=tmp_path)[1]["reports"]
    failing = run_script(tmp_path / report["folder"])
    assert failing.returncode == 1 and "one layer only" in failing.stdout + failing.stderr

    (tmp_path / "toy.py").write_text(REFUSING.replace("layers >= 2", "layers >= 200"))
    assert run_script(tmp_path / report["folder"]).returncode == 0


POISONED = """
import itertools, os
import difftest
from difftest.network.reference import Reference

calls = itertools.count()

@difftest.backend(name="toy", forkable=True)
def toy(model):
    if next(calls) and "POISONED" in os.environ:
        raise RuntimeError("an earlier case left the cache stale")
    if not model.case.bias:
        raise KeyError("bias")
    if model.case.layers >= 2:
        raise IndexError("layer")
    return lambda **inputs: list(Reference(model.case, model.weights, "float32")(inputs).values())
"""


def test_a_known_bug_is_rechecked_even_behind_what_an_earlier_case_left(tmp_path):
    (tmp_path / "toy.py").write_text(POISONED)
    difftest("run", "-b", "toy.py:toy", "--max-cases", 15, "--seed", 1, "--workers", 1, cwd=tmp_path)
    difftest("baseline", "add", cwd=tmp_path)
    run = ("run", "-b", "toy.py:toy", "--max-cases", 1, "--seed", 1, "--workers", 1)
    _, result = difftest_json(*run, cwd=tmp_path, variables={"POISONED": "1"})
    assert (sum(finding["known"] for finding in result["findings"]), result["not_rechecked"]) == (2, [])


@pytest.mark.parametrize(
    ("later", "status", "words"),
    [
        ({"options": {"route": ["exported", "traced"]}}, 1, "still fails"),
        ({"options": {"route": ["exported"]}}, 2, "traced"),
        ({"supports": {**SMALL, "options.route": ["exported"]}}, 2, "supports only options.route = exported"),
    ],
)
def test_replay_takes_the_route_that_was_the_default_then(converter, later, status, words):
    converter.keywords["options"] = {"route": ["traced", "exported"]}
    converter.adapter = lambda model: right(
        model, y=lambda y: -y if model.options["route"] == "traced" else y
    )
    (finding,) = converter.run()["findings"]
    assert finding["case"] == {}
    converter.keywords.update(later)
    result = converter.json("replay", finding["id"])
    assert result["exit"] == status and words in result["said"], result["said"]


def test_what_an_old_release_lacks_is_the_adapters_error_unless_the_converter_asks_for_it(converter):
    library = types.ModuleType("library")
    converter.adapter = lambda model: library.ops
    result = converter.run()
    assert (result["exit"], result["findings"]) == (2, [])
    assert "uses what this release lacks" in result["said"]

    exec(compile("def convert(): return library.ops", "library.py", "exec"), vars(library))
    library.library = library
    converter.adapter = lambda model: library.convert()
    result = converter.run()
    assert (result["exit"], [finding["kind"] for finding in result["findings"]]) == (1, ["exception"])
