"""The manual's examples, run as they are written."""

import re
import shlex
import subprocess
import sys

import click
import pytest

from difftest import Case
from difftest.backends.catalogue import BUILT_IN
from difftest.backends.specs import command_specs
from difftest.case.axes import AXES
from difftest.case.kinds import Choice, show
from difftest.case.space import check_where
from difftest.cli import main
from difftest.findings.facts import replay_command, title
from difftest.findings.outcome_record import OutcomeRecords, record_path
from difftest.network.rewrites import WORKAROUNDS
from difftest.reporting.console import finding_lines
from difftest.settings import Settings, load_settings
from tests.support import ROOT, difftest
from tools import report_index

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md", report_index.INDEX]

OWN_ADAPTERS = (
    "test_tinyrnn.py:adapter",
    "test_converter.py:my_converter",
    "adapter.py:emx",
    "adapter.py:tfjs",
)


def text_of(page):
    return (ROOT / page).read_text()


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)[1]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/backends.md", "docs/sources.md"])
def test_the_example_adapter_passes(tmp_path, page):
    (tmp_path / "adapter.py").write_text(example(page, "python"))
    process = difftest("run", "-b", "adapter.py:my_converter", "--max-cases", 5, "--seed", 0, cwd=tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.slow
@pytest.mark.converter
@pytest.mark.parametrize(
    ("guide", "statuses"),
    [("converter", [1, 1, 0, 0, 0, 0]), ("model", [0, 1, 0, 0, 0, 1, 0, 0]), ("nightly", [1, 0, 0, 0, 0])],
)
def test_a_guide_shows_what_its_commands_print(tmp_path, guide, statuses):
    page = text_of(f"docs/guides/{guide}.md")
    (tmp_path / "test_converter.py").write_text(example("docs/guides/converter.md", "python"))
    subprocess.run([sys.executable, ROOT / "examples/make_tagger.py"], cwd=tmp_path, check=True)
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace(
        "--max-time 1h", "--max-cases 30"
    )
    lines = lines.replace("$DIFFTEST", str(ROOT))
    commands = (shlex.split(line, comments=True) for line in lines.splitlines())
    processes = [
        subprocess.run([sys.executable, "-m", *words], cwd=tmp_path, capture_output=True, text=True)
        for words in commands
        if words[0] in ("difftest", "pytest") and not {"--command", "--inputs"} & {*words}
    ]
    printed = "".join(process.stdout + process.stderr for process in processes)
    assert [process.returncode for process in processes] == statuses, printed
    shown = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL))
    assert set(shown.splitlines()) <= set(printed.splitlines())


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


def test_every_workaround_is_documented():
    assert not [name for name in WORKAROUNDS if f"`{name}`" not in text_of("docs/shipping.md")]


def test_links_between_pages_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert links and not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


def test_links_to_sections_lead_to_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\(([\w./-]*)#([^)]+)", page.read_text())
    ]
    assert links and not [
        (page.name, name)
        for page, file, name in links
        if name not in anchors(page.parent / file if file else page)
    ]


def documented_commands():
    for page in PAGES:
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
            lines = block.replace("\\\n", " ").replace("$DIFFTEST", str(ROOT)).splitlines()
            yield from (
                shlex.split(line, comments=True)[1:] for line in lines if line.startswith("difftest ")
            )


@pytest.mark.parametrize("words", list(documented_commands()), ids=" ".join)
def test_each_documented_command_has_valid_flags_and_values(words):
    command, words = main, list(words)
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    flags = command.make_context(command.name, words).params
    settings = Settings().with_flags({name: flags[name] for name in vars(Settings()) if name in flags})
    command_specs(flags.get("command", ()), flags.get("name", ()))
    check_where([*settings.where, *settings.require])
    assert set(settings.backend) <= {*BUILT_IN, *OWN_ADAPTERS}


def test_the_readme_shows_a_real_finding():
    heading, *lines = example("README.md", "text").splitlines()
    findings = (finding for report in report_index.read_reports() for finding in report.findings)
    (finding,) = (one for one in findings if heading.startswith(one.id))
    assert heading == f"{finding.id}  {title(finding)}"
    assert {line[2:] for line in lines} <= set(finding_lines(finding, replay_command(finding, finding.id)))


def test_the_index_of_reports_is_current_and_the_readme_agrees():
    index = report_index.index()
    assert report_index.INDEX.read_text() == index, "Run ./dev pages."
    assert re.search(r"\d+ causes of bugs in current releases, \d+ of them silent", index)[0] in text_of(
        "README.md"
    )


def test_the_workflow_is_the_examples_and_the_sample_record_opens(tmp_path):
    page = "docs/pull-requests.md"
    assert example(page, "yaml") == text_of("examples/tinyrnn/.github/workflows/pull-request.yml")
    record_path(tmp_path / "baseline.toml").write_text(example(page, "json"))
    assert len(OutcomeRecords(tmp_path / "baseline.toml").of("tinyrnn").outcomes) == 2
