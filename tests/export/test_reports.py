"""From a user's own adapter to a report: its title, trigger, label and grouping."""

import dataclasses
import json
from types import SimpleNamespace

import pytest
from packaging.version import Version

import difftest
from difftest.case import unrolled_cells
from difftest.case.axes import AXES
from difftest.case.conditions import Condition, phrase
from difftest.case.kinds import Choice
from difftest.case.rows import TRAITS
from difftest.export import exporter, newest, trigger_check
from difftest.export.folder import read_exported, read_findings
from difftest.export.script_run import ScriptRun
from difftest.export.words import Words
from difftest.findings.baseline import read_baseline
from difftest.findings.facts import title
from difftest.findings.finding import Blame
from difftest.findings.log import PART_OF
from difftest.findings.store import Store
from difftest.judging.variants import variants
from difftest.runtime.target import Target
from difftest.worker.key_line import key_line
from tests.support import ROOT
from tests.trust.inline import SMALL, Converter, negated_where, right

FROZEN = ROOT / "tests/frozen/project/reports"


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Its adapter lives in this process, where no script can import it."""
    monkeypatch.setattr(exporter, "run_script", lambda *_: ScriptRun(1, "", True))
    return Converter(tmp_path, supports={**SMALL, "cell": ["lstm", "gru"], "batch": range(1, 13)})


def shrunk(toy, **fields):
    (toy.folder / "start.json").write_text(json.dumps(fields))
    return [finding["id"] for finding in toy.json("shrink", "start.json", "-b", "toy.py:toy")["findings"]]


def exported(toy, *subjects):
    """By id: the entry of the JSON result, with the report's text and triggers."""
    result = toy.json("export", *subjects, "-b", "toy.py:toy")
    assert result["exit"] == 0, result["said"]
    reports = {}
    for entry in result["reports"]:
        folder = toy.folder / entry["folder"]
        triggers = set(map(phrase, read_exported(folder).triggers))
        reports[entry["id"]] = {**entry, "text": (folder / "report.md").read_text(), "triggers": triggers}
    return reports


def raising(error, where):
    def adapter(model):
        if where(model.case):
            raise error
        return right(model)

    return adapter


def test_a_trigger_that_fails_only_on_two_changes_at_once_is_corrected(toy):
    toy.adapter = negated_where(lambda case: case.layers > 1 and (case.bias or case.layout == "time_major"))
    (name,) = shrunk(toy, layers=2)
    report = exported(toy)[name]
    assert report["triggers"] == {"layers >= 2 and bias = true", "layers >= 2 and layout = time_major"}
    assert report["title"] == "Stacked LSTM with a bias gives wrong values for the output sequence in toy"
    test, rule = report["trigger_test"], report["stated_rule"]
    assert "- there are 2 or more layers\n- the layer has a bias\n\nOf " in report["text"]
    assert f"Of {rule['inside']} random models" in report["text"] and rule["failing"] == rule["inside"] >= 22
    assert "Other models may meet it too" in report["text"] and "miss one condition" not in report["text"]
    assert test["failing"] == test["inside"] >= 22 and test["failing_outside"] == 0


def test_a_second_way_in_is_added_to_the_trigger(toy):
    def is_wrong(case):
        return case.direction == "bidirectional" if case.cell == "lstm" else case.layers > 1

    toy.adapter = raising(IndexError("list index out of range"), is_wrong)
    name, *_ = shrunk(toy, direction="bidirectional")
    assert exported(toy, name)[name]["triggers"] == {
        "cell = lstm and direction = bidirectional",
        "cell = gru and layers >= 2",
    }


def test_the_tested_trigger_reaches_the_store_and_from_there_the_baseline(toy):
    toy.adapter = raising(IndexError("out of range"), lambda case: case.layers > 1 and case.bias)
    (name,) = shrunk(toy, layers=2)
    with Store(toy.folder / ".difftest") as store:
        finding = store.finding(name)
        store.amend(dataclasses.replace(finding, triggers=(finding.trigger[:1],)))
    assert exported(toy)[name]["triggers"] == {"layers >= 2 and bias = true"}
    toy.command("baseline", "add")
    assert read_baseline(toy.folder / "difftest-baseline.toml")[0].ways[0].triggers == finding.triggers


def test_a_stored_alternative_that_is_too_wide_is_corrected(toy):
    toy.adapter = raising(IndexError("out of range"), lambda case: case.layers > 1)
    (name,) = shrunk(toy, layers=2)
    with Store(toy.folder / ".difftest") as store:
        finding = store.finding(name)
        store.amend(
            dataclasses.replace(finding, triggers=(finding.trigger, (Condition("bias", "==", False),)))
        )
    assert exported(toy)[name]["triggers"] == {"layers >= 2"}


