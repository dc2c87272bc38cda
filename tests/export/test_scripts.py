"""Scripts are made from the built-in adapters' own source, so every branch of each must specialise."""

import ast
import dataclasses
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from difftest import Case, Model
from difftest.backends.adapter import Declaration
from difftest.backends.catalogue import BUILT_IN
from difftest.campaign.settings import Settings
from difftest.campaign.setup import target_of
from difftest.case.space import Space
from difftest.export.literals import DATA_FILE
from difftest.export.route import route_source
from difftest.export.script import standalone_script
from difftest.export.specialize import specialize
from difftest.export.trial_run import run_script
from difftest.findings.finding import Finding, Pattern
from difftest.judging.signs import signs_of
from difftest.judging.verdict import Verdict
from difftest.runtime.pool import Pool
from difftest.runtime.runner import Runner
from difftest.runtime.target import Limits
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from difftest.worker.outcome import Fault
from tests.support import EVERYTHING, ROOT


def specialised(source, **fields):
    case = Case(**fields)
    return specialize(textwrap.dedent(source), {"model": Model(case, {"fast": False}), "case": case}).strip()


BRANCHES = """
    def build(model: Model, size: int = 1) -> Run:
        case = model.case
        if case.layers > 2:
            return deep(model, case.layers)
        elif size and not case.bias:
            # A reason that the reader needs.
            size += 1
        elif model.options["fast"]:
            size = 0
        else:
            size = f"{size}-{case.cell}"
        return run(model.module, size if case.bias else None)
"""


@pytest.mark.parametrize(
    ("fields", "body"),
    [
        ({"layers": 3}, "return deep(3)"),
        ({}, "size = f'{size}-lstm'\nreturn run(module, size)"),
        ({"options": {"fast": True}}, "size = 0\nreturn run(module, size)"),
        (
            {"bias": False},
            "if size:\n    # A reason that the reader needs.\n    size += 1\n"
            "else:\n    size = f'{size}-lstm'\nreturn run(module, None)",
        ),
    ],
)
def test_only_the_branch_taken_is_left(fields, body):
    assert specialised(BRANCHES, **fields) == "def build(size=1):\n" + textwrap.indent(body, "    ")


def declared_options(name):
    """Read from the source, since not every converter can be imported here."""
    for path in (ROOT / "difftest" / "backends").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            keywords = {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ())}
            if getattr(keywords.get("name"), "value", None) == name and "options" in keywords:
                return eval(ast.unparse(_resolved(keywords["options"])), {"HAS_TORCHSCRIPT": True})
    return {}


def _resolved(node):
    for path in (ROOT / "difftest" / "backends").glob("*.py") if isinstance(node, ast.Name) else ():
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, (ast.Assign, ast.AnnAssign)) and ast.unparse(statement).startswith(
                node.id
            ):
                return statement.value
    return node


SMALL = {**EVERYTHING, "steps": range(1, 4), "hidden_size": [3], "input_size": [2], "batch": [1, 2]}


def fixed_finding(name, case):
    verdict = Verdict(
        "failed", "exception", "convert", fault=Fault("exception", "convert", "since fixed", "KeyError")
    )
    return Finding("0", name, case, verdict, Pattern(signs_of(verdict)))


@pytest.mark.converter
def test_every_route_gives_a_script_that_defines_all_it_uses_and_follows_the_case(tmp_path):
    for seed, name in enumerate(BUILT_IN):
        options = declared_options(name)
        declaration = Declaration(name, Space.supporting({}, options))
        for number, case in enumerate(sample(cases(**SMALL, options=options), seed, 2)):
            script = standalone_script(fixed_finding(name, case), name, declaration, Limits())
            (tmp_path / f"{name}-{number}.py").write_text(script.source)
        plain = route_source(name, Case(), declaration.space.option_defaults, False).code
        for option, values in options.items():
            other = Case(initial_state="random", form="loop_append", options={option: values[-1]})
            codes = {
                route_source(name, case, declaration.space.option_defaults, False).code
                for case in (other, dataclasses.replace(other, options={}))
            }
            assert len(codes) == 2, f"{name} ignores {option}"
        assert "Unsupported" not in plain and "NotImplementedError(" not in plain
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", tmp_path]
    undefined = subprocess.run(command, capture_output=True, text=True)
    assert undefined.returncode == 0, undefined.stdout + undefined.stderr


RICH = Case(
    direction="bidirectional",
    layers=2,
    steps=3,
    batch=2,
    hidden_size=2,
    initial_state="random",
    layout="batch_first",
)


@pytest.mark.converter
@pytest.mark.parametrize(
    ("name", "case"),
    [
        pytest.param(
            "torchscript",
            dataclasses.replace(RICH, form="loop", hidden_size=9, options={"scripted": True}),
            marks=pytest.mark.slow,
        ),
        ("onnxruntime", dataclasses.replace(RICH, lengths=[2, 3], traced_at={"steps": 4, "batch": 3})),
        pytest.param(
            "keras",
            dataclasses.replace(RICH, cell="gru", mask=[[0, 1, 1], [1, 1, 1]]),
            marks=pytest.mark.slow,
        ),
        pytest.param("returnn", dataclasses.replace(RICH, lengths=[2, 3]), marks=pytest.mark.slow),
    ],
)
def test_a_script_exits_0_where_its_backend_passes(tmp_path, name, case):
    finding = fixed_finding(name, case)
    with Pool(1, Limits()) as pool:
        runner = Runner(pool, target_of(name, Settings(), print)).start()
    script = standalone_script(finding, name, runner.declaration, Limits())
    (tmp_path / "repro.py").write_text(script.source)
    np.savez(tmp_path / DATA_FILE, **script.stored)
    trial = run_script(tmp_path / "repro.py", finding, runner.target, Limits(), [])
    assert trial.status == 0 and "h_n is right" in trial.output, trial.output
