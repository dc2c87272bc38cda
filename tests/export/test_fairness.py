"""What a maintainer would hold against a report: hidden harm, too wide a title, a false "silent"."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
from packaging.version import Version

from difftest import Case, Unsupported
from difftest.case.conditions import Condition
from difftest.errors import DifftestError
from difftest.export import first_failing
from difftest.export.folder import read_exported
from difftest.export.machine import without_folders
from difftest.export.newest import Newest, blame_after
from difftest.export.script_run import ScriptRun
from difftest.export.title import LONGEST
from difftest.findings.baseline import read_baseline
from difftest.findings.finding import Blame
from difftest.findings.store import Store
from difftest.runtime.target import Target
from tests.export.test_reports import FROZEN, exported, raising, shrunk, toy  # noqa: F401
from tests.support import difftest_json
from tests.trust import inline
from tests.trust.inline import negated_where, right

# ruff: noqa: F811


def script_of(toy, report):
    return (toy.folder / report["folder"] / "repro.py").read_text()


def test_a_script_has_the_smallest_case_in_which_rows_are_lost(toy):
    toy.keywords["supports"] |= {"layers": [1], "direction": ["forward"]}
    toy.adapter = lambda model: right(model, h_n=lambda states: states[:, 0])
    (name,) = shrunk(toy)
    report = exported(toy)[name]
    assert "Case(batch=2)" in script_of(toy, report) and report["silent"]
    assert read_exported(toy.folder / report["folder"]).case.batch == 1


def test_an_axis_of_size_one_that_loses_nothing_is_no_silent_bug(toy):
    toy.adapter = lambda model: right(model, h_n=lambda states: states[None])
    (name,) = shrunk(toy)
    report = exported(toy)[name]
    assert "Case()" in script_of(toy, report) and not report["silent"]
    assert "no error or warning" not in report["text"]


def test_a_script_has_an_error_well_clear_of_the_tolerance(toy):
    toy.adapter = lambda model: right(model, y=lambda y: y + np.float32(4e-4 * model.case.steps))
    name, *_ = shrunk(toy)
    assert "Case(steps=3)" in script_of(toy, exported(toy, name)[name])


def test_an_error_far_below_float32_is_not_called_a_bug(toy):
    def adapter(model):
        reference = inline.Reference(model.case, model.weights)
        return lambda **inputs: [array + 1e-11 for array in reference(inputs).values()]

    toy.keywords["supports"] |= {"dtype": ["float64"]}
    toy.adapter = adapter
    name, *_ = shrunk(toy, dtype="float64")
    report = exported(toy, name)[name]
    assert report["label"] == "negligible" and "off by about 1e-11" in report["text"]


@pytest.mark.parametrize(
    ("printed", "is_silent"),
    [
        (lambda case: "" if case.bias else "Warning: falling back on zeros", False),
        (lambda case: "Warning: the bias may be ignored", False),
        (lambda case: "Warning: no GPU was found", True),
        (lambda case: "" if case.bias else "Warning: bias_initializer is deprecated", True),
        (lambda case: "" if case.bias else "Converting 3 nodes", True),
    ],
)
def test_a_bug_is_silent_only_without_a_warning_about_it(toy, monkeypatch, printed, is_silent):
    run = inline._Worker.run
    monkeypatch.setattr(
        inline._Worker,
        "run",
        lambda self, case, *more, **named: dataclasses.replace(
            run(self, case, *more, **named), log=printed(case)
        ),
    )
    toy.adapter = negated_where(lambda case: not case.bias)
    (name,) = shrunk(toy, bias=False)
    report = exported(toy)[name]
    assert report["silent"] == is_silent == ("with no error or warning" in report["text"])
    assert ("Warning: " in report["text"]) != is_silent
    assert ("comes out right gets too" in report["text"]) == ("ignored" in printed(Case()))


def test_a_condition_that_only_another_bug_makes_necessary_is_not_claimed(toy):
    def adapter(model):
        if model.case.layers > 1 and model.case.initial_state == "none":
            raise ValueError("cannot stack")
        if model.case.initial_state != "none":
            raise_another_way(model)
        return right(model)

    def raise_another_way(model):
        raise ValueError("cannot stack")

    toy.adapter = adapter
    (name,) = shrunk(toy, layers=2)
    shrunk(toy, initial_state="zeros")
    with Store(toy.folder / ".difftest") as store:
        needs = (Condition("layers", ">=", 2), Condition("initial_state", "==", "none"))
        store.amend(dataclasses.replace(store.finding(name), triggers=(needs,)))
    report = exported(toy)[name]
    assert report["title"] == "toy raises ValueError for a stacked LSTM"
    assert "It happens when there are 2 or more layers." in report["text"]
    assert "the initial state is left out. That may not be needed" in report["text"]


def test_a_rule_names_no_cell_that_the_backend_declines(toy):
    toy.keywords["supports"] |= {"cell": ["lstm", "gru", "rnn_tanh"]}

    def adapter(model):
        if model.case.cell == "rnn_tanh":
            raise Unsupported("no RNN")
        return raising(ValueError("no bias"), lambda case: case.cell == "lstm" and not case.bias)(model)

    toy.adapter = adapter
    (name,) = shrunk(toy, bias=False)
    with Store(toy.folder / ".difftest") as store:
        needs = (Condition("cell", "in", ("lstm", "rnn_tanh")), Condition("bias", "==", False))
        store.amend(dataclasses.replace(store.finding(name), triggers=(needs,)))
    assert "- the layer is an LSTM\n- the layer has no bias" in exported(toy)[name]["text"]


def test_a_title_names_a_size_that_must_be_small(toy):
    toy.adapter = raising(ValueError("strides"), lambda case: case.input_size == 1 and case.steps > 2)
    (name,) = shrunk(toy, steps=3)
    assert (
        exported(toy)[name]["title"]
        == "toy raises ValueError for an LSTM with input_size = 1 and length >= 3"
    )


def test_a_title_without_room_for_the_whole_trigger_says_so(toy):
    needs = {"layers": 2, "bias": False, "direction": "bidirectional", "layout": "batch_first", "batch": 2}

    def is_wrong(case):
        sizes = case.layers > 1 and case.batch > 1 and case.initial_state != "none"
        return sizes and (case.bias, case.direction, case.layout) == (False, "bidirectional", "batch_first")

    toy.adapter = raising(ZeroDivisionError("division by zero"), is_wrong)
    (name,) = shrunk(toy, initial_state="zeros", **needs)
    title = exported(toy)[name]["title"]
    assert len(title) <= LONGEST and title.endswith(", in some cases") and "bidirectional" in title


def test_the_baseline_keeps_what_became_of_a_report(toy):
    toy.adapter = negated_where(lambda case: not case.bias)
    (name,) = shrunk(toy, bias=False)
    toy.command("baseline", "add", "--status", "filed")
    toy.command("baseline", "add", name)
    path = toy.folder / "difftest-baseline.toml"
    assert read_baseline(path)[0].status == "filed"
    path.write_text(path.read_text().replace('"filed"', '"field"'))
    with pytest.raises(DifftestError, match="status cannot be 'field'"):
        read_baseline(path)


@pytest.mark.parametrize(
    ("results", "said"),
    [
        ("FFFFFF", "as far back as onnx 1.18.0."),
        ("PPPPFF", "passes on onnx 1.21.0 and fails on 1.22.0. "),
        ("PPPPPP", "passes on onnx 1.23.0 and fails on 1.24.0. "),
        ("PP??FF", "passes on onnx 1.19.0 and fails on 1.22.0, and the releases between could not be tried"),
        ("??FFFF", "as far back as onnx 1.21.0."),
        ("??????", None),
    ],
)
def test_what_is_said_of_older_releases(monkeypatch, results, said):
    releases = [Version(f"1.{minor}.0") for minor in range(18, 26)]
    by_request = {f"onnx=={release}": result for release, result in zip(releases, results, strict=False)}
    monkeypatch.setattr(first_failing, "published_releases", lambda python, name: releases)
    monkeypatch.setattr(
        first_failing, "lay_over", lambda base, requests, notify: dataclasses.replace(base, requests=requests)
    )

    def run(target):
        result = by_request[target.environment.requests[0]]
        return ScriptRun("PF?".index(result), "", result == "F")

    finding = dataclasses.replace(
        read_exported(FROZEN / "onnx-reference-de317302"), blame=Blame("ONNX", "onnx.reference")
    )
    history = first_failing.history_of(finding, Target("onnx-reference"), run, print)
    assert said in history.text if said else history is None


ADAPTER = """
import onnxruntime