def test_a_trigger_does_not_take_in_the_failures_of_another_bug(toy):
    toy.adapter = raising(RuntimeError("failed"), lambda case: case.layers > 1 or not case.bias)
    shrunk(toy, layers=2, bias=False)
    with Store(toy.folder / ".difftest") as store:  # as if nothing had said that they are one
        ways = store.history().ways
        for way in ways:
            store.amend(dataclasses.replace(way, part_of=""))
            store.note(way.id, PART_OF)
    reports = exported(toy)
    assert sorted(sorted(reports[way.id]["triggers"]) for way in ways) == [["bias = false"], ["layers >= 2"]]


def test_rare_exceptions_that_no_axis_explains_do_not_split_the_trigger(toy):
    def is_wrong(case):
        return (case.layers > 1 or not case.bias) and case.seed % 29 != 7

    toy.adapter = raising(IndexError("list index out of range"), is_wrong)
    name, *_ = shrunk(toy, layers=2)
    assert exported(toy, name)[name]["triggers"] == {"layers >= 2", "bias = false"}


def test_sizes_that_follow_no_rule_are_not_listed(toy):
    toy.adapter = raising(
        ValueError("the layout has the wrong rank"), lambda case: case.batch in (4, 6, 9, 10)
    )
    (name,) = shrunk(toy, batch=4)
    report = exported(toy)[name]
    assert report["title"] == "toy raises ValueError for an LSTM, depending on the batch size"
    assert "it depends on batch" in report["text"] and "[4" not in report["text"]
    assert report["triggers"] == {"batch >= 4 and batch <= 10 and batch not in [5, 7, 8]"}
    assert title(read_exported(toy.folder / report["folder"])).endswith("(it depends on batch)")


def test_a_report_says_how_often_it_fails_if_no_trigger_holds(toy):
    toy.adapter = raising(ValueError("bad luck"), lambda case: case.seed % 2 == 0)
    (name,) = shrunk(toy)
    report = exported(toy)[name]
    assert report["trigger_test"] is None and "It can happen with no special setting" in report["text"]
    assert 0 < report["stated_rule"]["failing"] < report["stated_rule"]["inside"]
    assert report["title"] == "toy raises ValueError for an LSTM, in some cases"


def test_when_the_time_runs_out_the_runs_trigger_is_given_with_a_hedge(toy, monkeypatch):
    conversions = []
    toy.adapter = raising(ValueError("stacked"), lambda case: conversions.append(case) or case.layers > 1)
    (name,) = shrunk(toy, layers=2)
    monkeypatch.setattr(trigger_check, "time", SimpleNamespace(monotonic=lambda: len(conversions)))
    conversions.clear()
    report = exported(toy, "--max-time", "10s")[name]
    assert report["trigger_test"] is None and len(conversions) < 20
    assert "It can happen when there are 2 or more layers." in report["text"]
    assert report["title"].endswith(", in some cases")
    report = exported(toy, "--max-time", "5m")[name]
    assert report["triggers"] == {"layers >= 2"} and "It happens when" in report["text"]


def test_a_trigger_that_is_right_takes_few_short_cases_and_the_same_on_any_workers(toy):
    conversions = []
    toy.adapter = raising(ValueError("no bias"), lambda case: conversions.append(case) or not case.bias)
    (name,) = shrunk(toy, bias=False)
    tried = []
    for workers in ("1", "3"):
        conversions.clear()
        test = exported(toy, "--workers", workers)[name]["trigger_test"]
        assert (test["inside"], test["failing"], test["outside"], test["failing_outside"]) == (22, 22, 22, 0)
        assert len(conversions) < 55 and max(map(unrolled_cells, conversions)) <= 8
        tried.append(set(conversions))
    assert tried[0] == tried[1]


@pytest.mark.parametrize(
    ("error", "label"),
    [
        (NotImplementedError("two layers"), "missing feature"),
        (RuntimeError("Stacking is not supported yet"), "missing feature"),
        (TypeError("unsupported operand type(s) for +: 'int' and 'NoneType'"), "bug"),
    ],
)
def test_a_missing_feature_is_labelled_as_that(toy, error, label):
    toy.adapter = raising(error, lambda case: case.layers > 1)
    (name,) = shrunk(toy, layers=2)
    report = exported(toy)[name]
    assert report["label"] == label and f"> **{label.capitalize()}**, for toy" in report["text"]
    assert ("does not support a stacked LSTM" in report["title"]) == (label != "bug")


