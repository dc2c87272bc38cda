from pathlib import Path

import pytest

from difftest import DifftestError
from difftest.settings import Settings, load_settings


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("0.5s", 0.5), ("10m", 600), ("1h 30m", 5400), (2, 2)]
)
def test_durations(text, seconds):
    assert Settings().with_flags({"max_time": text}).max_time == seconds


@pytest.mark.parametrize("text", ["0", "-1", "soon", "10ms", "1h30", "1..2", "nan", True])
def test_bad_durations_are_refused(text):
    with pytest.raises(DifftestError, match="--max-time must be a time"):
        Settings().with_flags({"max_time": text})


def test_flags_win_and_seed_zero_is_a_seed(tmp_path):
    text = '[tool.difftest]\r\nseed = 5\r\nmax-cases = 9\r\nwhere = "layers>=2"\r\n'
    (tmp_path / "pyproject.toml").write_text(text, encoding="utf-16")
    settings = load_settings(tmp_path).with_flags({"seed": "0", "max_cases": None, "where": ()})
    assert (settings.seed_or_random(), settings.max_cases, settings.where) == (0, 9, ("layers>=2",))


def test_paths_start_from_the_settings_file(tmp_path):
    (tmp_path / "difftest.toml").write_text('backend = ["tvm", "tests/adapter.py:mine"]\nstate = "runs"')
    (tmp_path / "deep").mkdir()
    settings = load_settings(tmp_path / "deep")
    assert settings.backend == ("tvm", f"{tmp_path}/tests/adapter.py:mine")
    assert settings.state == Path(tmp_path, "runs")
    assert settings.with_flags({"state": "~no such user/é"}).state == Path("~no such user/é")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("max-case = 3", "Did you mean 'max-cases'"),
        ("workers = 0", "1 or more"),
        ("seed = ", "Not valid TOML"),
        (r'state = "build\test"', "Write a path with /"),
    ],
)
def test_errors_name_the_file_and_the_remedy(tmp_path, text, remedy):
    (tmp_path / "difftest.toml").write_text(text)
    with pytest.raises(DifftestError, match=rf"difftest.toml: .*{remedy}"):
        load_settings(tmp_path)
