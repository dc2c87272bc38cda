"""Whatever is changed in a file, it is either usable or refused with a remedy."""

import copy
import functools
import json
import operator

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from difftest import DifftestError
from difftest.case.space import Space
from difftest.findings.baseline import read_baseline
from difftest.findings.facts import title
from difftest.findings.finding import Finding
from difftest.reporting.console import finding_lines
from difftest.settings import Settings, key_of, load_settings
from tests.formats.test_released_formats import SAMPLES, saved
from tests.support import quick

WORDS = ["", "x", "layers", "cell > 1", "layers in 2", "steps % 0 == 1", "__class__", "in", "10m", "\0", "~x"]
VALUES = st.recursive(
    st.booleans() | st.integers(-2, 3) | st.floats() | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS[:3]), inner, max_size=2)
    ),
    max_leaves=4,
)


def places(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (key,)
        yield from ((key, *rest) for rest in places(child))


@st.composite
def damaged(draw, document, values=VALUES):
    """`document` with one value replaced or removed."""
    document = copy.deepcopy(document)
    *parents, key = draw(st.sampled_from(list(places(document))))
    holder = functools.reduce(operator.getitem, parents, document)
    if draw(st.integers(0, 4)):
        holder[key] = draw(values)
    else:
        del holder[key]
    return document


def usable_or_refused(read):
    try:
        return read()
    except DifftestError as error:
        assert str(error).endswith((".", "?")) and len(str(error)) < 600


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@quick(500)
@given(st.one_of([damaged(finding, VALUES | st.none()) for finding in saved("result.json")["findings"]]))
def test_a_finding(document):
    if finding := usable_or_refused(lambda: Finding.from_dict(document)):
        assert title(finding) and finding_lines(finding, "")
        assert Space().meets(finding.case, finding.trigger or ()) in (False, True)
        assert json.dumps(Finding.from_dict(finding.to_dict()).to_dict()) == json.dumps(finding.to_dict())


@quick(200)
@given(document=damaged(tomlkit.parse((SAMPLES / "difftest-baseline.toml").read_text("utf-8")).unwrap()))
def test_a_baseline(folder, document):
    (folder / "baseline.toml").write_text(tomlkit.dumps(document), "utf-8")
    for bug in usable_or_refused(lambda: read_baseline(folder / "baseline.toml")) or ():
        conditions = [condition for trigger in bug.ways[0].triggers for condition in trigger]
        assert all(condition.holds(bug.ways[0].case, {}) in (False, True) for condition in conditions)


@quick(300)
@given(name=st.sampled_from(list(vars(Settings()))), value=VALUES)
def test_a_setting_takes_effect_or_is_refused(folder, name, value):
    (folder / "difftest.toml").write_text(tomlkit.dumps({key_of(name): value}))
    if (settings := usable_or_refused(lambda: load_settings(folder))) and value not in ([], {}):
        assert getattr(settings, name) != getattr(Settings(), name)
