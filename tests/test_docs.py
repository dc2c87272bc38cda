"""The manual's examples, run as they are written."""

import re

import pytest

from difftest import Case
from difftest.axes import AXES, Choice, show
from difftest.backends import BUILT_IN
from difftest.settings import load_settings
from tests.support import ROOT, difftest

PAGES = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text()


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["README.md", "docs/backends.md"])
def test_the_example_adapter_passes(tmp_path, page):
    (tmp_path / "adapter.py").write_text(example(page, "python"))
    process = difftest("run", "-b", "adapter.py:my_converter", "--max-cases", 15, "--seed", 0, cwd=tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr


def test_the_examples_of_cases_and_settings(tmp_path):
    assert Case.from_json(example("docs/cases.md", "json")).lengths == (3, 1)
    namespace = {}
    exec(example("docs/cases.md", "python"), namespace)
    namespace["test_lengths_fit"]()
    (tmp_path / "difftest.toml").write_text(example("docs/cli.md", "toml"))
    assert load_settings(tmp_path).max_time == 600


def test_every_axis_value_and_backend_is_documented():
    values = [show(value) for axis in AXES.values() if isinstance(axis, Choice) for value in axis.values]
    assert not [word for word in (*AXES, *values) if f"`{word}`" not in text_of("docs/cases.md")]
    assert not [name for name in BUILT_IN if f"`{name}`" not in text_of("docs/backends.md")]


def test_links_between_pages_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert links and not [(page.name, link) for page, link in links if not (page.parent / link).exists()]
