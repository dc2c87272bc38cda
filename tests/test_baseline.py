import dataclasses
import re
import shutil

import pytest

from difftest import Case
from difftest.case.conditions import Condition
from difftest.errors import InvalidInput
from difftest.findings.baseline import add_to_baseline, read_baseline, remove_from_baseline
from difftest.findings.entry import Entry
from difftest.findings.finding import Finding
from difftest.findings.signature import Signature
from difftest.judging.symptoms import Symptom
from difftest.judging.verdict import Verdict
from tests.plugin.planted import ADAPTER, plant
from tests.support import difftest, difftest_json

NAME = "difftest-baseline.toml"


def entry(name, case, signature, triggers, reason, link="", **more):
    way = Finding(name, "toy", case, Verdict("unsupported"), signature, triggers, minimal=True, known=True)
    way = dataclasses.replace(way, **{"reproduces": "always", "status": "still failing", **more})
    return Entry((way,), reason=reason, link=link)


def changed(bug, **fields):
    return dataclasses.replace(bug, ways=(dataclasses.replace(bug.ways[0], **fields), *bug.ways[1:]))


def with_ways(bug, *cases):
    others = (
        dataclasses.replace(bug.ways[0], id=f"way{case.layers}", case=case, part_of=bug.id) for case in cases
    )
    return dataclasses.replace(bug, ways=(bug.ways[0], *others))


