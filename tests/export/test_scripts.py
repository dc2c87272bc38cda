"""A script is its adapter's code, written out for one case. Each must agree with its backend."""

import ast
import dataclasses
import subprocess
import sys
from functools import partial

import pytest

from difftest import Case
from difftest.backends.adapter import Declaration
from difftest.backends.catalogue import BUILT_IN
from difftest.case.space import Space
from difftest.export.folder import write_script
from difftest.export.script_run import run_script
from difftest.export.scripts.candidates import candidates, inlined, one_node, script_by
from difftest.export.scripts.copied import copied
from difftest.findings.finding import Blame, Finding
from difftest.findings.signature import Signature
from difftest.judging.symptoms import symptoms_in
from difftest.judging.verdict import Mismatch, Verdict
from difftest.runtime.target import Limits
from difftest.strategies import cases
from difftest.strategies.sampling import sample
from difftest.worker.outcome import Fault
from tests.support import ROOT, everything_in, needs, started


def declared(name, keyword, default):
    """Read from the source, since not every converter can be imported here."""
    for path in (ROOT / "difftest" / "backends").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            keywords = {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ())}
            if getattr(keywords.get("name"), "value", None) == name and keyword in keywords:
                return eval(ast.unparse(keywords[keyword]), {}, Constants(HAS_TORCHSCRIPT=True))
    return default


def declared_options(name):
    return declared(name, "options", {})


class Constants(dict):
    """Those of the built-in backends' files."""

    def __missing__(self, name):
        for path in (ROOT / "difftest" / "backends").glob("*.py"):
            for statement in ast.parse(path.read_text()).body:
                if isinstance(statement, ast.AnnAssign) and statement.target.id == name:
                    return eval(ast.unparse(statement.value), {}, self)
        raise KeyError(name)


def with_wrong_values(name, case, **more):
    """A finding that is not true, so its script must exit 0."""
    wrong = tuple(Mismatch(output, "value", "", "", "") for output in case.output_names)
    verdict = Verdict("failed", "value", "run", mismatches=wrong, route=("torch.onnx.export",))
    return Finding("0", name, case, verdict, Signature(symptoms_in(verdict)), adapter=name, **more)


def with_error(name, case, message):
    verdict = Verdict(
        "failed", "exception", "convert", fault=Fault("exception", "convert", message, "KeyError")
    )
    return Finding("0", name, case, verdict, Signature(symptoms_in(verdict)), adapter=name)


def scripts_of(finding):
    space = Space.supporting({}, declared_options(finding.backend))
    source = declared(finding.backend, "source", "pytorch")
    declaration = Declaration(finding.backend, space, standalone=True, source=source)
    return [
        one.script for one in candidates(finding, finding.backend, declaration, Limits(), lambda: b"graph")
    ]


def first_with_the_layer(finding):
    return next(script for script in scripts_of(finding) if script.has_layer)


@pytest.mark.parametrize("name", ["tvm", "tflite"])
def test_a_bug_beside_the_layer_is_first_tried_without_it(name):
    assert "LSTM" not in scripts_of(with_wrong_values(name, Case(head="last_step")))[0].block
    assert "LSTM" in scripts_of(with_wrong_values(name, Case(head="last_step", layers=2)))[0].block


SMALL = {"steps": range(1, 4), "hidden_size": [3], "input_size": [2], "batch": [1, 2]}
PLAIN_LSTM = {
    "cell": ["lstm"],
    "form": ["fused"],
    "projection": [False],
    "masking": ["none", "lengths"],
    "layout": ["time_major", "batch_first"],
}


@pytest.mark.converter
@pytest.mark.parametrize("part", [0, *(pytest.param(part, marks=pytest.mark.slow) for part in (1, 2, 3))])
def test_every_route_gives_scripts_that_define_all_they_use(tmp_path, part):
    for seed, name in list(enumerate(BUILT_IN))[part::4]:
        space = {**everything_in(declared(name, "source", "pytorch")), **SMALL}
        space |= PLAIN_LSTM if "returnn" in name else {}
        for number, case in enumerate(sample(cases(**space, options=declared_options(name)), seed, 4)):
            scripts = [
                *scripts_of(with_wrong_values(name, case)),
                *scripts_of(with_error(name, case, "gone")),
            ]
            assert scripts or case.options.get("state_list"), (name, case)
            for index, script in enumerate(scripts):
                assert "difftest" not in script.source
                (tmp_path / f"{name}-{number}-{index}.py").write_text(script.source)
                (tmp_path / f"{name}-{number}-{index}-block.py").write_text(script.block)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", tmp_path]
    undefined = subprocess.run(command, capture_output=True, text=True)
    assert undefined.returncode == 0, undefined.stdout + undefined.stderr


