"""`difftest report`: XML and Markdown through real parsers, and the page in a real browser."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from difftest import Case
from difftest.case.calls import FIRST_CALL
from difftest.judging.compare import compare
from difftest.judging.tolerance import Expectation
from difftest.network import data
from difftest.reporting.charts import heat_map
from tests.nightly.project import Project, wait_for

MARKUP = '</pre></script><script>document.title="taken"</script>'


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """Two nights. On the second, one bug is still there, one is fixed, one is new and a backend is broken."""
    with contextlib.closing(Project(tmp_path_factory.mktemp("report"))) as project:
        project.install("top_cell", "wide")
        project.night()
        project.install("top_cell", "raises", version="2.0")
        project.night("-b", "planted.py:gone", "--where", "layout==time_major", seed=2)
        files = ("--html", "r.html", "--junit", "r.xml", "--markdown", "r.md", "--json", "r.json")
        project.process = project.command("report", *files)
        assert project.process.returncode == 0, project.process.stderr
        project.ids = {
            (finding.verdict.outputs or ["raises"])[0]: name for name, finding in project.stored().items()
        }
        yield project


@pytest.fixture(scope="module")
def browser(reported):
    names = ("chromium", "chromium-browser", "google-chrome")
    program, driver = next(filter(None, map(shutil.which, names)), None), shutil.which("chromedriver")
    if not (program and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Chromium and chromedriver.")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (
        "headless",
        "disable-gpu",
        "disable-quic",
        "disable-component-update",
        "window-size=1300,900",
    ):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start as root without it
    # Given a driver's path, Selenium downloads nothing and sends no statistics.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def page(browser, reported):
    browser.get((reported.folder / "r.html").as_uri())
    yield browser
    assert browser.get_log("browser") == []  # where a blocked script or request would show


def select(parent, selector):
    return parent.find_elements(By.CSS_SELECTOR, selector)


def unfolded(page, identifier):
    (card,) = select(page, f"#finding-{identifier}")
    if not card.get_attribute("open"):
        select(card, "summary")[0].click()
    return card


def test_the_page_puts_what_is_new_first(page, reported):
    sections = {
        section.get_attribute("id"): [code.text for code in select(section, ".finding > summary code")]
        for section in select(page, "section.findings")
    }
    ids = reported.ids
    assert list(sections.items()) == [
        ("new", [ids["raises"]]),
        ("fixed", [ids["h_n"]]),
        ("still-failing", [ids["c_n"]]),
    ]
    assert "planted_library 1.0 → 2.0" in select(page, "header")[0].text
    assert "has no backend 'gone'" in select(page, "#problems")[0].text
    trend = [[cell.text for cell in select(row, "td")][1:6] for row in select(page, "#trend tbody tr")]
    assert trend == [["25", "1", "", "1", "1"], ["25", "", "", "2", ""]]


def test_a_bug_stands_under_the_feature_that_it_needs(page):
    def cell(feature):
        return select(page, f'.support td[title="toy, {feature}"]')[0]

    assert cell("batch first").text == "untested"
    (link,) = select(cell("stacked"), "a")
    assert cell("stacked").text.startswith("wrong") and select(page, link.get_attribute("hash"))
    assert cell("no bias").text.startswith("error")
    assert cell("LSTM").text.startswith("right")


def test_the_grid_tells_features_apart(page):
    def state(feature):
        (cell,) = select(page, f'.grid td[title^="toy, {feature}:"]')
        return cell.get_attribute("class")

    assert state("bias = false") == "fail"
    assert state("bias = true") == "mixed"
    assert state("cell = gru") == "unsupported"
    assert state("layout = batch_first") == "untested"


def test_the_heat_map_shows_where_the_error_lies(page, reported):
    card = unfolded(page, reported.ids["c_n"])
    assert [row.text for row in select(card, ".heat tbody tr")] == ["layer 0", "layer 1 0.25"]
    assert "layers >= 2" in select(card, "dl")[0].text


def test_the_copied_script_reproduces_the_bug(page, reported):
    card = unfolded(page, reported.ids["c_n"])
    select(card, ".script summary")[0].click()
    (button,) = select(card, ".source button")
    button.click()
    wait_for(lambda: button.text != "Copy", "the copy")
    field = page.execute_script("return document.body.appendChild(document.createElement('textarea'))")
    field.send_keys(Keys.COMMAND if sys.platform == "darwin" else Keys.CONTROL, "v")
    script = reported.folder / "pasted.py"
    script.write_text(field.get_property("value"))
    process = subprocess.run([sys.executable, script], cwd=reported.folder, capture_output=True, text=True)
    assert process.returncode == 1 and "toy: wrong values in c_n" in process.stderr, process.stderr


def test_a_converters_text_stays_text_in_the_page(page, reported):
    card = unfolded(page, reported.ids["raises"])
    assert MARKUP in select(card, ".evidence")[0].text
    assert MARKUP in select(card, ".log")[0].get_property("textContent")
    assert page.title.startswith("difftest: 1 new") and page.title.endswith("1 could not be tested")
    assert (len(select(page, "script")), select(page, "[src], [href]:not([href^='#'], [href^='data:'])")) == (
        1,
        [],
    )


def test_junit_has_a_test_per_finding(reported):
    root = ElementTree.parse(reported.folder / "r.xml").getroot()
    tests = {test.get("name"): test for test in root.findall("testsuite[@name='toy']/testcase")}
    failing = {name for name, test in tests.items() if test.find("failure") is not None}
    assert tests.keys() == {"fuzzing", *reported.ids.values()}
    assert failing == {reported.ids["raises"], reported.ids["c_n"]}
    assert MARKUP in tests[reported.ids["raises"]].find("failure").text
    assert root.attrib == {"name": "difftest", "tests": "5", "failures": "2", "errors": "1"}
    assert root.find("testsuite[@name='toy']").get("skipped").isdigit()


def test_a_converters_text_stays_text_in_markdown_and_the_terminal(reported):
    text = (reported.folder / "r.md").read_text()
    blocks = MarkdownIt().enable("table").parse(text)
    kinds = {token.type for block in blocks for token in (block, *(block.children or ()))}
    assert not kinds & {"html_block", "html_inline", "link_open", "image"}
    assert any(MARKUP in block.content for block in blocks if block.type == "fence")
    assert all(identifier in text for identifier in reported.ids.values())
    replayed = reported.command("replay", reported.ids["raises"]).stdout
    assert "[bold]" in replayed
    assert not {"\x00", "\x1b"} & set(text + replayed + reported.process.stdout)


def test_the_json_report_has_the_runs(reported):
    document = json.loads((reported.folder / "r.json").read_text())
    assert [run["changed_versions"] for run in document["runs"]] == [{}, {"planted_library": ["1.0", "2.0"]}]
    assert [finding["id"] for finding in document["fixed"]] == [reported.ids["h_n"]]


def test_the_heat_map_of_a_large_output_is_small_and_keeps_a_lone_error():
    case = Case(steps=100, batch=9, hidden_size=40, layout="batch_first")
    expectation = Expectation(case, data.weights(case), FIRST_CALL, None)
    actual = expectation.outputs["y"].astype("float32")
    actual[8, 99, 0] += 2
    actual[0, 0, 39] = np.nan
    cells = [cell for row in heat_map(case, compare(expectation, "y", actual)).rows.values() for cell in row]
    assert len(cells) <= 400
    assert [cell.hint for cell in cells if cell.state != "right"] == [
        "step 0-7, row 0-1, unit 35-39: NaN or infinity",
        "step 91-99, row 6-8, unit 0-4: off by 2",
    ]