PLAIN = entry(
    "aaaa0001",
    Case(layers=2),
    Signature(frozenset({Symptom("value", "c_n")})),
    ((Condition("layers", ">=", 2),),),
    reason="Wrong since 1.4",
)
EVERYTHING = entry(
    "aaaa0002",
    Case(steps=2, mask=[[0, 1]], traced_at={"steps": 3, "batch": 1}, options={"opt level": "O2"}),
    Signature(
        frozenset({Symptom("exception", "convert KeyError Graph.<locals>.add"), Symptom("shape", "")}),
        variant="gates",
        data_dependent=True,
    ),
    (
        (Condition("steps * batch", ">", 8), Condition("hidden_size % 8", "!=", 0)),
        (Condition("cell", "not in", ("gru", "rnn_tanh")), Condition("steps", "==", "batch")),
        (Condition("options.mode", "in", ("1", 1, None, "a, b", "true")), Condition("gaps", "==", True)),
        (Condition("weight_scale", "<=", 0.125), Condition("options.pass", "==", "x in y")),
        (),
    ),
    scope=(Condition("bias", "==", False),),
    reproduces="sequence",
    sequence=(Case(), Case(options={"opset": None})),
    reason='Größe, "quoted"\n[[bug]]\n# and no comment',
    link="https://example.org/7",
    required=("cell=gru",),
    flags=("--timeout", "2.5"),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / NAME


def test_entries_come_back_as_they_were_written(path):
    add_to_baseline(path, [PLAIN, EVERYTHING])
    assert read_baseline(path) == (PLAIN, EVERYTHING)
    assert 'case = {layers = 2}\nsymptoms = ["value: c_n"]\ntrigger = ["layers >= 2"]\n' in path.read_text()
    remove_from_baseline(path, [EVERYTHING.id])
    assert read_baseline(path) == (PLAIN,)


@pytest.mark.parametrize("gone", [0, 1, 2])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comments_stay_with_their_entries(path, gone, newline):
    bugs = [changed(PLAIN, id=f"bug{number}") for number in range(3)]
    add_to_baseline(path, bugs[:2])
    text = path.read_text()
    for name in ("bug0", "bug1"):
        text = text.replace(f'[[bug]]\nid = "{name}"', f'# above {name}\n[[bug]]\nid = "{name}"  # in {name}')
    path.write_bytes((text + "\n# on its own\n").replace("\n", newline).encode())
    add_to_baseline(path, [dataclasses.replace(bug, reason="", link="new") for bug in bugs])
    remove_from_baseline(path, [f"bug{gone}"])
    assert [bug.id for bug in read_baseline(path)] == [bug.id for bug in bugs if bug is not bugs[gone]]
    assert (read_baseline(path)[0].reason, read_baseline(path)[0].link) == (PLAIN.reason, "new")
    text = path.read_text()
    assert text.startswith("# Known bugs") and "# on its own" in text
    for number in range(2):
        assert (f"# above bug{number}\n[[bug]]" in text) == (f"# in bug{number}" in text) == (number != gone)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2\nnovelty = 1", "format 2.*Upgrade difftest"),
        ("[[bug]]", "[[bugs]]", r"no key 'bugs'.*\[\[bug\]\]"),
        ("[[bug]]", "[bug]", r"\[\[bug\]\]"),
        ("[[bug]]", "<<<<<<< HEAD", "Not valid TOML"),
        ("reason =", "raeson =", "entry aaaa0001.*Did you mean 'reason'"),
        ('backend = "toy"', "", "no backend"),
        ("{layers = 2}", "{layers = 0}", "layers must be"),
        ('["layers >= 2"]', '"layers >= 2"', "trigger must be a list"),
        ("layers >= 2", "layer >= 2", "Did you mean 'layers'"),
        ("layers >= 2", "layers >= many", "with a number"),
        ("layers >= 2", "layers >= 2 or steps > 1", "`or` is not available"),
        ("layers >= 2", "__class__ == 2", "no axis"),
        ("layers >= 2", "steps % 0 == 1", "no axis"),
        ("layers >= 2", "cell > gru", "no order"),
        ("value: c_n", "valeu: c_n", "Did you mean 'value'"),
        ("trigger =", 'excuses = "layers >= 2"\ntrigger =', "excuses must be a list"),
        ("trigger =", 'excuses = ["layer >= 2"]\ntrigger =', "Did you mean 'layers'"),
        ("trigger =", 'excuses = ["cell = lstm"]\ntrigger =', "would excuse the plainest case"),
        ("trigger =", 'excuses = [""]\ntrigger =', "condition"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_left_alone(path, old, new, message):
    add_to_baseline(path, [PLAIN])
    path.write_text(text := path.read_text().replace(old, new))
    for action in (
        lambda: read_baseline(path),
        lambda: add_to_baseline(path, [EVERYTHING]),
        lambda: remove_from_baseline(path, [PLAIN.id]),
    ):
        with pytest.raises(InvalidInput, match=f"{NAME}.*{message}"):
            action()
    assert path.read_text() == text


def test_an_entry_doubled_by_a_merge_is_refused(path):
    add_to_baseline(path, [PLAIN])
    path.write_text(path.read_text() + path.read_text().partition("format = 1")[2])
    with pytest.raises(InvalidInput, match=r"aaaa0001.*twice"):
        read_baseline(path)


@pytest.mark.parametrize("place", [0, 1])
def test_the_ways_of_an_entry_are_added_changed_and_removed_among_comments(path, place):
    bugs = [changed(PLAIN, id=f"bug{number}") for number in range(2)]
    add_to_baseline(path, bugs)
    path.write_text(re.sub(r'\[\[bug\]\]\nid = "(bug.)"', r"# above \1\n\g<0>", path.read_text()))
    for layers in ([3], [3, 4], [4, 5], [], [3]):
        bugs[place] = with_ways(bugs[place], *(Case(layers=count) for count in layers))
        add_to_baseline(path, [bugs[place]])
        assert list(read_baseline(path)) == bugs
        assert re.findall(r'# above (.*)\n\[\[bug\]\]\nid = "\1"', path.read_text()) == ["bug0", "bug1"]
    path.write_text(path.read_text().replace('id = "way3"', 'id = "way3"  # in way3'))
    add_to_baseline(path, [changed(dataclasses.replace(bugs[place], link="new"), rate=(1, 2))])
    assert "# in way3" in path.read_text() and read_baseline(path)[place].link == "new"
    remove_from_baseline(path, [bugs[place].id])
    assert read_baseline(path) == (bugs[1 - place],) and "way3" not in path.read_text()


def test_what_is_said_of_a_whole_entry_is_refused_in_one_of_its_ways(path):
    add_to_baseline(path, [with_ways(PLAIN, Case(layers=3))])
    path.write_text(path.read_text() + 'excuses = ["bias = false"]\n')
    with pytest.raises(InvalidInput, match=r"excuses.*Move it above the first \[\[bug.also\]\]"):
        read_baseline(path)


def test_a_finding_without_a_trigger_cannot_be_added():
    unfinished = Finding("aaaa0003", "toy", Case(), Verdict("failed"), PLAIN.ways[0].signature)
    with pytest.raises(InvalidInput, match="no trigger yet"):
        Entry.of(unfinished)


@pytest.mark.slow
def test_a_bug_from_found_to_known_to_pruned(tmp_path):
    def run(folder, seed):
        arguments = ("run", "-b", "toy.py:toy", "--max-cases", 25, "--seed", seed, "--workers", 1)
        process, result = difftest_json(*arguments, cwd=folder)
        return (
            process.returncode,
            [(found["outputs"], found["known"]) for found in result["findings"]],
            result,
        )

    first, clone = tmp_path / "first", tmp_path / "clone"
    first.mkdir()
    (first / "toy.py").write_text(ADAPTER)
    plant(first, "reverse")
    assert run(first, 1)[:2] == (1, [(["h_n"], False)])
    added = difftest("baseline", "add", "--reason", "Later", "--link", "https://example.org/1", cwd=first)
    assert added.returncode == 0, added.stderr
    (bug,) = read_baseline(first / NAME)
    assert (bug.reason, bug.link) == ("Later", "https://example.org/1")
    assert "toy.py" not in (first / NAME).read_text()

    shutil.copytree(first, clone, ignore=shutil.ignore_patterns(".difftest"))
    assert run(clone, 2)[:2] == (0, [(["h_n"], True)])
    plant(clone, "reverse", "deep")
    assert run(clone, 3)[:2] == (1, [(["h_n"], True), (["c_n"], False)])
    assert difftest("baseline", "add", cwd=clone).returncode == 0

    plant(clone, "deep")
    status, _, result = run(clone, 4)
    assert (status, [found["id"] for found in result["fixed"]]) == (0, [bug.id])
    process, result = difftest_json("baseline", "prune", "--dry-run", "-b", "toy.py:toy", cwd=clone)
    assert (result["fixed"], len(read_baseline(clone / NAME))) == ([bug.id], 2)
    process = difftest("baseline", "prune", cwd=clone)
    assert process.returncode == 0, process.stderr
    assert [bug.ways[0].case for bug in read_baseline(clone / NAME)] == [Case(layers=2)]


@pytest.mark.slow
def test_an_entry_excuses_any_failure_where_it_says_so_and_only_while_its_bug_lasts(tmp_path):
    def run(*faults):
        plant(tmp_path, *faults)
        arguments = ("run", "-b", "toy.py:toy", "--max-cases", 40, "--seed", 1, "--workers", 1)
        process, result = difftest_json(*arguments, cwd=tmp_path)
        return process, {one["outputs"][0]: one["known"] for one in result["findings"] if one["outputs"]}

    (tmp_path / "toy.py").write_text(ADAPTER)
    run("reverse")
    difftest("baseline", "add", cwd=tmp_path)
    assert run("reverse", "garbled")[1] == {"h_n": True, "y": False}
    with (tmp_path / NAME).open("a") as baseline:
        baseline.write('excuses = ["direction = bidirectional"]\n')
    process, found = run("reverse", "garbled")
    assert (process.returncode, found) == (0, {"h_n": True, "y": True})
    assert "It excuses any failure when direction = bidirectional." in process.stdout

    shutil.rmtree(tmp_path / ".difftest")
    assert run("reverse", "garbled", "deep")[1] == {"h_n": True, "c_n": False}
    process, found = run("garbled")
    assert (process.returncode, found) == (1, {"y": False})


def test_an_entry_that_is_brought_up_to_date_keeps_what_it_excuses(path):
    add_to_baseline(path, [PLAIN])
    path.write_text(path.read_text() + 'excuses = ["layers >= 2 and bias = false"]\n')
    add_to_baseline(path, [changed(PLAIN, case=Case(layers=3))])
    (bug,) = read_baseline(path)
    assert bug.ways[0].case.layers == 3
    assert bug.ways[0].excuses == ((Condition("layers", ">=", 2), Condition("bias", "==", False)),)
    assert Finding.from_dict(bug.ways[0].to_dict()).excuses == ()


def test_prune_keeps_what_it_cannot_try(tmp_path):
    (tmp_path / "toy.py").write_text(ADAPTER)
    plant(tmp_path, "decline")
    add_to_baseline(tmp_path / NAME, [PLAIN, changed(PLAIN, id="other", backend="toy.py:toy")])
    before = (tmp_path / NAME).read_text()
    unnamed = difftest("baseline", "prune", cwd=tmp_path)
    assert (unnamed.returncode, (tmp_path / "calls.txt").read_text()) == (2, "")
    assert "name its adapter with -b" in unnamed.stderr
    declined = difftest("baseline", "prune", "-b", "toy.py:toy", cwd=tmp_path)
    assert declined.returncode == 2 and "not today" in declined.stderr
    assert (tmp_path / NAME).read_text() == before


def test_prune_tries_an_entry_under_its_own_conditions(tmp_path):
    (tmp_path / "toy.py").write_text(ADAPTER)
    plant(tmp_path)
    add_to_baseline(tmp_path / NAME, [changed(PLAIN, case=Case(cell="gru"), required=("cell=gru",))])
    assert difftest("baseline", "prune", "-b", "toy.py:toy", cwd=tmp_path).returncode == 0
    assert read_baseline(tmp_path / NAME) == ()