@pytest.mark.parametrize("name", list(BUILT_IN))
def test_the_first_script_is_short_and_follows_each_option(name):
    most = {"returnn-subnet": 47, "pytorch-to-returnn": 43}.get(name, 30)  # these build a network by hand
    assert len(first_with_the_layer(with_error(name, Case(), "gone")).block.splitlines()) <= most
    for option, values in declared_options(name).items():
        findings = (
            with_error(
                name, Case(initial_state="zeros" if "state" in option else "none", options=options), "gone"
            )
            for options in ({}, {option: values[-1]})
        )
        usual, other = (first_with_the_layer(finding).source for finding in findings)
        assert usual != other or option in ("graph", "predict") or not values[1:], f"{name} ignores {option}"


@pytest.mark.parametrize(
    ("name", "stage"),
    [("keras", "Keras"), ("tflite", "TFLite"), ("returnn", "RETURNN"), ("onnx-reference", "onnx.reference")],
)
@pytest.mark.parametrize("case", [Case(), Case(layers=2, direction="bidirectional", steps=2, lengths=[1])])
def test_a_script_for_another_framework_has_no_pytorch(name, stage, case):
    first = scripts_of(with_wrong_values(name, case, blame=Blame("", stage)))[0]
    assert "import torch" not in first.source


def exit_status(tmp_path, script, finding, runner):
    write_script(script, tmp_path)
    trial = run_script(tmp_path / "repro.py", finding, runner.target, Limits(), [])
    return trial.status, trial.output + script.source


@pytest.mark.converter
@pytest.mark.parametrize(
    ("message", "status"), [("the one that was reported", 1), ("quite another mishap", 2)]
)
def test_a_script_exits_1_only_for_its_own_error(tmp_path, message, status):
    finding = with_error("torchscript", Case(), "In node 7: the one that was reported (id 0x1f)")
    (tmp_path / "repro.py").write_text(scripts_of(finding)[0].source)
    (tmp_path / "torch.py").write_text(f"raise KeyError({message!r})")
    assert subprocess.run([sys.executable, tmp_path / "repro.py"], capture_output=True).returncode == status


RICH = Case(direction="bidirectional", layers=2, steps=3, batch=2, hidden_size=2, initial_state="random")
PACKED = dataclasses.replace(RICH, lengths=[2, 3], layout="batch_first")
ONE_LAYER = dataclasses.replace(PACKED, layers=1)
BACKWARD_GRU = dataclasses.replace(ONE_LAYER, cell="gru", direction="reverse", layout="time_major")
DYNAMIC = {"traced_at": {"steps": 4, "batch": 3}}
PLAIN = Case(steps=3, batch=2, hidden_size=2)


def slow(name, *values):
    side = name in BUILT_IN and BUILT_IN[name].environment
    return pytest.param(name, *values, marks=[pytest.mark.slow, *([needs(side)] if side else [])])