def test_the_baseline_gives_the_cause_and_joins_findings(toy):
    def adapter(model):
        if not model.case.bias:
            raise KeyError("bias_ih_l0")
        return negated_where(lambda case: case.layers > 1)(model)

    toy.adapter = adapter
    (silent,), loud = shrunk(toy, layers=2), shrunk(toy, bias=False)[-1]
    toy.command(
        "baseline", "add", "--reason", "`load` counts <b>wrongly</b>.", "--link", "https://example.org/1"
    )
    assert len({report["folder"] for report in exported(toy).values()}) == 2  # one reason is not one cause

    assert "no entry 'nothing'" in toy.command("baseline", "add", loud, "--same-as", "nothing").stderr
    toy.command("baseline", "add", loud, "--same-as", silent, "--label", "deprecated route")
    toy.command("baseline", "add", loud)
    assert f"It replaces reports/toy-{loud}" in toy.command("export", "-b", "toy.py:toy").stdout
    reports = exported(toy, loud)  # a joined id leads to the whole report
    assert reports[loud]["folder"] == reports[silent]["folder"] == f"reports/toy-{silent}"
    text = reports[loud]["text"]
    assert reports[loud]["label"] == "deprecated route" and "KeyError for an LSTM" in text
    assert "Likely cause: `load` counts \\<b>wrongly\\</b>." in text and "<https://example.org/1>" in text
    replayed = toy.json("replay", reports[loud]["folder"], "-b", "toy.py:toy")
    assert [verdict["id"] for verdict in replayed["verdicts"]] == [silent, loud]


def test_a_damaged_list_of_joined_findings_is_refused(tmp_path):
    document = json.loads((FROZEN / "homemade-985efcc0/finding.json").read_text())
    (tmp_path / "finding.json").write_text(json.dumps({**document, "joined": 3}))
    with pytest.raises(difftest.DifftestError, match="joined must be a list"):
        read_findings(tmp_path)


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ("Sizes differ.\nDo not pass a list.", "Sizes differ."),
        (
            "Failed in a.cpp:1:\nCheck 'ok' failed at b.cpp:2:\nRanks must agree\nSummary:\n-- failed: LSTM",
            "Ranks must agree",
        ),
        ("Found these conflicts:\n- 3 is static", "3 is static"),
        (f"Op({'name=(1, 2), ' * 40}) needs one dtype", "Op(...) needs one dtype"),
        ("Evaluating node 6\n\nCaused by:\n    0: Setting inputs\n    1: 1 != 2", "1 != 2"),
        ("", ""),
    ],
)
def test_the_line_of_an_error_that_says_what_is_wrong(message, line):
    assert key_line(message) == line


@pytest.mark.parametrize("dialect", ["pytorch", "onnx", "keras", "returnn"])
def test_every_feature_and_diagnosis_has_plain_words(dialect):
    words = Words(read_exported(FROZEN / "homemade-985efcc0"), dialect)
    values = [(name, axis.values) for name, axis in AXES.items() if isinstance(axis, Choice)]
    for name, own in [*values, *((name, (False, True)) for name in TRAITS)]:
        assert not [
            value for value in own if words.clause(Condition(name, "==", value)) == f"{name} is {value}"
        ]
    assert all("{" not in words.filled(variant.effect) for variant in variants().values())
    assert words.clause(Condition("hidden_size % 8", "!=", 0)).endswith(" is not a multiple of 8")
    assert words.clause(Condition("direction", "!=", "forward")).endswith(" or in both directions")
    assert (
        words.clause(Condition("options.scripted", "==", True)) == "scripted is True"
    )  # a user's own option


@pytest.mark.parametrize(
    ("released", "trial", "fails", "said"),
    [
        ("1.24.0", None, True, "It fails on the newest release, onnx 1.24.0."),
        ("2.0", ScriptRun(1, "", True), True, "It still fails on the newest release, onnx 2.0."),
        ("2.0", ScriptRun(0, "", False), False, "It is fixed in the newest release, onnx 2.0."),
        (
            "2.0",
            ScriptRun(2, "ImportError: gone", False),
            None,
            "stops for another reason: ImportError: gone",
        ),
    ],
)
def test_what_is_said_of_the_newest_release(monkeypatch, released, trial, fails, said):
    installed = []
    monkeypatch.setattr(
        newest, "published_releases", lambda python, name: [Version("1.0"), Version(released)]
    )
    monkeypatch.setattr(
        newest, "with_whole_releases", lambda base, pins, notify: installed.extend(pins) or base
    )
    finding = read_exported(FROZEN / "onnx-reference-de317302")
    blamed = dataclasses.replace(finding, blame=Blame("ONNX", "onnx.reference"))
    status = newest.try_newest(blamed, Target("onnx-reference"), lambda target: trial, print)
    assert status.fails is fails and said in status.text
    assert installed == ([] if trial is None else ["onnx==2.0"])


def test_the_index_is_never_asked_for_a_users_own_package(monkeypatch):
    monkeypatch.delattr(newest, "published_releases")
    finding = dataclasses.replace(
        read_exported(FROZEN / "homemade-985efcc0"), blame=Blame("homemade", "homemade")
    )
    assert newest.try_newest(finding, Target("adapter.py:convert"), None, print) == newest.UNTRIED