import difftest


def ignoring(attribute, value=None):
    @difftest.backend(name="ignoring", source="onnx", supports={"layout": ["time_major"]}, forkable=True)
    def convert(model):
        for node in model.onnx.graph.node:
            kept = [one for one in node.attribute if one.name != attribute or value not in (None, one.s)]
            del node.attribute[:]
            node.attribute.extend(kept)
        session = onnxruntime.InferenceSession(model.onnx.SerializeToString())
        return lambda **inputs: session.run(None, inputs)

    return convert


reset = ignoring("linear_before_reset")
reverse = ignoring("direction", b"reverse")
"""


@pytest.mark.converter
@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "case", "by", "said"),
    [
        ("reset", '{"cell": "gru", "steps": 2}', "exporter", "An ordinary export meets this too"),
        ("reverse", '{"direction": "reverse", "steps": 2}', "hand-built graph", "Only a hand-built graph"),
    ],
)
def test_a_report_says_whether_an_exporter_writes_such_a_graph(tmp_path, function, case, by, said):
    (tmp_path / "adapter.py").write_text(ADAPTER)
    (tmp_path / "case.json").write_text(case)
    difftest_json("shrink", "case.json", "-b", f"adapter.py:{function}", cwd=tmp_path)
    (report,) = difftest_json("export", cwd=tmp_path)[1]["reports"]
    assert report["reach"]["by"] == by and said in (tmp_path / report["folder"] / "report.md").read_text()


def test_a_log_names_no_home_folder():
    home = Path.home()
    assert without_folders(f"g++ {home}/op.cc -L{home}/lib /a{home}/b") == f"g++ ~/op.cc -L~/lib /a{home}/b"


def test_a_bug_that_only_the_baseline_has_kept_still_gets_a_control(toy):
    toy.adapter = negated_where(lambda case: not case.bias)
    (name,) = shrunk(toy, bias=False)
    toy.command("baseline", "add")
    shutil.rmtree(toy.folder / ".difftest")
    toy.run(cases=5)
    assert read_exported(toy.folder / exported(toy, name)[name]["folder"]).nearest_passing == Case()


def test_a_rule_keeps_a_usual_condition_without_which_many_models_pass(toy):
    def is_wrong(case):
        return not case.bias and (case.layers == 1 or case.cell == "gru")

    toy.adapter = raising(IndexError("out of range"), is_wrong)
    name, *_ = shrunk(toy, bias=False)
    rule = exported(toy, name)[name]["stated_rule"]
    assert rule["failing"] == rule["inside"] >= 22 and len(rule["conditions"]) == 2


@pytest.mark.parametrize(
    ("cured_by", "project"),
    [(("torch",), "PyTorch"), (("onnxscript", "torch"), "ONNX Script"), ((), "ONNX Script")],
)
def test_a_bug_that_another_projects_release_cures_is_that_projects(cured_by, project):
    finding = read_exported(FROZEN / "onnx-reference-de317302")
    verdict = dataclasses.replace(finding.verdict, route=("torch.onnx.export(dynamo=True)", "ONNX Script"))
    finding = dataclasses.replace(finding, verdict=verdict, blame=Blame("ONNX Script", "ONNX Script"))
    assert blame_after(Newest("", not cured_by, cured_by), finding).project == project


def test_a_report_says_that_only_a_later_call_fails(toy):
    def adapter(model):
        run, calls = right(model), []

        def counting(**inputs):
            calls.append(inputs)
            if calls[1:]:
                raise ValueError("the state has the wrong shape")
            return run(**inputs)

        return counting

    toy.adapter = adapter
    (name,) = shrunk(toy)
    report = exported(toy)[name]
    assert report["title"] == "toy raises ValueError for an LSTM on a second call"
    assert "The first call works" in report["text"]
