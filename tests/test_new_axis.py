"""An axis is one declaration: each here is one line, added to one file of a copy of difftest."""

import json

import pytest

from tests.support import ROOT, copy_source, difftest, difftest_json, planted_backend

DECLARATIONS = [
    'flavour: str = Choice(("plain", "salty", "sour"), rules=("flavour=sour needs steps>=3",)).as_field()',
    "echoes: int = Count(range(20)).as_field()",
    "gain: float = Scale((1.0, 2.0, 0.5, 4.0, 8.0)).as_field()",
    # With these, a generator that lists all combinations would never start.
    *(
        f'on{n}: bool = Choice((False, True), rules=("on{n} needs not on{(n + 1) % 30}",)).as_field()'
        for n in range(30)
    ),
]
ADAPTER = """
import os
import difftest
from benchmarks.port import Port

def convert(model):
    case = model.case
    with open("cases.jsonl", "a") as file:
        print(case.to_json(), file=file)
    wrong = not os.path.exists("right") and (case.flavour != "plain" or case.echoes >= 5 or case.gain >= 4)
    return lambda **inputs: [output + wrong for output in Port(model)(**inputs)]

def asking(**supports):
    return difftest.backend(supports={"steps": range(1, 6), **supports}, forkable=True)(convert)

NEW = {"flavour": ["plain", "salty", "sour"], "echoes": range(20), "gain": [1, 2, 0.5, 4, 8]}
flavour, echoes, gain = (asking(**{name: values}) for name, values in NEW.items())
together = asking(**NEW)
switches = asking(**{name: [False, True] for name in vars(difftest.Case()) if name.startswith("on")})
"""


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    return with_axes(tmp_path_factory.mktemp("source"), DECLARATIONS[:3])


def with_axes(folder, declarations):
    source = copy_source(folder)
    axes, anchor = source / "difftest/case/axes.py", "    options: Mapping"
    axes.write_text(
        axes.read_text().replace(anchor, "".join(f"    {line}\n" for line in declarations) + anchor)
    )
    (source / "adapter.py").write_text(ADAPTER)
    (source / "benchmarks").symlink_to(ROOT / "benchmarks")
    return {"PYTHONPATH": str(source)}


def fuzz(folder, variables, backend, *flags):
    """The findings, and the cases that the adapter was given."""
    arguments = ("run", "-b", f"adapter:{backend}", "--seed", 0, "--max-cases", 12, "--workers", 1, *flags)
    _, result = difftest_json(*arguments, cwd=folder, variables=variables)
    return result, [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("axis", "where", "start", "minimal", "trigger"),
    [
        ("flavour", "flavour = sour", "sour", "salty", ["flavour", "in", ["salty", "sour"]]),
        ("echoes", "echoes >= 11", 11, 5, ["echoes", ">=", 5]),
        ("gain", "gain > 4", 8, 4, ["gain", ">=", 4]),
    ],
)
def test_it_is_accepted_by_where_reduced_and_named_in_a_trigger(
    tmp_path, variables, axis, where, start, minimal, trigger
):
    result, given = fuzz(tmp_path, variables, axis, "--where", where)
    (finding,) = result["findings"]
    assert given[0][axis] == start
    assert (finding["case"], finding["trigger"]) == ({axis: minimal}, [trigger])
    assert all(case["steps"] >= 3 for case in given if case.get("flavour") == "sour")


def test_it_is_drawn_without_being_named_in_where(tmp_path, variables):
    (tmp_path / "right").touch()  # or reduction would try values too
    _, given = fuzz(tmp_path, variables, "together", "--max-cases", 30)
    assert all(len({case.get(axis) for case in given}) > 2 for axis in ("flavour", "echoes", "gain"))


def test_it_is_off_for_an_adapter_that_does_not_ask_and_many_do_not_multiply(tmp_path):
    variables = with_axes(tmp_path / "source", DECLARATIONS)
    result, given = fuzz(tmp_path, variables, "switches")
    assert not result["findings"] and not {"flavour", "echoes", "gain"} & {
        name for case in given for name in case
    }
    assert max(sum(name.startswith("on") for name in case) for case in given) > 5


def test_a_record_holds_after_they_are_added(tmp_path, variables):
    backend = ("-b", planted_backend("ReverseWeightsIgnored"))
    assert difftest("baseline", "record", *backend, cwd=tmp_path).returncode == 0
    _, result = difftest_json("run", *backend, "--max-cases", 1, cwd=tmp_path, variables=variables)
    (counts,) = (one["recorded"] for one in result["backends"].values())
    assert counts["unchanged"] == counts["cases"] > 50