@pytest.mark.converter
@pytest.mark.parametrize(
    ("name", "writer", "case"),
    [
        ("onnxruntime", partial(one_node, "onnx-to-onnxruntime"), ONE_LAYER),
        ("onnx-reference", partial(one_node, "onnx-to-reference"), Case(cell="gru", steps=2)),
        slow("openvino-onnx", partial(one_node, "onnx-to-openvino"), BACKWARD_GRU),
        slow("onnxruntime", None, dataclasses.replace(PACKED, **DYNAMIC)),
        slow("onnxruntime", partial(copied, "onnxruntime"), PACKED),
        slow("onnxruntime-dynamo", None, RICH),
        slow("onnx-reference", None, PLAIN),
        slow("torch", None, PLAIN),
        slow(
            "torchscript",
            None,
            dataclasses.replace(RICH, form="loop", hidden_size=9, options={"scripted": True}),
        ),
        slow("torch-export", None, PLAIN),
        slow("torch-compile", None, dataclasses.replace(PLAIN, options={"allow_rnn": True})),
        slow("onnx-reference", None, dataclasses.replace(PLAIN, options={"dynamo": True})),
        slow("tvm", None, dataclasses.replace(PLAIN, options={"fuse_ops": True})),
        slow("pytorch-to-ncnn", None, dataclasses.replace(RICH, returns="sequence")),
        slow(
            "pytorch-to-ncnn",
            partial(copied, "pytorch-to-ncnn"),
            dataclasses.replace(PLAIN, returns="sequence"),
        ),
        slow("pytorch-to-executorch", None, dataclasses.replace(RICH, options={"xnnpack": True})),
        slow("pytorch-to-litert", None, RICH),
        slow("pytorch-to-litert", None, dataclasses.replace(PLAIN, returns="sequence", front="embedding")),
        slow("onnx-to-litert", None, dataclasses.replace(PLAIN, cell="gru")),
        slow("onnx-to-litert", None, Case(direction="bidirectional", layers=2, options={"xnnpack": False})),
        slow(
            "returnn-gru",
            partial(copied, "returnn-gru"),
            dataclasses.replace(PACKED, cell="gru", gru_reset="before"),
        ),
        slow("tvm", None, dataclasses.replace(PLAIN, form="decoder", layers=2)),
        slow("openvino", None, RICH),
        slow("openvino-onnx", None, PACKED),
        slow("keras", None, BACKWARD_GRU),
        slow("keras", None, dataclasses.replace(ONE_LAYER, options={"graph": True}, **DYNAMIC)),
        slow(
            "keras",
            partial(copied, "keras"),
            dataclasses.replace(RICH, cell="gru", mask=[[0, 1, 1], [1, 1, 1]]),
        ),
        slow("keras-unrolled", None, dataclasses.replace(ONE_LAYER, lengths=None)),
        slow("keras-xla", None, dataclasses.replace(PLAIN, returns="state")),
        slow("tflite", None, ONE_LAYER),
        slow("keras", None, dataclasses.replace(RICH, initial_state="none", stateful=True, merge="none")),
        slow("keras-jax", None, dataclasses.replace(PACKED, returns="last", options={"predict": True})),
        slow(
            "keras-torch",
            None,
            dataclasses.replace(PLAIN, lengths=[3, 1], mask_from="embedding", reloaded=True),
        ),
        slow("keras-to-onnx", None, PACKED),
        (
            "onnx-to-onnxruntime",
            None,
            dataclasses.replace(RICH, lengths=[0, 2], coupled_gates=True, **DYNAMIC),
        ),
        slow(
            "onnx-to-onnxruntime",
            partial(copied, "onnx-to-onnxruntime"),
            dataclasses.replace(RICH, weights_as="inputs"),
        ),
        slow("onnx-to-openvino", None, PACKED),
        slow("onnx-to-reference", None, dataclasses.replace(PLAIN, peepholes=True, returns="sequence")),
        slow("onnx-to-tract", None, RICH),
        slow("onnx-to-opencv", None, RICH),
        slow("onnx-to-mnn", None, dataclasses.replace(RICH, cell="gru", lengths=[3, 3])),
        slow("returnn", None, PACKED),
        slow("returnn", partial(copied, "returnn"), PACKED),
        slow("returnn-subnet", None, dataclasses.replace(PACKED, direction="forward")),
        slow("returnn-frontend", None, dataclasses.replace(PLAIN, lengths=[3, 2])),
        slow("pytorch-to-returnn", None, dataclasses.replace(RICH, direction="forward")),
    ],
)
def test_a_script_exits_0_where_its_backend_passes(tmp_path, name, writer, case):
    finding = with_wrong_values(name, case)
    with started(name) as runner:
        assert runner.verdict(case).passed
    write = partial(
        script_by, writer or partial(inlined, name), finding=finding, declaration=runner.declaration
    )
    scripts = {
        script.source: script for exact in (False, True) if (script := write(exact=exact, limits=Limits()))
    }
    assert scripts
    for script in scripts.values():
        status, output = exit_status(tmp_path, script, finding, runner)
        assert status == 0 and "assert_allclose" in script.block, output
