"""Prints what a program can rely on: names, arguments, flags, and the numbers of some cases."""

import hashlib
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import click

import difftest
from difftest.cli import main
from difftest.strategies import cases


def flags(command, path):
    yield from (f"{path} {flag}" for parameter in command.params for flag in parameter.opts)
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from flags(command.get_command(None, name), f"{path} {name}")


def names():
    yield from difftest.__all__
    for function in (difftest.backend, difftest.suite, difftest.assert_matches, difftest.Model, cases):
        yield from (f"{function.__name__}({name})" for name in inspect.signature(function).parameters)
    for value in (difftest.Case(), difftest.Model(difftest.Case())):
        yield from (f"{type(value).__name__}.{name}" for name in dir(value) if not name.startswith("_"))
    yield from flags(main, "difftest")
    usage = subprocess.check_output([sys.executable, "-m", "pytest", "--help"], text=True)
    yield from sorted(set(re.findall(r"--difftest-[a-z-]*[a-z](?==)", usage)))


def numbers(case):
    """A digest of all that an adapter is given, but for the PyTorch module."""
    given = []

    @difftest.backend(supports={"masking": case.masking, **{name: getattr(case, name) for name in NARROW}})
    def spy(model):
        given.extend([model.weights, model.example_inputs, model.dynamic_axes])
        return lambda **inputs: given.append(inputs) or ()

    try:
        difftest.assert_matches(spy, case)
    except AssertionError:
        text = json.dumps(given, default=lambda array: [str(array.dtype), array.tolist()])
        return hashlib.sha256(text.encode()).hexdigest()[:12]


NARROW = (
    "cell",
    "form",
    "direction",
    "layout",
    "returns",
    "dtype",
    "projection",
    "dynamic_steps",
    "dynamic_batch",
)
CASES = map(difftest.Case.from_json, Path(__file__).with_name("cases.jsonl").read_text().splitlines())
print(json.dumps({"names": list(names()), "numbers": [numbers(case) for case in CASES]}, indent=0))
